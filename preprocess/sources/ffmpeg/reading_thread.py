"""A thread that waits in FFmpeg, and can be made to give up.

PyAV has no way to cancel a read. But while FFmpeg waits, it asks PyAV ten times a second whether
the timeout has passed, and PyAV looks at `time.monotonic`. So PyAV is given a clock that each
thread sees for itself, and that of a cancelled thread races ahead. For all others it is unchanged.

Leaving such a thread behind would not do: the question crashes a Python that has just shut down.
"""

import atexit
import threading
import time
from collections.abc import Callable
from itertools import count

import av.container.core

_LEAPS = count(10**9, 10**3)  # seconds; each look at the clock is past any timeout of the last
_ENDING_SECONDS = 0.5  # a look-up of a host's name cannot be cancelled, and is not waited for


class _PerThreadTime(threading.local):
    monotonic = staticmethod(time.monotonic)

    def __getattr__(self, name: str) -> object:
        return getattr(time, name)


_time = av.container.core.time = _PerThreadTime()  # type: ignore[attr-defined]


class ReadingThread(threading.Thread):
    """`stop` is called if Python exits first. It must cancel this thread and make `work` end."""

    def __init__(self, name: str, work: Callable[[], None], stop: Callable[[], None]) -> None:
        super().__init__(name=name, daemon=True)
        self._jobs: tuple[Callable[[], None], Callable[[], None]] | None = (work, stop)
        self._deadline: float | None = None

    def run(self) -> None:
        assert self._jobs is not None
        vars(_time)["monotonic"] = self._now
        try:
            self._jobs[0]()
        finally:
            self._jobs = None  # they refer back to this thread

    def cancel(self) -> None:
        """From now on, whatever it opens or reads with a timeout fails at once."""
        self._deadline = self._deadline or time.monotonic() + _ENDING_SECONDS

    def wait(self) -> None:
        """For a cancelled thread to end, but not for long."""
        if self._deadline and self.is_alive() and self is not threading.current_thread():
            self.join(max(self._deadline - time.monotonic(), 0))

    def _now(self) -> float:
        return next(_LEAPS) if self._deadline else time.monotonic()


@atexit.register
def _stop_all() -> None:
    threads = [thread for thread in threading.enumerate() if isinstance(thread, ReadingThread)]
    for thread in threads:
        if jobs := thread._jobs:
            jobs[1]()
    for thread in threads:
        thread.wait()
