"""Choosing which of a source's frames to analyse, by `fps` and `max_frames`."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from tercel.preprocess.frame import Frame
from tercel.preprocess.sources.options import SourceOptions
from tercel.preprocess.sources.source import Source

_TIME_ROUNDING = 0.001  # seconds: Matroska and FLV store whole milliseconds


def chosen_frames(source: Source, options: SourceOptions) -> Iterator[Frame]:
    given = source.frames()
    return islice(_thin(given, options.fps) if options.fps else given, options.max_frames)


def expected_frames(source: Source, options: SourceOptions) -> int | None:
    count = source.expected_frames
    if count and options.fps:
        count = min(count, math.ceil(count * options.fps / source.rate))
    return min(filter(None, (count, options.max_frames)), default=None)


def _thin(source: Iterable[Frame], fps: float) -> Iterator[Frame]:
    """The first frame in each 1/fps of a second, so that rounding never adds up to a drift."""
    last_slot = -1
    for frame in source:
        slot = math.floor((frame.time + _TIME_ROUNDING) * fps)
        if slot > last_slot:
            last_slot = slot
            yield frame
