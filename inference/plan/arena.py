"""Places buffers in one block of memory, so that only those alive at different times overlap.

Buffers are taken in order of size, and each goes in the tightest gap among those already placed
that it meets in time. The best placement is NP-hard; this one is usually within a few percent.
"""

from collections.abc import Mapping

import numpy as np

from tercel.inference.plan.buffers import ALIGNMENT, Buffer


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
