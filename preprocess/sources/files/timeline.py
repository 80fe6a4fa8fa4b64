"""The number and the time of each frame of a file, whether it is decoded or not."""

import math
from copy import copy
from fractions import Fraction
from typing import NamedTuple, Self

import av
from av.container import InputContainer
from av.format import Flags

from tercel.preprocess.sources.clock import LONGEST_GAP, LONGEST_PAUSE, Clock
from tercel.preprocess.sources.files.timestamps import has_wall_clock


class Place(NamedTuple):
    number: int
    time: float
    duration: float


class Timeline:
    """Give it every frame, in the order in which they are shown.

    Args:
        rate: The stated one, for frames that have no duration.
        true_rate: Space the frames evenly at this, whatever the file says.

    Attributes:
        count: The frames so far.
        undecodable: Packets that gave an error, since the first frame.
    """

    def __init__(
        self,
        container: InputContainer,
        stream: av.VideoStream,
        rate: Fraction,
        true_rate: Fraction | None,
    ) -> None:
        self.time_base = stream.time_base or Fraction(1, 90000)
        self.clock = Clock(self.time_base, _longest_gap(container))
        self.count = self.undecodable = 0
        self.nominal_duration = float(1 / rate)
        self.is_wall_clock = has_wall_clock(container)
        # FFmpeg may give a wall clock's frames a duration of one tick, whatever their rate.
        self._tick = 0.0 if self.is_wall_clock else float(self.time_base)
        self._true_rate = true_rate

    @property
    def next_time(self) -> float:
        if self._true_rate:
            return float((self.count + self.undecodable) / self._true_rate)
        return self.clock.next_time

    def place(self, ticks: int | None, duration_ticks: int) -> Place:
        duration = max(duration_ticks, 0) * self._tick or self.nominal_duration
        time = self.clock.place(ticks, duration)
        if self._true_rate:
            time, duration = self.next_time, float(1 / self._true_rate)
        self.count += 1
        return Place(self.count - 1, time, duration)

    def fork(self) -> Self:
        """A copy, which can run ahead of this one."""
        fork = copy(self)
        fork.clock = copy(self.clock)
        return fork


def _longest_gap(container: InputContainer) -> float:
    if has_wall_clock(container):
        return LONGEST_PAUSE
    return LONGEST_GAP if Flags.ts_discont in Flags(container.format.flags) else math.inf
