"""`Detector`: a picture goes in and its objects come out."""

import copy
import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from tercel.app.detection.guesses import state_guesses
from tercel.app.detection.variants import ModelVariants
from tercel.app.options.values import (
    DEFAULT_MAX_DETECTIONS,
    DEFAULT_SCORE,
    check_counts,
    check_fractions,
)
from tercel.app.timing import untimed
from tercel.common.arrays import Array
from tercel.common.errors import UsageError
from tercel.common.forks import ForkSafeLock
from tercel.common.geometry import Region, Size
from tercel.inference.backends import BACKENDS
from tercel.inference.network import Network
from tercel.inference.run.plans import Plans, plan_network
from tercel.inference.run.runner import Runner
from tercel.models.labels.classes import find_classes
from tercel.models.labels.fitting import shown_names
from tercel.models.recipe.output_layout import OutputLayout
from tercel.models.recognise.recognition import LabelSource, ModelSource, open_model, recognise
from tercel.postprocess.decode.decoder import Candidates, Decoder
from tercel.postprocess.decode.merge import merge_views
from tercel.postprocess.decode.nms import suppress
from tercel.postprocess.detections import Detections
from tercel.preprocess.frame import Frame
from tercel.preprocess.tensor.feed import Feeder
from tercel.preprocess.tensor.tiles import tile_regions

logger = logging.getLogger(__name__)

_KEPT_SIZES = 8  # each keeps a plan, and an arena for every thread that has used it at once

Timed = Callable[[str, Callable[..., Any]], Callable[..., Any]]


@dataclass(frozen=True, eq=False)
class _Engine:
    """What runs one input size. A call borrows an idle runner, or makes one if there is none."""

    plans: Plans
    layout: OutputLayout
    idle: list[Runner] = field(default_factory=list)


