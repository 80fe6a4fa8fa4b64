"""Places buffers in one block of memory, so that only those alive at different times overlap.

Buffers are taken largest first. Each goes in the tightest gap among the placed buffers whose
lifetimes overlap its own. The best placement is NP-hard; this one is usually within a few percent.
"""

from collections.abc import Mapping

import numpy as np

from tercel.common.types import Array
from tercel.inference.memory.buffers import ALIGNMENT, Buffer, buffer_of


def find_lifetimes(
    first: list[list[Array]], later: list[list[Array]], kept: list[Array]
) -> dict[Buffer, tuple[int, int]]:
    """The first and last moment of each buffer, from the arrays that each moment uses.

    A moment is one kernel call or twin. `first` has the moments of a run, and `later` those of its
    deferred part. The arrays in `kept` must outlast both.
    """
    lifetimes: dict[Buffer, tuple[int, int]] = {}
    end = len(first) + len(later)
    for moment, arrays in enumerate([*first, *later]):
        for buffer in filter(None, map(buffer_of, arrays)):
            start = lifetimes.get(buffer, (moment, moment))[0]
            # The deferred part may run many times, so its inputs from the first part must last.
            lifetimes[buffer] = start, end if start < len(first) <= moment else moment
    for buffer in filter(None, map(buffer_of, kept)):
        lifetimes[buffer] = min(lifetimes.get(buffer, (end, end))[0], len(first)), end
    return lifetimes


def place(lifetimes: Mapping[Buffer, tuple[int, int]]) -> int:
    """Set each buffer's offset from its first and last moment. Returns the size of the arena."""
    buffers = sorted(lifetimes, key=lambda buffer: -buffer.nbytes)
    first, last = np.array([lifetimes[buffer] for buffer in buffers], int).reshape(-1, 2).T
    sizes = [-(-buffer.nbytes // ALIGNMENT) * ALIGNMENT for buffer in buffers]
    for index, (buffer, size) in enumerate(zip(buffers, sizes, strict=True)):
        met = np.flatnonzero((first[:index] <= last[index]) & (last[:index] >= first[index]))
        gaps, end = [], 0
        for start, extent in sorted(
            (buffers[other].offset, sizes[other]) for other in met.tolist()
        ):
            if start - end >= size:
                gaps.append((start - end, end))
            end = max(end, start + extent)
        buffer.offset = min(gaps)[1] if gaps else end
    return max(
        (buffer.offset + size for buffer, size in zip(buffers, sizes, strict=True)), default=0
    )
