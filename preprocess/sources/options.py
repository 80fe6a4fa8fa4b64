"""What a user may ask of a source, beyond naming it."""

import re
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta

from tercel.common.options import Option, Options
from tercel.common.values import Count, Parse, Positive

_LONGEST_SIDE = 16384

_source = partial(Option, section="Source")
_live = partial(_source, is_live=True)


def _size(given: Any) -> tuple[int, int]:
    """From "1280x720" or (1280, 720)."""
    text = "x".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    width, height = map(int, re.split("[xX\u00d7]", text))
    if not (0 < width <= _LONGEST_SIDE and 0 < height <= _LONGEST_SIDE):
        raise ValueError
    return width, height


_SIZE = f"a width and a height such as 1280x720, each at most {_LONGEST_SIDE}"
FrameSize = Annotated[tuple[int, int], Parse(_size), Meta(description=_SIZE)]


class SourceOptions(Options):
    """All that `tercel.frames` takes."""

    fps: Annotated[Positive | None, _source("Take at most F frames per second of video.", "F")] = (
        None
    )
    max_frames: Annotated[
        Count | None, _source("Stop after taking N frames.", "N", not_for_service="it never ends")
    ] = None
    rotate: Annotated[
        Literal[0, 90, 180, 270],
        Meta(description="90, 180 or 270 degrees clockwise"),
        _source("Turn the picture clockwise: 90, 180 or 270.", "DEGREES"),
    ] = 0
    source_fps: Annotated[
        float | None,
        Meta(ge=0.0001, le=1000),  # records give times in whole milliseconds
        _source("A recording's true rate, if it states none or a wrong one.", "F"),
    ] = None
    camera_size: Annotated[
        FrameSize | None, _live("The size to ask of a USB or Pi camera.", "WxH")
    ] = None
    camera_fps: Annotated[Positive | None, _live("The frame rate to ask of that camera.", "F")] = (
        None
    )
    camera_mode: Annotated[FrameSize | None, _live("The Pi camera's sensor mode.", "WxH")] = None
    timeout: Annotated[
        float | None,
        Meta(gt=0, le=600),
        _live("The seconds that a camera may take to answer.", "S"),
    ] = None
    verify_tls: Annotated[bool, _live("Check the certificate of an rtsps or https address.")] = (
        False
    )
