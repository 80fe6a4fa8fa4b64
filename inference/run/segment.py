"""Consecutive kernel calls that run without a return to Python, with the GIL released."""

import ctypes
import sys
from collections.abc import Sequence

import numpy as np

from tercel.common.types import Array
from tercel.inference.jit.library import Addresses
from tercel.inference.kernels.specs import CLAIMS, Walk, WalkParams
from tercel.inference.memory.buffers import address_of
from tercel.inference.plan.placed import PlacedCall
from tercel.inference.run.workers import WORKERS

_WORD = ctypes.c_int64
Kernel = ctypes.CFUNCTYPE(ctypes.c_int32, _WORD, _WORD, _WORD, _WORD)
_LEAST_SHARED_CYCLES = 300_000  # a sleeping worker takes some tens of microseconds to arrive

if sys.platform == "win32":
    _yield_core = ctypes.windll.kernel32.SwitchToThread
else:
    _yield_core = ctypes.CDLL(None).sched_yield


class NativeSegment:
    def __init__(
        self, calls: Sequence[PlacedCall], kernels: Addresses, arena: Array, scratch: Array
    ) -> None:
        """`scratch` has a row for each thread."""
        shared = sum(call.cycles for call in calls if call.chunks > 1) >= _LEAST_SHARED_CYCLES
        self._threads = len(scratch) if shared else 1
        base = address_of(arena)
        params = [call.params + base * call.in_arena for call in calls]
        rows, chunks = [], 0
        for call, words in zip(calls, params, strict=True):
            size, count = (call.chunk, call.chunks) if shared else (call.units, 1)
            rows.append((kernels[call.spec], address_of(words), call.units, size, chunks, count))
            chunks += count
        table = np.array(rows, np.int64)
        yield_core = ctypes.cast(_yield_core, ctypes.c_void_p).value or 0
        header = np.array(
            WalkParams(address_of(table), len(rows), self._threads, yield_core), np.int64
        )

        self._walk = Kernel(kernels[Walk()])
        self._header = address_of(header)
        self._scratch = [
            address_of(scratch) + row * scratch.strides[0] for row in range(len(scratch))
        ]
        self._Counters = _WORD * (CLAIMS + chunks)
        self._memory = calls, arena, scratch, params, table, header  # kept alive

    def __call__(self) -> int | None:
        """Returns the position of a call that had a fault, if any had."""
        # Each run has its own counters, so a worker that comes late finds every chunk claimed.
        counters = self._Counters()

        def work(thread: int) -> int:
            address = ctypes.addressof(counters)
            return int(self._walk(self._header, thread, address, self._scratch[thread]))

        try:
            if self._threads > 1:
                WORKERS.invite(work, self._threads - 1)
        finally:  # even after Ctrl-C, no worker may be left writing to the arena
            fault = work(0)
        return fault - 1 if fault else None
