"""COCO box AP of a detector on annotated photos, as pycocotools computes it."""

import contextlib
import io
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from tercel.app.detection.finder import Finder
from tercel.app.tools.evaluation.annotations import AnnotationError, Annotations, Image
from tercel.common.errors import TercelError
from tercel.models.labels import coco
from tercel.models.labels.classes import spelling
from tercel.preprocess.frame import Frame

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Accuracy:
    ap: float  # the mean over IoU 0.5 to 0.95
    ap50: float
    images: int
    categories: int


def require_pycocotools() -> None:
    try:
        import pycocotools.cocoeval  # noqa: F401
    except ImportError:
        raise TercelError(
            "`tercel eval` needs an extra package; run `pip install pycocotools`."
        ) from None


def match_categories(labels: Sequence[str], annotations: Annotations) -> dict[int, int]:
    """The category id of each class id. Names decide, so 80 and 90 classes both come out right."""
    categories = annotations.categories

    def canonical(name: str) -> str:
        return coco.ALIASES.get(spelling(name), spelling(name))

    used = {annotation.category_id for annotation in annotations.objects}
    # Some tools add an empty parent category under the name of a real one, so those go first.
    in_order = sorted(categories, key=lambda category: category.id in used)
    by_name = {canonical(category.name): category.id for category in in_order}

    def match(names: Sequence[str]) -> dict[int, int]:
        return {i: by_name[key] for i, key in enumerate(map(canonical, names)) if key in by_name}

    matched = match(labels)
    standard = coco.for_classes(len(labels))
    if standard and len(matched) < len(match(standard)) / 2 and by_name.keys() <= set(coco.NAMES):
        logger.warning("The model's names are not COCO's, so its classes go by COCO's order.")
        return match(standard)
    if not matched and len(labels) == len(categories) and all(map(str.isdecimal, labels)):
        logger.warning("The model has no class names, so its classes go by the categories' order.")
        return dict(enumerate(sorted(category.id for category in categories)))
    if not matched:
        names = ", ".join(category.name for category in categories[:5])
        raise AnnotationError(
            f"No class of the model has the name of a category in {annotations.path} ({names}"
            f"{', ...' if len(categories) > 5 else ''}); give the same names with --labels."
        )
    return matched


def evaluate(
    finder: Finder,
    annotations: Annotations,
    workers: int = 1,
    advance: Callable[[], None] = lambda: None,
) -> Accuracy:
    """Over the categories that the model has a class for, or only those that the finder keeps."""
    matched = match_categories(finder.labels, annotations)
    used = {annotation.category_id for annotation in annotations.objects}
    if finder.class_ids:
        matched = {i: category for i, category in matched.items() if i in finder.class_ids}
    elif missed := [c.name for c in annotations.categories if c.id in used - {*matched.values()}]:
        names = ", ".join(missed[:5]) + (", ..." if len(missed) > 5 else "")
        logger.warning("Left out, since the model has no such class: %s.", names)
    scored = {a.category_id for a in annotations.objects if not a.iscrowd} & {*matched.values()}
    if not scored:
        raise AnnotationError(f"{annotations.path} has no object of these classes; choose others.")

    def detect(image: Image) -> list[dict[str, Any]]:
        found = finder(Frame(annotations.read_photo(image)))
        rows = zip(found.boxes.tolist(), found.scores.tolist(), found.class_ids, strict=True)
        return [
            _record(image.id, matched[i], [x1, y1, x2 - x1, y2 - y1]) | {"score": score}
            for (x1, y1, x2, y2), score, i in rows
            if i in matched
        ]

    # Photos of one shape run at one input size, so keep them together.
    images = sorted(annotations.images, key=lambda image: image.width / (image.height or 1))
    results = []
    pool = ThreadPoolExecutor(workers)
    try:
        for records in pool.map(detect, images):
            results += records
            advance()
    finally:
        pool.shutdown(cancel_futures=True)
    truth = [
        _record(a.image_id, a.category_id, list(a.bbox)) | {"iscrowd": int(bool(a.iscrowd))}
        for a in annotations.objects
    ]
    ap, ap50 = _average_precision([image.id for image in images], sorted(scored), truth, results)
    return Accuracy(ap, ap50, len(images), len(scored))


def _record(image: int | str, category: int, box: list[float]) -> dict[str, Any]:
    return {"image_id": image, "category_id": category, "bbox": box, "area": box[2] * box[3]}


def _average_precision(
    images: list[int | str],
    categories: list[int],
    truth: list[dict[str, Any]],
    results: list[dict[str, Any]],
) -> tuple[float, float]:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    numbers = {
        image: n for n, image in enumerate(sorted(images, key=lambda i: (len(str(i)), str(i))))
    }

    def indexed(records: list[dict[str, Any]]) -> Any:
        dataset = COCO()
        dataset.dataset = {
            "images": [{"id": number} for number in numbers.values()],
            "categories": [{"id": category} for category in categories],
            # Numbered from 1, since pycocotools takes an id of 0 to mean "no match".
            "annotations": [
                record | {"id": number, "image_id": numbers[record["image_id"]]}
                for number, record in enumerate(records, 1)
            ],
        }
        dataset.createIndex()
        return dataset

    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(indexed(truth), indexed(results), "bbox")
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, float("inf")]], ["all"]
        evaluation.params.maxDets = [100]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"]  # [IoU threshold, recall, category, area, limit]
    return float(precision.mean()), float(precision[0].mean())
