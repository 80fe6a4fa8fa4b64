"""Expands a sparse constant into a dense array."""

from math import prod

import numpy as np

from tercel.common.types import Array
from tercel.inference.formats.tflite.flatbuffer import DamagedError, Table
from tercel.inference.graph import Tensor
from tercel.inference.limits import check_memory

# Field ids of SparsityParameters and DimensionMetadata. A union takes two: its type, then itself.
_TRAVERSAL_ORDER, _BLOCK_MAP, _LEVELS = range(3)
_FORMAT, _DENSE_SIZE, _SEGMENTS, _INDICES = 0, 1, 2, 4
_DENSE = 0
_INDEX_TYPES: dict[int, type[np.generic]] = {1: np.int32, 2: np.uint16, 3: np.uint8}


def densify(tensor: Tensor, values: Array, sparsity: Table) -> Array:
    """The stored values form a tree with a level per axis, and one more per blocked axis.

    Each level turns the flat positions reached so far into those of their children.
    """

    def require(condition: object) -> None:
        if not condition:
            raise DamagedError(f"the sparse layout of tensor {tensor.name!r} is inconsistent")

    order, blocked = sparsity.integers(_TRAVERSAL_ORDER), sparsity.integers(_BLOCK_MAP)
    levels, rank = sparsity.tables(_LEVELS), len(tensor.shape)
    require(tensor.size and len(levels) == len(order) == rank + len(blocked))
    require(sorted(order) == list(range(len(order))))
    require(len(set(blocked).intersection(range(rank))) == len(blocked))
    check_memory(tensor.size * 8, f"expanding tensor {tensor.name!r}")

    extents = list(tensor.shape)
    strides = [prod(tensor.shape[axis + 1 :]) for axis in range(rank)]
    for block, axis in enumerate(blocked):
        size = levels[order.index(rank + block)].scalar(_DENSE_SIZE, "i")
        require(size > 0 and extents[axis] % size == 0)
        extents.append(size)
        strides.append(strides[axis])
        extents[axis] //= size
        strides[axis] *= size

    positions = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.scalar(_FORMAT, "b") == _DENSE:
            require(level.scalar(_DENSE_SIZE, "i") == extents[axis])
            require(positions.size * extents[axis] <= tensor.size)
            positions = (positions[:, None] + np.arange(extents[axis]) * strides[axis]).reshape(-1)
            continue
        segments, indices = _index_vector(level, _SEGMENTS), _index_vector(level, _INDICES)
        require(segments.size == positions.size + 1)
        counts = np.diff(segments)
        require(segments[0] == 0 and segments[-1] == indices.size and (counts >= 0).all())
        require(((indices >= 0) & (indices < extents[axis])).all())
        positions = positions.repeat(counts) + indices * strides[axis]

    require(positions.size <= values.size)
    dense = np.zeros(tensor.size, tensor.dtype)
    dense[positions] = values[: positions.size]
    return dense


def _index_vector(level: Table, field: int) -> Array:
    dtype, vector = _INDEX_TYPES.get(level.scalar(field, "B")), level.table(field + 1)
    if dtype is None or vector is None:
        return np.zeros(0, np.int64)
    return vector.array(0, dtype).astype(np.int64)
