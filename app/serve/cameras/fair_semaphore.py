"""Sharing a few cores among many cameras."""

import threading
from collections import deque


class FairSemaphore:
    """A semaphore that serves in the order of asking.

    Python's own lets a thread that has just left get back in ahead of those that wait, so one
    fast camera could starve the others.
    """

    def __init__(self, at_once: int) -> None:
        self._free = at_once
        self._waiting: deque[threading.Event] = deque()
        self._lock = threading.Lock()

    def take(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            self._waiting.append(granted := threading.Event())
        granted.wait()

    def give_back(self) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set()
            else:
                self._free += 1
