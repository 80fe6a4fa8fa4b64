"""Opening whatever a user names as a source, and choosing which of its frames to analyse."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from numbers import Integral, Real
from pathlib import Path

from tercel.inference.errors import UsageError
from tercel.preprocess.folder import FrameFolder
from tercel.preprocess.frame import Frame
from tercel.preprocess.media_file import MediaFile
from tercel.preprocess.source import Source, SourceError, printable

_TIME_ROUNDING = 0.001  # seconds: Matroska and FLV store whole milliseconds


def frames(
    source: str | os.PathLike[str], *, fps: float | None = None, max_frames: int | None = None
) -> Iterator[Frame]:
    """The frames of a video, a photo, a folder of photos or "-" (standard input), upright.

    Args:
        fps: Give at most this many frames per second of video.
        max_frames: Stop after giving this many.

    Raises:
        TercelError: at once, if the source has no frame that can be read.
    """
    selection = Selection(fps, max_frames)
    opened = open_source(source)

    def read() -> Iterator[Frame]:
        with opened:
            yield from selection.apply(opened)

    return read()


def open_source(
    source: str | os.PathLike[str],
    *,
    name: str | None = None,
    sound: bool = False,
    threads: int = 1,
) -> Source:
    """`sound` keeps a video's sound for a writer, which must take it. `threads` decode."""
    if not isinstance(source, str | os.PathLike) or source == "":
        raise UsageError("The source must be the path of a video, a photo or a folder, or '-'.")
    if source == "-":
        media = MediaFile(None, "Standard input", sound=sound)
        media.name = "-"
        return media
    path, name = Path(source), name or printable(source)
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        return FrameFolder(path, name)
    if re.match(r"\w+://", name):
        # The address is left out, since it may hold a password.
        raise SourceError("Tercel cannot open streams; pipe one in and give '-' as the source.")
    return MediaFile(path, name, sound=sound, threads=threads)


@dataclass(frozen=True)
class Selection:
    fps: float | None = None
    max_frames: int | None = None

    def __post_init__(self) -> None:
        fps: object = self.fps
        if fps is not None and not (isinstance(fps, Real) and 0 < float(fps) < math.inf):
            raise UsageError(f"fps is {fps!r}; give a number above 0.")
        count: object = self.max_frames
        if count is not None and not (isinstance(count, Integral) and int(count) > 0):
            raise UsageError(f"max_frames is {count!r}; give a whole number above 0.")

    def apply(self, source: Iterable[Frame]) -> Iterator[Frame]:
        return islice(_thin(source, self.fps) if self.fps else source, self.max_frames)

    def expected_frames(self, source: Source) -> int | None:
        count = source.expected_frames
        if count and self.fps:
            count = min(count, math.ceil(count * self.fps / source.rate))
        return min(filter(None, (count, self.max_frames)), default=None)


def _thin(source: Iterable[Frame], fps: float) -> Iterator[Frame]:
    """The first frame in each 1/fps of a second, so that rounding never adds up to a drift."""
    last_slot = -1
    for frame in source:
        slot = math.floor((frame.time + _TIME_ROUNDING) * fps)
        if slot > last_slot:
            last_slot = slot
            yield frame
