"""Noticing a wait that cannot be given a timeout, such as that for a FIFO's writer."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self


class StallAlarm:
    """Calls `ring` from a thread of its own, every `seconds` for as long as a `waiting` lasts."""

    def __init__(self, seconds: float, ring: Callable[[], None]) -> None:
        self._seconds, self._ring = seconds, ring
        self._lock = threading.Lock()  # held while ringing, so that no wait ends meanwhile
        self._due: float | None = None
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="tercel-alarm", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._due = time.monotonic() + self._seconds
        try:
            yield
        finally:
            with self._lock:
                self._due = None

    def _watch(self) -> None:
        pause = self._seconds
        while not self._closed.wait(pause):
            with self._lock:
                left = self._seconds if self._due is None else self._due - time.monotonic()
                if left <= 0:
                    self._ring()
            pause = left if left > 0 else self._seconds