class Detector:
    """Finds objects in pictures with a `.tflite` detector. Several threads may call one at once.

    Args:
        model: A `.tflite` file or its bytes, a `.yaml` recipe, or a name from the catalogue.
        labels: A label file or a list of names, in place of the model's own.
        score: The lowest score kept. The default is 0.4.
        iou: The overlap above which the weaker box is a duplicate. The default is the recipe's.
        classes: The names or ids to keep. They are picked before NMS and `max_detections`.
        max_detections: The most objects in a picture. The default is 300.
        input_size: The long side at which a YOLO runs. The default is the file's.
        as_exported: Run the file's whole graph at its own size.
        tiles: Also look at overlapping tiles, to find small objects in large pictures.
        backend: An order of preference among "native" and "reference".
        threads: The cores that one call may use. The default is all of them.

    Attributes:
        labels: The name of each class, by id.

    Raises:
        TercelError: if the model is not a detector that Tercel can read, or an option cannot apply.
    """

    def __init__(
        self,
        model: ModelSource = None,
        *,
        labels: LabelSource = None,
        score: float | None = None,
        iou: float | None = None,
        classes: str | Iterable[str | int] | None = None,
        max_detections: int | None = None,
        input_size: int | None = None,
        as_exported: bool = False,
        tiles: bool = False,
        backend: str | Sequence[str] | None = None,
        threads: int | None = None,
    ) -> None:
        check_fractions(score=score, iou=iou)
        check_counts(max_detections=max_detections, input_size=input_size, threads=threads)
        self._as_exported = as_exported
        self._backend = BACKENDS if backend is None else backend
        self._threads = threads
        self._timed: Timed = untimed

        opened = open_model(model)  # outside the lock: a fork must not wait for a download
        self._building = ForkSafeLock()
        with self._building:
            self._found = found = recognise(*opened, labels)
            self._variants = variants = ModelVariants(found, as_exported, input_size)
        assert found.layout is not None
        self.labels = shown_names(found.recipe.labels, found.layout.classes)
        self._names = np.array(self.labels, object)
        self._choose(score, iou, classes, max_detections, tiles)

        self._engines: OrderedDict[Size, _Engine] = OrderedDict()
        # Planning now shows any fault before the first frame, and most video has this shape.
        engine = self._engine(variants.size_for(16, 9))
        self._decoder(engine)
        self._feeder = Feeder(found.recipe.input, Network(engine.plans).inputs[0])
        logger.debug("%s is %s, and runs %s.", found.evidence.name, found.recipe.family, variants)
        if input_size is not None and input_size != max(variants.size):
            logger.info("The input size is rounded up to %d, to fit the grid.", max(variants.size))
        state_guesses(found)

    def __call__(self, image: Frame | Array) -> Detections:
        """The objects in a `Frame`, or in a BGR array as OpenCV gives it, best first."""
        frame = image if isinstance(image, Frame) else Frame(image)
        size = (frame.width, frame.height)
        whole = (0, 0, *size)
        found = self._look(frame, whole)
        if self._tiles and (regions := tile_regions(size, self._variants.size)):
            views = [(whole, found), *((region, self._look(frame, region)) for region in regions)]
            found = merge_views(views, size, per_class=self._nms.method != "across-classes")
            found = found.take(np.arange(len(found.scores))[: self._max_detections])

        if found.class_ids.max(initial=-1) < len(self._names):
            labels = self._names[found.class_ids]
        else:  # the file does not say how many classes it has
            names = dict(enumerate(self.labels))
            labels = np.array([names.get(i, str(i)) for i in found.class_ids.tolist()], object)
        return Detections._unchecked(*found[:3], labels, found.keypoints, None)

    def _variant(
        self,
        *,
        score: float | None = None,
        iou: float | None = None,
        classes: str | Iterable[str | int] | None = None,
        max_detections: int | None = None,
        tiles: bool = False,
    ) -> Self:
        """What a new detector with these options would be, on this one's weights and sessions."""
        check_fractions(score=score, iou=iou)
        check_counts(max_detections=max_detections)
        variant = copy.copy(self)
        variant._choose(score, iou, classes, max_detections, tiles)
        return variant

    def _choose(
        self,
        score: float | None,
        iou: float | None,
        classes: str | Iterable[str | int] | None,
        max_detections: int | None,
        tiles: bool,
    ) -> None:
        """Settle everything that has no bearing on the network."""
        self._score = DEFAULT_SCORE if score is None else float(score)
        self._max_detections = max_detections or DEFAULT_MAX_DETECTIONS
        self._tiles = tiles
        self._nms = self._variants.nms
        if iou is not None:
            if not self._nms.uses_iou:
                raise UsageError(
                    f"--iou cannot apply, since Tercel runs no NMS on {self._found.evidence.name}"
                    f"{' as exported' if self._as_exported else ''}; leave it out."
                )
            self._nms = msgspec.structs.replace(self._nms, iou=float(iou))
        self._classes = None if classes is None else find_classes(classes, self.labels)
        self._decoders: WeakKeyDictionary[_Engine, Decoder] = WeakKeyDictionary()

    def _time_stages(self, timed: Timed) -> None:
        """From now on, run each stage as `timed(its name, its function)` returns it."""
        self._timed = timed

    def _look(self, frame: Frame, region: Region) -> Candidates:
        """The detections in one region of a frame, in the frame's pixels."""
        x1, y1, x2, y2 = region
        size = self._variants.size_for((x2 - x1) * frame.pixel_aspect, y2 - y1)
        engine = self._engine(size)
        decoder = self._decoder(engine)
        tensor, placement = self._timed("scale", self._feeder)(frame, size, region)
        try:
            runner = engine.idle.pop()
        except IndexError:
            runner = self._timed("network", Runner)(engine.plans)
        outputs = self._timed("network", runner.run_in_place)(tensor)
        found = decoder(outputs, self._timed("network", runner.complete))
        engine.idle.append(runner)

        if not len(found.scores):
            return decoder.nothing
        found = suppress(found, self._nms)
        boxes = placement.to_frame(found.boxes)
        low, high = np.array(((x1, y1, x1, y1), (x2, y2, x2, y2)), np.float32)
        np.minimum(np.maximum(boxes, low, out=boxes), high, out=boxes)
        points = None if found.keypoints is None else placement.to_frame(found.keypoints)
        # A box that lay wholly in the padding is empty now.
        visible = ((boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])).nonzero()[0]
        placed = Candidates(boxes, found.scores, found.class_ids, points)
        return placed.take(visible[: self._max_detections])

    def _engine(self, size: Size) -> _Engine:
        with self._building:
            if size not in self._engines:
                graph, layout = self._variants.build(size)
                plans = plan_network(graph, self._backend, self._threads, self._variants.deferred)
                self._engines[size] = _Engine(plans, layout)
                if len(self._engines) > _KEPT_SIZES:
                    self._engines.popitem(last=False)
            self._engines.move_to_end(size)
            return self._engines[size]

    def _decoder(self, engine: _Engine) -> Decoder:
        if (decoder := self._decoders.get(engine)) is None:
            decoder = self._decoders[engine] = Decoder(
                engine.layout,
                self._score,
                multi_label=self._nms.multi_label,
                classes=self._classes,
                deferred=self._variants.deferred,
            )
        return decoder
