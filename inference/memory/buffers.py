"""Memory that has no address yet.

While planning, a tensor is a NumPy view of a `Buffer`, so NumPy does the algebra of offsets and
strides. A buffer's own memory is never touched, and so never becomes resident.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tercel.common.types import Array
from tercel.inference.graph import Shape
from tercel.inference.kernels.specs import SLACK

ALIGNMENT = 64


class Buffer:
    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.offset = 0  # in the arena, once placed
        self._memory = np.empty(nbytes, np.uint8)
        self.__array_interface__ = self._memory.__array_interface__


class Region(NamedTuple):
    """A view of the arena."""

    shape: Shape
    dtype: np.dtype[Any]
    offset: int
    strides: Shape

    def within(self, arena: Array) -> Array:
        return np.ndarray(self.shape, self.dtype, arena, self.offset, self.strides)


def new_view(shape: Shape, dtype: DTypeLike) -> Array:
    """A dense view of a fresh buffer."""
    nbytes = int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, np.asarray(Buffer(nbytes)))


def buffer_of(view: Array) -> Buffer | None:
    """The buffer that `view` lies in, or None if it is real memory."""
    owner: Any = view
    while owner is not None and not isinstance(owner, Buffer):
        owner = getattr(owner, "base", None)
    return owner if isinstance(owner, Buffer) else None


def address_of(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def region_of(view: Array) -> Region:
    """Where a view lies in the arena, once its buffer has been placed."""
    buffer = buffer_of(view)
    assert buffer is not None
    offset = buffer.offset + (address_of(view) - address_of(buffer) if view.size else 0)
    return Region(view.shape, view.dtype, offset, view.strides)


def reshaped(view: Array, shape: Shape) -> Array | None:
    """`view` in another shape, or None if that would take a copy."""
    try:
        return view.reshape(shape, copy=False)
    except ValueError:
        return None


def is_tensor_layout(view: Array) -> bool:
    """Whether kernels can use `view`: dense rows along its last axis, equally spaced."""
    if view.flags.c_contiguous:
        return True
    rows = reshaped(view, (-1, view.shape[-1]))
    if rows is None or (rows.shape[1] > 1 and rows.strides[1] != view.itemsize):
        return False
    return bool(rows.strides[0] >= rows.shape[1] * view.itemsize)


def same_place(first: Array, second: Array) -> bool:
    """Whether two views of one shape name the same bytes in the same order."""
    steps = zip(first.shape, first.strides, second.strides, strict=True)
    return address_of(first) == address_of(second) and all(n == 1 or a == b for n, a, b in steps)


def aligned_zeros(shape: Shape, dtype: DTypeLike) -> Array:
    """Real memory that starts on a cache line, with room after it for kernels to read."""
    nbytes = int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize
    memory = np.zeros(nbytes + ALIGNMENT + SLACK, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % ALIGNMENT)


def aligned_copy(array: Array) -> Array:
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy
