"""Operators that read or write at positions given as data, which they check at run time."""

from math import prod

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import (
    FLOAT,
    INTEGER,
    check_in_range,
    checked_axis,
    integer,
    integers,
    require_indices,
    require_kind,
    require_rank,
    require_same_type,
)
from tercel.inference.ops.registry import operator


def gather_axes(node: Node) -> tuple[int, int]:
    """How many leading axes GATHER's two inputs share, and the axis that it picks along."""
    table, indices = node.inputs
    axis = checked_axis(node, node.options["axis"], len(table.shape))
    shared = node.options["batch_dims"]
    shared += len(indices.shape) if shared < 0 else 0
    fits = 0 <= shared <= min(axis, len(indices.shape))
    node.require(fits and table.shape[:shared] == indices.shape[:shared], "its batch axes differ")
    return shared, axis


def _gather_shape(node: Node) -> Shape:
    table, indices = node.inputs
    require_same_type(node, table, node.output)
    require_indices(node, indices)
    shared, axis = gather_axes(node)
    return table.shape[:axis] + indices.shape[shared:] + table.shape[axis + 1 :]


@operator("GATHER", _gather_shape, 2)
def gather(node: Node, table: Array, indices: Array) -> Array:
    shared, axis = gather_axes(node)
    shape = table.shape
    check_in_range(node, indices, shape[axis])
    if not shared:
        return np.asarray(table.take(indices, axis))
    batch, count = prod(shape[:shared]), prod(indices.shape[shared:])
    grouped = table.reshape(batch, prod(shape[shared:axis]), shape[axis], prod(shape[axis + 1 :]))
    return np.take_along_axis(grouped, indices.reshape(batch, 1, count, 1), 2)


def _embedding_shape(node: Node) -> Shape:
    ids, table = node.inputs
    require_indices(node, ids)
    require_rank(node, table, 2)
    if table.quantization and node.output.dtype == np.float32:
        by_row = table.quantization.scales.size == 1 or table.quantization.axis == 0
        node.require(by_row, "its table has scales along the wrong axis")
    else:
        require_same_type(node, table, node.output)
    return ids.shape + table.shape[1:]


@operator("EMBEDDING_LOOKUP", _embedding_shape, 2)
def embedding_lookup(node: Node, ids: Array, table: Array) -> Array:
    check_in_range(node, ids, len(table))
    quantization = node.inputs[1].quantization
    if quantization is None or table.dtype == node.output.dtype:
        return table[ids]
    rows = ids.reshape(ids.shape + (1,) * (table.ndim - 1)) if quantization.scales.size > 1 else 0
    centred = (table[ids] - quantization.zero_points[rows]).astype(np.float32)
    return np.asarray(centred * quantization.scales[rows])


def _addressed_shape(node: Node, position: int, whole: Shape) -> Shape:
    """The shape of what an input of coordinates, along its last axis, addresses in `whole`."""
    coordinates = node.inputs[position]
    require_indices(node, coordinates)
    require_rank(node, coordinates, 1)
    depth = coordinates.shape[-1]
    node.require(0 < depth <= len(whole), f"{depth} coordinates cannot address {list(whole)}")
    return coordinates.shape[:-1] + whole[depth:]


def _address(node: Node, coordinates: Array, whole: Shape) -> tuple[Array, ...]:
    check_in_range(node, coordinates, whole[: coordinates.shape[-1]])
    return tuple(np.moveaxis(coordinates, -1, 0))


def _gather_nd_shape(node: Node) -> Shape:
    require_same_type(node, node.inputs[0], node.output)
    return _addressed_shape(node, 1, node.inputs[0].shape)


@operator("GATHER_ND", _gather_nd_shape, 2)
def gather_nd(node: Node, table: Array, coordinates: Array) -> Array:
    return table[_address(node, coordinates, table.shape)]


def _scatter_nd_shape(node: Node) -> Shape:
    updates = node.inputs[1]
    require_same_type(node, updates, node.output)
    shape = tuple(integers(node, 2))
    node.require(_addressed_shape(node, 0, shape) == updates.shape, "its updates do not fit")
    return shape


@operator("SCATTER_ND", _scatter_nd_shape, 3)
def scatter_nd(node: Node, coordinates: Array, updates: Array, _shape: Array) -> Array:
    sums = np.zeros(node.output.shape, updates.dtype)
    np.add.at(sums, _address(node, coordinates, sums.shape), updates)
    return sums


