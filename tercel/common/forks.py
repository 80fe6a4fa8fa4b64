"""A lock that a forked child never finds taken.

A child has only the thread that forked. A lock that another thread held stays taken there for
good, and what it guarded stays half done. So a fork waits until every other thread has left all of
these locks, and none enters one until the fork is over. That also covers the locks that numba, LLVM
and the import system take inside ours.
"""

import logging  # noqa: F401 (its own fork handler must be registered first, so that it runs last)
import os
import sys
import threading
from threading import get_ident


class _Gate:
    def __init__(self) -> None:
        self._depths: dict[int, int] = {}  # how many locks each thread is in
        self.reopen_in_child()

    def enter(self) -> None:
        thread = get_ident()
        with self._changed:
            while self._forking - {thread} and thread not in self._depths:
                self._changed.wait()
            self._depths[thread] = self._depths.get(thread, 0) + 1

    def leave(self) -> None:
        thread = get_ident()
        with self._changed:
            self._depths[thread] -= 1
            if not self._depths[thread]:
                del self._depths[thread]
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._forking.add(get_ident())
            self._changed.wait_for(lambda: self._depths.keys() <= self._forking)

    def reopen(self) -> None:
        with self._changed:
            self._forking.discard(get_ident())
            self._changed.notify_all()

    def reopen_in_child(self) -> None:
        self._changed = threading.Condition()
        self._forking: set[int] = set()


_gate = _Gate()
if sys.platform != "win32":
    os.register_at_fork(
        before=_gate.close, after_in_parent=_gate.reopen, after_in_child=_gate.reopen_in_child
    )


class ForkSafeLock:
    """The thread that holds it may take it again."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._depth = 0

    @property
    def is_held(self) -> bool:
        """By any thread."""
        return self._depth > 0

    def __enter__(self) -> None:
        _gate.enter()
        try:
            self._lock.acquire()
        except BaseException:  # Ctrl-C while waiting
            _gate.leave()
            raise
        self._depth += 1

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        self._lock.release()
        _gate.leave()
