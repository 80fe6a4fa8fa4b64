"""The picture size and frame rate to ask of a camera."""

from typing import NamedTuple

from tercel.common.geometry import Size


class Mode(NamedTuple):
    size: Size | None = None
    fps: float | None = None
    sensor: Size | None = None  # the Pi camera's sensor mode, which sets its field of view

    def as_options(self) -> dict[str, str]:
        """As every one of FFmpeg's cameras spells them."""
        options = {"video_size": "{}x{}".format(*self.size)} if self.size else {}
        return options | ({"framerate": f"{self.fps:g}"} if self.fps else {})
