"""Keeps glibc from holding on to freed memory. With another C library these do nothing."""

import ctypes
import sys

_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def _call(name: str, *arguments: object) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def trim_heap() -> None:
    """Give back the scattered blocks that have been freed."""
    _call("malloc_trim", ctypes.c_size_t(0))


def map_large_blocks() -> None:
    """From now on, give a large block back as it is freed. This slows code that reuses them."""
    _call("mallopt", _M_MMAP_THRESHOLD, 256 << 10)


def share_heaps() -> None:
    """Allow two heaps in all. By default threads get eight per core, which all hoard memory."""
    _call("mallopt", _M_ARENA_MAX, 2)
