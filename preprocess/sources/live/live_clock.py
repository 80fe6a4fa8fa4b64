"""Times for live frames: as even as the camera's timestamps, and as true as our own clock.

Frames arrive in fits and starts, so the step from one to the next is taken from their timestamps.
But a camera's clock may jump, restart or run at the wrong speed. So a step that cannot be right
is replaced by the time between the arrivals, and a total that drifts is pulled back to our clock.
"""

_LEAST_STEP = 0.001  # seconds; Matroska stores whole milliseconds
_SLACK = 1.0  # seconds by which the network may explain a difference between the clocks
_PULL_SECONDS = 1.0  # the time constant with which a difference beyond the slack decays


class LiveClock:
    def __init__(self) -> None:
        self._time: float | None = None
        self._arrival = 0.0
        self._stated: float | None = None

    def restart(self) -> None:
        """The next timestamp has nothing to do with the last."""
        self._stated = None

    def place(self, stated: float | None, arrival: float) -> float:
        """A frame's time on the clock of `arrival`, from the camera's `stated` time. Times rise."""
        if self._time is None:
            time = arrival
        elif stated is None or self._stated is None:
            time = max(arrival, self._time + _LEAST_STEP)
        else:
            step, waited = stated - self._stated, arrival - self._arrival
            if not 0 < step < waited + _SLACK:
                step = waited
            error = arrival - (self._time + step)
            excess = error - max(-_SLACK, min(error, _SLACK))
            # A burst takes no time and a gap holds few frames, so neither pulls much.
            pull = excess * min(step, waited, _PULL_SECONDS) / _PULL_SECONDS
            time = self._time + max(step + pull, _LEAST_STEP)
        self._time, self._arrival, self._stated = time, arrival, stated
        return time
