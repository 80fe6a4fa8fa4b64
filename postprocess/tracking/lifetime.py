"""When a track begins and ends. The tracker and the counter must agree on both."""

CONFIRM_SECONDS = 0.06  # two frames at 15 a second or fewer, and three at 25 or 30
LOST_SECONDS = 2.0
_LONGEST_STEP_SECONDS = 10.0


def has_lasted_to_confirm(first_time: float, time: float) -> bool:
    """Whether something first seen then, and again now, has been there long enough to be real."""
    return time - first_time >= CONFIRM_SECONDS


class Patience:
    """How long a track may go unseen. It is longer where frames themselves are seconds apart."""

    def __init__(self) -> None:
        self.seconds = LOST_SECONDS
        self.time: float | None = None
        self._step = 0.0

    def advance(self, time: float) -> None:
        # Go by the interval before this one, or a sudden long gap would never end a track.
        self.seconds = max(LOST_SECONDS, min(2.5 * self._step, _LONGEST_STEP_SECONDS))
        self._step = 0.0 if self.time is None else time - self.time
        self.time = time
