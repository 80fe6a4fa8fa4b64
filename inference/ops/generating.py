"""Operators that describe a tensor, or make one from a description."""

import math

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import (
    FLOAT,
    INTEGER,
    broadcast,
    checked_axis,
    integer,
    integers,
    require_indices,
    require_kind,
    require_rank,
    require_same_type,
    require_workspace,
)
from tercel.inference.ops.registry import operator


def _same_shape(node: Node) -> Shape:
    require_same_type(node, node.inputs[0], node.output)
    return node.inputs[0].shape


def _shape_shape(node: Node) -> Shape:
    require_indices(node, node.output)
    return (len(node.inputs[0].shape),) if node.op == "SHAPE" else ()


@operator("SHAPE", _shape_shape)
def shape(_node: Node, values: Array) -> Array:
    return np.array(values.shape, np.int64)


@operator("RANK", _shape_shape)
def rank(_node: Node, values: Array) -> Array:
    return np.array(values.ndim)


def _broadcast_args_shape(node: Node) -> Shape:
    for tensor in (*node.inputs, node.output):
        require_indices(node, tensor)
    return (max(tensor.size for tensor in node.inputs),)


@operator("BROADCAST_ARGS", _broadcast_args_shape, 2)
def broadcast_args(node: Node, *shapes: Array) -> Array:
    return np.array(broadcast(node, *(tuple(s.reshape(-1).tolist()) for s in shapes)), np.int64)


@operator("ZEROS_LIKE", _same_shape)
def zeros_like(node: Node, _values: Array) -> Array:
    return np.full(node.output.shape, node.output.zero_point, node.output.dtype)


@operator("DENSIFY", _same_shape)
def densify(_node: Node, dense: Array) -> Array:
    """The reader has already expanded the constant."""
    return dense


def _fill_shape(node: Node) -> Shape:
    require_same_type(node, node.inputs[1], node.output)
    node.require(node.inputs[1].size == 1, "it needs one value to fill with")
    return tuple(integers(node, 0))


@operator("FILL", _fill_shape, 2)
def fill(node: Node, _shape: Array, value: Array) -> Array:
    return np.full(node.output.shape, value.reshape(()))


def _range_shape(node: Node) -> Shape:
    require_kind(node, [FLOAT, INTEGER], *node.inputs, node.output)
    node.require(all(tensor.size == 1 for tensor in node.inputs), "its inputs are not scalars")
    start, stop, step = (tensor.value.item() for tensor in node.inputs)
    endless = f"steps of {step} do not lead from {start} to {stop}"
    node.require(step and (stop - start) * step >= 0, endless)
    if node.output.dtype.kind != "f":
        return (-((start - stop) // step),)
    with np.errstate(all="ignore"):
        count = float((np.float32(stop) - np.float32(start)) / np.float32(step))
    node.require(math.isfinite(count), endless)
    return (math.ceil(count),)


@operator("RANGE", _range_shape, 3)
def range_(node: Node, start: Array, _stop: Array, step: Array) -> Array:
    """Each value is the last plus the step, so that floats drift as they do in LiteRT."""
    terms = np.full(node.output.shape, step.reshape(()))
    terms[:1] = start.reshape(())
    return terms.cumsum(dtype=terms.dtype)


def _one_hot_shape(node: Node) -> Shape:
    indices, _, on, off = node.inputs
    require_indices(node, indices)
    require_same_type(node, on, off, node.output)
    node.require(on.size == off.size == 1, "its on and off values are not scalars")
    axis = checked_axis(node, node.options["axis"], len(indices.shape) + 1)
    depth = integer(node, 1)
    require_workspace(node, depth)
    return *indices.shape[:axis], depth, *indices.shape[axis:]


@operator("ONE_HOT", _one_hot_shape, 4)
def one_hot(node: Node, indices: Array, _depth: Array, on: Array, off: Array) -> Array:
    axis = node.options["axis"]
    hot = indices[..., None] == np.arange(node.output.shape[axis])
    return np.where(np.moveaxis(hot, -1, axis), on.reshape(()), off.reshape(()))


def _where_shape(node: Node) -> Shape:
    condition = node.inputs[0]
    require_indices(node, node.output)
    return int(np.count_nonzero(condition.value)), len(condition.shape)


@operator("WHERE", _where_shape)
def where(_node: Node, condition: Array) -> Array:
    return np.argwhere(condition)


def _unique_shapes(node: Node) -> list[Shape]:
    source = node.inputs[0]
    require_same_type(node, source, node.output)
    require_indices(node, node.outputs[-1])
    require_rank(node, source, 1, 1)
    return [np.unique(source.value).shape, source.shape]


@operator("UNIQUE", _unique_shapes)
def unique(_node: Node, values: Array) -> list[Array]:
    """The distinct values in order of first appearance, and each value's place among them."""
    _, firsts, places = np.unique(values, return_index=True, return_inverse=True)
    return [values[np.sort(firsts)], firsts.argsort().argsort()[places]]


def _bucketize_shape(node: Node) -> Shape:
    require_kind(node, [FLOAT, INTEGER], node.inputs[0])
    require_indices(node, node.output)
    boundaries = list(node.options["boundaries"])
    node.require(boundaries == sorted(boundaries), "its boundaries are not in order")
    return node.inputs[0].shape


@operator("BUCKETIZE", _bucketize_shape)
def bucketize(node: Node, values: Array) -> Array:
    return np.searchsorted(np.array(node.options["boundaries"], np.float32), values, "right")


def _matrix_diag_shape(node: Node) -> Shape:
    require_rank(node, node.inputs[0], 1)
    diagonals = _same_shape(node)
    return *diagonals, diagonals[-1]


@operator("MATRIX_DIAG", _matrix_diag_shape)
def matrix_diag(node: Node, diagonals: Array) -> Array:
    return _with_diagonals(
        np.full(node.output.shape, node.output.zero_point, diagonals.dtype), diagonals
    )


def _matrix_set_diag_shape(node: Node) -> Shape:
    matrices, diagonals = node.inputs
    require_rank(node, matrices, 2)
    require_same_type(node, matrices, diagonals)
    fits = diagonals.shape == (*matrices.shape[:-2], min(matrices.shape[-2:]))
    node.require(fits, f"{list(diagonals.shape)} is no diagonal of {list(matrices.shape)}")
    return _same_shape(node)


@operator("MATRIX_SET_DIAG", _matrix_set_diag_shape, 2)
def matrix_set_diag(_node: Node, matrices: Array, diagonals: Array) -> Array:
    return _with_diagonals(matrices.copy(), diagonals)


def _with_diagonals(matrices: Array, diagonals: Array) -> Array:
    along = np.arange(diagonals.shape[-1])
    matrices[..., along, along] = diagonals
    return matrices


def _bitcast_shape(node: Node) -> Shape:
    source, output = node.inputs[0], node.output
    node.require("b" not in (source.dtype.kind, output.dtype.kind), "bool has no bit pattern")
    narrow, wide = sorted((source.dtype.itemsize, output.dtype.itemsize))
    if narrow == wide:
        return source.shape
    if source.dtype.itemsize == wide:
        return *source.shape, wide // narrow
    node.require(source.shape[-1:] == (wide // narrow,), f"its rows do not make a {output.dtype}")
    return source.shape[:-1]


@operator("BITCAST", _bitcast_shape)
def bitcast(node: Node, values: Array) -> Array:
    return values.flatten().view(node.output.dtype)
