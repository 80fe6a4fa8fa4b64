"""Times that start at zero and always rise, from timestamps that may do neither."""

from fractions import Fraction

# Formats that are made to be cut and joined may restart their clock anywhere. As in ffmpeg, a
# longer jump ahead than this is such a restart, and a shorter one is a gap in the recording.
LONGEST_GAP = 10.0
# A recorder that notes the time of day may pause for hours. A longer jump means its clock was set.
LONGEST_PAUSE = 24 * 3600.0
_JITTER_FRAMES = 3


class Clock:
    def __init__(self, time_base: Fraction, longest_gap: float) -> None:
        """A jump of over `longest_gap` seconds is a restart: time goes on from the last frame."""
        self._numerator, self._denominator = time_base.numerator, time_base.denominator
        self._longest_gap = longest_gap
        self._anchor: tuple[int, float] | None = None  # a timestamp and its time
        self._last = -1.0
        self._step = 0.0

    @property
    def offset(self) -> float:
        """What to add to the container's seconds to get ours. It changes at each restart."""
        ticks, time = self._anchor or (0, 0.0)
        return time - ticks * self._numerator / self._denominator

    @property
    def next_time(self) -> float:
        return max(self._last + self._step, 0.0)

    def place(self, ticks: int | None, duration: float) -> float:
        """The time of the next frame, given its timestamp, if any, and a positive duration."""
        time = self.next_time
        if ticks is not None:
            self._anchor = origin, start = self._anchor or (ticks, time)
            stated = start + (ticks - origin) * self._numerator / self._denominator
            went_back = stated < self._last - _JITTER_FRAMES * duration
            if went_back or stated > time + self._longest_gap:
                self._anchor = (ticks, time)
            elif stated <= self._last:
                time = self._last + min(0.001, duration / 10)
            else:
                time = stated
        self._last, self._step = time, duration
        return time
