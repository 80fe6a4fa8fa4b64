"""A photo as a network's input, for `run` and `bench`."""

import logging
from pathlib import Path

from tercel.app.detection.guesses import brief
from tercel.common.errors import InputError
from tercel.common.types import Array
from tercel.models.recognise.any_network import choose_picture_input
from tercel.models.recognise.picture_graph import NotADetectorError, picture_input
from tercel.models.recognise.recognition import open_model
from tercel.preprocess.sources.capture import frames
from tercel.preprocess.tensor.feed import Feeder

logger = logging.getLogger(__name__)

_PIXEL_TYPES = ("uint8", "int8", "int16", "int32", "float16", "float32")


def read_photo(path: Path, model: str) -> Array:
    """The photo resized and scaled for the picture input of `model`, which may be a recipe."""
    opened, written = open_model(model)
    try:
        tensor = picture_input(opened.name, opened.graph)
    except NotADetectorError:
        tensor = None
    if tensor is None or tensor.dtype.name not in _PIXEL_TYPES:
        raise InputError(
            f"{path} is a photo, but the model does not take just one picture of a fixed size;"
            " give numbers, as a .npy file or as text."
        )
    spec, choices = choose_picture_input(opened, written)
    for choice in choices:
        if choice.guess:
            settings = ", ".join(f"{key} {brief(value)}" for key, value in choice.settings.items())
            logger.warning(
                "Guessed for %s: %s (%s). To change that, give a recipe with `model:` and `input:`"
                " in place of the model.",
                Path(opened.name).name,
                settings,
                choice.reason,
            )
    (frame,) = frames(path.absolute(), max_frames=1)
    return Feeder(spec, tensor)(frame)[0]