def _sparse_to_dense_shape(node: Node) -> Shape:
    coordinates, _, values, default = node.inputs
    require_indices(node, coordinates)
    require_rank(node, coordinates, 0, 2)
    require_same_type(node, values, default, node.output)
    count, depth = (*coordinates.shape, 1, 1)[:2]
    fits = depth and default.size == 1 and values.shape in ((), (count,))
    node.require(fits, "its values do not fit its coordinates")
    return tuple(integers(node, 1, depth))


@operator("SPARSE_TO_DENSE", _sparse_to_dense_shape, 4)
def sparse_to_dense(
    node: Node, coordinates: Array, _shape: Array, values: Array, default: Array
) -> Array:
    dense = np.full(node.output.shape, default.reshape(()))
    dense[_address(node, coordinates.reshape(-1, dense.ndim), dense.shape)] = values
    return dense


def _update_slice_shape(node: Node) -> Shape:
    whole, update, starts = node.inputs
    require_same_type(node, whole, update, node.output)
    require_indices(node, starts)
    fits = starts.size == len(whole.shape) == len(update.shape)
    fits = fits and all(a <= b for a, b in zip(update.shape, whole.shape, strict=True))
    node.require(fits, f"{list(update.shape)} does not fit in {list(whole.shape)}")
    return whole.shape


@operator("DYNAMIC_UPDATE_SLICE", _update_slice_shape, 3)
def dynamic_update_slice(_node: Node, whole: Array, update: Array, starts: Array) -> Array:
    """An update that would overhang is moved back inside."""
    corner = np.clip(starts.reshape(-1), 0, np.subtract(whole.shape, update.shape)).tolist()
    result = whole.copy()
    result[tuple(slice(i, i + n) for i, n in zip(corner, update.shape, strict=True))] = update
    return result


def _reverse_sequence_shape(node: Node) -> Shape:
    source, lengths = node.inputs
    require_same_type(node, source, node.output)
    require_indices(node, lengths)
    batch, along = (
        checked_axis(node, node.options[key], len(source.shape)) for key in ("batch_dim", "seq_dim")
    )
    node.require(batch != along and lengths.shape == (source.shape[batch],), "its axes do not fit")
    return source.shape


@operator("REVERSE_SEQUENCE", _reverse_sequence_shape, 2)
def reverse_sequence(node: Node, values: Array, lengths: Array) -> Array:
    axes = node.options["batch_dim"], node.options["seq_dim"]
    sequences = np.moveaxis(values, axes, (0, 1))
    check_in_range(node, lengths, sequences.shape[1] + 1)
    steps, ends = np.arange(sequences.shape[1]), lengths[:, None]
    order = np.where(steps < ends, ends - 1 - steps, steps)
    return np.moveaxis(sequences[np.arange(len(ends))[:, None], order], (0, 1), axes)


def _segments_shape(node: Node) -> Shape:
    values, ids = node.inputs[:2]
    require_kind(node, [FLOAT, INTEGER], values, node.output)
    require_indices(node, ids)
    node.require(values.shape[: len(ids.shape)] == ids.shape, "its segment ids do not fit")
    count = integer(node, 2) if len(node.inputs) > 2 else int(ids.value.max(initial=-1)) + 1
    return count, *values.shape[len(ids.shape) :]


@operator("SEGMENT_SUM", _segments_shape, 2)
@operator("UNSORTED_SEGMENT_MAX", _segments_shape, 3)
@operator("UNSORTED_SEGMENT_MIN", _segments_shape, 3)
@operator("UNSORTED_SEGMENT_PROD", _segments_shape, 3)
@operator("UNSORTED_SEGMENT_SUM", _segments_shape, 3)
def reduce_segments(node: Node, values: Array, ids: Array, _count: Array | None = None) -> Array:
    """Values with a negative id are dropped."""
    limits = np.finfo(values.dtype) if values.dtype.kind == "f" else np.iinfo(values.dtype)
    reducers: dict[str, tuple[np.ufunc, object]] = {
        "MAX": (np.maximum, limits.min),
        "MIN": (np.minimum, limits.max),
        "PROD": (np.multiply, 1),
        "SUM": (np.add, 0),
    }
    combine, initial = reducers[node.op.rpartition("_")[2]]
    result = np.full(node.output.shape, initial, values.dtype)
    kept = ids >= 0
    check_in_range(node, ids[kept], len(result))
    combine.at(result, ids[kept], values[kept])
    return result
