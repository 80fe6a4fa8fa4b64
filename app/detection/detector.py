"""`tercel.Detector`"""

from typing import Any

from tercel.app.detection.finder import Finder
from tercel.app.options.detector import DetectorOptions
from tercel.common.options import takes
from tercel.common.types import Array
from tercel.models.recognise.recognition import ModelSource
from tercel.postprocess.detections import Detections
from tercel.preprocess.frame import Frame


class Detector:
    """Finds objects in pictures with an ONNX or TFLite detector. Threads may call one at once.

    Attributes:
        labels: The name of each class, by id.
    """

    @takes(DetectorOptions)
    def __init__(self, model: ModelSource = None, **options: Any) -> None:
        """`model` is an `.onnx` or `.tflite` file or its bytes, a recipe, or a catalogue name.

        `labels`, `classes` and `backend` may be lists.

        Raises:
            TercelError: if the model is not one that Tercel can read, or an option cannot apply.
        """
        given = DetectorOptions.given({"model": model, **options})
        self._finder = Finder.load(given, given)
        self.labels = self._finder.labels

    def __call__(self, image: Frame | Array) -> Detections:
        """The objects in a `Frame`, or in a BGR array as OpenCV gives it, best first."""
        return self._finder(image if isinstance(image, Frame) else Frame(image))
