"""Ctrl-C and SIGTERM stop a command at once, except while it is writing.

Both arrive as `KeyboardInterrupt`. Code that must not be cut short runs `with uninterrupted:`,
and the interrupt is raised as that block ends.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Wrappers such as timeout(1) deliver a signal twice, and people press keys twice. Only one that
# comes this long after the first means that finishing the files is stuck.
_PATIENCE_SECONDS = 5.0


class _Shield(threading.local):
    depth = 0
    pending = False

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, failure: object, *details: object) -> None:
        self.depth -= 1
        if self.pending and not self.depth and failure is None:
            raise KeyboardInterrupt


uninterrupted = _Shield()


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Run a command's body. After a signal, exit as shells expect: with 128 + its number."""
    first: tuple[int, float] | None = None

    def stop(number: int, frame: object) -> None:
        nonlocal first
        if first is None:
            first = (number, time.monotonic())
            uninterrupted.pending = True  # also in case a finaliser or callback swallows the raise
            if uninterrupted.depth:
                return
        elif time.monotonic() < first[1] + _PATIENCE_SECONDS:
            return
        raise KeyboardInterrupt

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(128 + (first[0] if first else signal.SIGINT)) from None
    finally:
        uninterrupted.pending = False
        for number, handler in previous.items():
            signal.signal(number, handler)
