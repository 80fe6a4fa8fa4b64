"""A loaded model with one set of filter options: a frame goes in, and its objects come out."""

from typing import Self

import msgspec
import numpy as np

from tercel.app.detection.loaded_model import Engine, LoadedModel
from tercel.app.options.detector import FilterOptions, ModelOptions
from tercel.app.timing import Timed, untimed
from tercel.common.errors import UsageError
from tercel.common.types import Array, Region
from tercel.inference.run.runner import Runner
from tercel.models.labels import coco
from tercel.models.labels.classes import find_classes
from tercel.postprocess.decode.decoder import Decoder
from tercel.postprocess.decode.merge import merge_views
from tercel.postprocess.decode.nms import suppress
from tercel.postprocess.detections import Detections, changed, moved, take
from tercel.preprocess.frame import Frame
from tercel.preprocess.tensor.tiles import tile_regions


class Finder:
    """Making one is cheap, and several threads may call it at once.

    Attributes:
        class_ids: Those that the option `classes` names, or None for all.
    """

    def __init__(self, model: LoadedModel, options: FilterOptions, timed: Timed = untimed) -> None:
        self.model, self.labels = model, model.labels
        self._options, self._timed = options, timed
        self._names = np.array(self.labels, object)
        self._nms = model.variants.nms
        if options.iou is not None:
            if not self._nms.uses_iou:
                raise UsageError(
                    "--iou cannot apply, since Tercel runs no NMS on"
                    f" {model.recognition.evidence.name}"
                    f"{' as exported' if model.options.as_exported else ''}; leave it out."
                )
            self._nms = msgspec.structs.replace(self._nms, iou=options.iou)
        wanted = options.classes
        self.class_ids = tuple(find_classes(wanted, self.labels)) if wanted else None
        self._own_ids = self.class_ids  # as the network counts them
        self._reported_ids: Array | None = None
        if model.recognition.recipe.output.class_ids == "coco-90":
            self._reported_ids = np.array(coco.IDS, np.int64) - 1
            if self.class_ids:
                is_wanted = np.isin(self._reported_ids, self.class_ids)
                self._own_ids = tuple(np.flatnonzero(is_wanted).tolist())

    @classmethod
    def load(cls, model: ModelOptions, options: FilterOptions, timed: Timed = untimed) -> Self:
        """With a model of its own, whose guesses are told once the options have passed."""
        finder = cls(LoadedModel(model), options, timed)
        finder.model.log_choices()
        return finder

    def __call__(self, frame: Frame) -> Detections:
        size = (frame.width, frame.height)
        whole = (0, 0, *size)
        found = self._look(frame, whole)
        if self._options.tiles and (regions := tile_regions(size, self.model.variants.size)):
            views = [(whole, found), *((region, self._look(frame, region)) for region in regions)]
            found = merge_views(views, size, per_class=self._nms.method != "across-classes")
            found = take(found, slice(self._options.max_detections))

        if self._reported_ids is not None:
            found = changed(found, class_ids=self._reported_ids.take(found.class_ids, mode="clip"))
        if found.class_ids.max(initial=-1) < len(self._names):
            return changed(found, labels=self._names[found.class_ids])
        # The file does not say how many classes it has, and this one is past the last name.
        names = dict(enumerate(self.labels))
        labels = [names.get(i, str(i)) for i in found.class_ids.tolist()]
        return changed(found, labels=np.array(labels, object))

    def _look(self, frame: Frame, region: Region) -> Detections:
        """The detections in one region of a frame, in the frame's pixels."""
        x1, y1, x2, y2 = region
        size = self.model.variants.size_for((x2 - x1) * frame.pixel_aspect, y2 - y1)
        engine = self.model.engine(size)
        decoder = self._decoder(engine)
        tensor, placement = self._timed("scale", self.model.feeder)(frame, size, region)
        try:
            runner = engine.idle.pop()
        except IndexError:
            runner = self._timed("network", Runner)(engine.plans)
        outputs = self._timed("network", runner.run_in_place)(tensor)
        found = decoder(outputs, self._timed("network", runner.complete))
        engine.idle.append(runner)

        if not found:
            return decoder.nothing
        found = moved(suppress(found, self._nms), placement.to_frame)
        boxes = found.boxes
        low, high = np.array(((x1, y1, x1, y1), (x2, y2, x2, y2)), np.float32)
        np.minimum(np.maximum(boxes, low, out=boxes), high, out=boxes)
        # A box that lay wholly in the padding is empty now.
        visible = ((boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])).nonzero()[0]
        return take(found, visible[: self._options.max_detections])

    def _decoder(self, engine: Engine) -> Decoder:
        key = (self._options.score, self._own_ids)
        if (decoder := engine.decoders.get(key)) is None:
            decoder = engine.decoders[key] = Decoder(
                engine.layout,
                self._options.score,
                multi_label=self._nms.multi_label,
                classes=self._own_ids,
                deferred=self.model.variants.deferred,
            )
        return decoder
