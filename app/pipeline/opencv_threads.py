"""Keeping OpenCV on one thread while pipelines run: its own pool would compete with theirs."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from tercel.common.forks import ForkSafeLock

_lock = ForkSafeLock()
_holders = 0
_threads_before = 0


@contextmanager
def single_threaded_opencv() -> Iterator[None]:
    """The setting is the whole process's, so the first to enter saves it and the last restores."""
    global _holders, _threads_before
    with _lock:
        _holders += 1
        if _holders == 1:
            _threads_before = cv2.getNumThreads()
            cv2.setNumThreads(1)
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                cv2.setNumThreads(_threads_before)
