"""Running detectors on annotated photos, to score and to time the same calls."""

import logging
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercel.app.detection.finder import Finder
from tercel.app.pipeline.opencv_threads import single_threaded_opencv
from tercel.app.tools.evaluation.annotations import Annotations, Image
from tercel.app.tools.evaluation.categories import scored_categories
from tercel.app.tools.evaluation.metrics import THRESHOLDS, Found, Quality, score
from tercel.common.types import Array, Size
from tercel.preprocess.frame import Frame

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Accuracy(Quality):
    images: int
    ms: float  # the median of the calls that were scored
    classes: list[tuple[str, Quality]]  # those with objects, by the data set's names

    def report(self) -> dict[str, Any]:
        """Every precision and recall is at `best_score`, the classes' too."""
        best = self.curve.best
        return {
            **self.figures(best),
            "best_score": None if best is None else float(THRESHOLDS[best]),
            "ms": self.ms,
            "images": self.images,
            "categories": len(self.classes),
            "classes": [
                {"label": label, "objects": each.curve.objects, **each.figures(best)}
                for label, each in self.classes
            ],
        }


class _Trial:
    """What one detector has found so far, and how long it took."""

    def __init__(self, finder: Finder, annotations: Annotations) -> None:
        self._finder, self._annotations = finder, annotations
        self._categories = scored_categories(finder, annotations)
        self._found: list[Found] = []
        self._seconds: list[float] = []
        self._input_size: Size | None = None

    def detect(self, image: Image, photo: Array) -> None:
        height, width = photo.shape[:2]
        size = self._finder.model.variants.size_for(width, height)
        if size != self._input_size:  # the first call at a size plans it, and may compile
            self._input_size = size
            self._finder(Frame(photo))
        start = time.perf_counter()
        found = self._finder(Frame(photo))
        self._seconds.append(time.perf_counter() - start)

        found = found[np.isin(found.class_ids, list(self._categories))]
        boxes = found.boxes.astype(float)
        boxes[:, 2:] -= boxes[:, :2]
        if self._annotations.in_fractions:  # stretching an axis changes no IoU
            boxes /= (width, height, width, height)
        categories = [self._categories[i] for i in found.class_ids.tolist()]
        self._found.append(Found(image.id, boxes, found.scores, categories))

    def accuracy(self) -> Accuracy:
        whole, classes = score(self._annotations, {*self._categories.values()}, self._found)
        names = {category.id: category.name for category in self._annotations.categories}
        return Accuracy(
            **vars(whole),
            images=len(self._found),
            ms=1e3 * statistics.median(self._seconds),
            classes=[(names[category], each) for category, each in classes.items()],
        )


def compare(
    finders: Sequence[Finder], annotations: Annotations, advance: Callable[[], None] = lambda: None
) -> list[Accuracy]:
    """The detectors take turns on each photo, so that all meet the same noise and heat.

    Nothing else runs meanwhile, not even the next photo's decoding, or it would be in their times.
    """
    trials = [_Trial(finder, annotations) for finder in finders]
    with single_threaded_opencv():
        # Photos of one shape run at one input size, so keep them together.
        for number, image in enumerate(sorted(annotations.images, key=annotations.aspect)):
            photo = annotations.read_photo(image)
            for trial in trials[:: -1 if number % 2 else 1]:
                trial.detect(image, photo)
            advance()
    results = [trial.accuracy() for trial in trials]
    if len({tuple(label for label, _ in each.classes) for each in results}) > 1:
        logger.warning(
            "The models are scored on different classes; name those that they share with --classes."
        )
    return results


def evaluate(finder: Finder, annotations: Annotations) -> Accuracy:
    return compare([finder], annotations)[0]
