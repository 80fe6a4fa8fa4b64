"""Ending the process soon after a signal, whatever its threads are doing.

Python runs a signal's handler only once the main thread is back from native code, which can take
long while a kernel compiles or a disk hangs. The wake-up descriptor is written at once.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_SECONDS = 2.5


@contextmanager
def exiting_soon_after_signal() -> Iterator[None]:
    """Unless a signal has come, the end of the block leaves nothing of this behind."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    previous = signal.set_wakeup_fd(writing, warn_on_full_buffer=False)

    def wait() -> None:
        with os.fdopen(reading, "rb", buffering=0) as signals:
            while number := signals.read(1):
                if number[0] in (signal.SIGINT, signal.SIGTERM):
                    time.sleep(_SECONDS)
                    os._exit(_status(number[0]))

    threading.Thread(target=wait, name="tercel-deadline", daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        os.close(writing)


def exit_now(signal_number: int) -> NoReturn:
    """Python's own exit would free compiled code under any thread that is still running it."""
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(_status(signal_number))


def _status(signal_number: int) -> int:
    """SIGTERM is how a service is meant to end."""
    return 0 if signal_number == signal.SIGTERM else 128 + signal_number
