"""Threads that help to run native segments. Between segments they sleep on a queue."""

import os
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue


class _Workers:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._requests: SimpleQueue[tuple[Callable[[int], object], int]] = SimpleQueue()
        self._count = 0
        self._lock = threading.Lock()

    def invite(self, work: Callable[[int], object], count: int) -> None:
        """Have workers call `work(1)` to `work(count)`. This does not wait for them."""
        if self._count < count:
            with self._lock:
                while self._count < count:
                    threading.Thread(target=self._serve, name="tercel-worker", daemon=True).start()
                    self._count += 1
        if self._requests.qsize() <= self._count:  # otherwise other sessions keep all workers busy
            for number in range(1, count + 1):
                self._requests.put((work, number))

    def _serve(self) -> None:
        while True:
            work, number = self._requests.get()
            work(number)
            del work  # the reference would keep a session's arena alive


WORKERS = _Workers()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=WORKERS.reset)
