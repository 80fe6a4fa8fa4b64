"""The picture size and frame rate to ask of a camera."""

import math
import re
from numbers import Real
from typing import NamedTuple

from tercel.common.errors import UsageError
from tercel.common.geometry import Size

_LONGEST_SIDE = 16384


class Mode(NamedTuple):
    size: Size | None = None
    fps: float | None = None
    sensor: Size | None = None  # the Pi camera's sensor mode, which sets its field of view

    @classmethod
    def parse(cls, size: object, fps: object, sensor: object = None) -> "Mode":
        """`size` and `sensor` are "1280x720" or (1280, 720). None leaves one to the camera."""
        if fps is not None and not (isinstance(fps, Real) and 0 < float(fps) < math.inf):
            raise UsageError(f"The camera's frame rate is {fps!r}; give a number above 0.")
        rate = None if fps is None else float(fps)
        return cls(_size(size, "size", "1280x720"), rate, _size(sensor, "mode", "1640x1232"))

    def as_options(self) -> dict[str, str]:
        """As every one of FFmpeg's cameras spells them."""
        options = {"video_size": "{}x{}".format(*self.size)} if self.size else {}
        return options | ({"framerate": f"{self.fps:g}"} if self.fps else {})


def _size(size: object, what: str, example: str) -> Size | None:
    if size is None:
        return None
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    sides = re.fullmatch(r"\s*([0-9]{1,5})\s*[xX\u00d7]\s*([0-9]{1,5})\s*", text)
    if not (sides and all(0 < int(side) <= _LONGEST_SIDE for side in sides.groups())):
        raise UsageError(
            f"The camera's {what} is {size!r}; give a width and a height such as {example}, each"
            f" at most {_LONGEST_SIDE}."
        )
    return int(sides[1]), int(sides[2])
