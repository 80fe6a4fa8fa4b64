"""What a user may ask of a source, beyond naming it."""

import math
import re
from fractions import Fraction
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta

from tercel.common.errors import UsageError
from tercel.common.options import Option, Options
from tercel.common.values import Count, Parse, Positive

_LONGEST_SIDE = 16384
_CLOCK_TIME = r"(?:(\d+):)?(\d+):([0-5]?\d(?:\.\d+)?)"

_source = partial(Option, section="Source")
_live = partial(_source, is_live=True)


def _size(given: Any) -> tuple[int, int]:
    """From "1280x720" or (1280, 720)."""
    text = "x".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    width, height = map(int, re.split("[xX\u00d7]", text))
    if not (0 < width <= _LONGEST_SIDE and 0 < height <= _LONGEST_SIDE):
        raise ValueError
    return width, height


def _seconds(given: Any) -> float:
    """From 90, "90.5", "1:30" or "1:01:30.5"."""
    clock = re.fullmatch(_CLOCK_TIME, str(given).strip(), re.ASCII)
    if clock is None:
        seconds = float(given)
    else:
        hours, minutes = int(clock[1] or 0), int(clock[2])
        if clock[1] and minutes >= 60:
            raise ValueError
        seconds = float(3600 * hours + 60 * minutes + Fraction(clock[3]))
    if isinstance(given, bool) or not 0 <= seconds < math.inf:
        raise ValueError
    return seconds


_MOMENT = "seconds such as 90.5, or a time such as 1:30 or 1:01:30"
Moment = Annotated[float, Parse(_seconds), Meta(description=_MOMENT)]
_SIZE = f"a width and a height such as 1280x720, each at most {_LONGEST_SIDE}"
FrameSize = Annotated[tuple[int, int], Parse(_size), Meta(description=_SIZE)]


class SourceOptions(Options):
    """All that `tercel.frames` takes."""

    fps: Annotated[Positive | None, _source("Take at most F frames per second of video.", "F")] = (
        None
    )
    start: Annotated[Moment, _source("Start at T, in seconds or [H:]M:S into a file.", "T")] = 0.0
    end: Annotated[Moment | None, _source("Stop before T into a file.", "T")] = None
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

    def __post_init__(self) -> None:
        if self.end is not None and self.end <= self.start:
            raise UsageError(
                f"--end is {self.end:.10g} s, which is not after --start, {self.start:.10g} s; give"
                " a later one. Both count from the file's beginning."
            )

    @property
    def true_rate(self) -> Fraction | None:
        return Fraction(self.source_fps).limit_denominator(1_000_000) if self.source_fps else None


NO_OPTIONS = SourceOptions()
