"""A thread that waits in FFmpeg, and can be made to give up.

No such thread may be left running at exit: FFmpeg calls into Python to check its timeout, which
crashes an interpreter that has just shut down.
"""

import atexit
import threading
import time
from collections.abc import Callable
from itertools import count

from tercel.preprocess.sources.ffmpeg.pyav_quirks import replace_timeout_clock

# The seconds that a cancelled thread's clock shows. Each is later than the last by over a timeout.
_LEAPS = count(10**9, 10**3)
_ENDING_SECONDS = 0.5  # the longest wait for a cancelled thread; a DNS look-up cannot be cancelled

_timeout_clock = replace_timeout_clock()


class ReadingThread(threading.Thread):
    """Runs `work`. If Python exits first, `stop` must cancel this thread and make `work` end."""

    def __init__(self, name: str, work: Callable[[], None], stop: Callable[[], None]) -> None:
        super().__init__(name=name, target=work, daemon=True)
        self.stop: Callable[[], None] | None = stop
        self._deadline: float | None = None

    def run(self) -> None:
        vars(_timeout_clock)["monotonic"] = self._now
        try:
            super().run()
        finally:
            self.stop = None  # it refers back to this thread, in a cycle

    def cancel(self) -> None:
        """From now on, whatever this thread opens or reads with a timeout fails at once."""
        self._deadline = self._deadline or time.monotonic() + _ENDING_SECONDS

    def wait(self) -> None:
        """Wait briefly for this thread to end, if it has been cancelled."""
        if self._deadline and self.is_alive() and self is not threading.current_thread():
            self.join(max(self._deadline - time.monotonic(), 0))

    def _now(self) -> float:
        return next(_LEAPS) if self._deadline else time.monotonic()


@atexit.register
def _stop_all() -> None:
    threads = [thread for thread in threading.enumerate() if isinstance(thread, ReadingThread)]
    for thread in threads:
        if stop := thread.stop:
            stop()
    for thread in threads:
        thread.wait()
