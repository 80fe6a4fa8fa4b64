"""ONNX's ways to read and write single elements. A negative index counts from the end."""

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import (
    broadcast,
    check_in_range,
    checked_axis,
    require_indices,
    require_rank,
    require_same_type,
)
from tercel.inference.ops.registry import operator

_COMBINE = {"add": np.add, "max": np.maximum, "min": np.minimum, "mul": np.multiply}


def _wrap_shape(node: Node) -> Shape:
    indices, extents = node.inputs
    for tensor in (indices, extents, node.output):
        require_indices(node, tensor)
    return broadcast(node, indices.shape, extents.shape)


@operator("WRAP_INDICES", _wrap_shape, 2, onnx_only=True)
def wrap_indices(_node: Node, indices: Array, extents: Array) -> Array:
    return np.where(indices < 0, indices + extents, indices)


def _checked(node: Node, indices: Array, extents: int | Shape) -> Array:
    wrapped = np.where(indices < 0, indices + np.array(extents, np.int64), indices)
    check_in_range(node, wrapped, extents)
    return wrapped


def _elements_axis(node: Node) -> int:
    """Along any other axis, an index's own position picks the element."""
    table, indices = node.inputs[:2]
    require_same_type(node, table, node.output)
    require_indices(node, indices)
    axis = checked_axis(node, node.options["axis"], len(table.shape))
    pairs = enumerate(zip(indices.shape, table.shape, strict=False))
    fits = len(indices.shape) == len(table.shape) and all(
        a <= b or i == axis for i, (a, b) in pairs
    )
    node.require(fits, f"indices {list(indices.shape)} do not fit {list(table.shape)}")
    return axis


def _elements(node: Node, table: Array, indices: Array) -> tuple[Array, ...]:
    axis = _elements_axis(node)
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = _checked(node, indices, table.shape[axis])
    return tuple(places)


def _gather_elements_shape(node: Node) -> Shape:
    _elements_axis(node)
    return node.inputs[1].shape


@operator("GATHER_ELEMENTS", _gather_elements_shape, 2, onnx_only=True)
def gather_elements(node: Node, table: Array, indices: Array) -> Array:
    return table[_elements(node, table, indices)]


def _scatter_shape(node: Node) -> Shape:
    table, indices, updates = node.inputs
    require_same_type(node, table, updates, node.output)
    reduction = node.options["reduction"]
    node.require(reduction in ("none", *_COMBINE), f"reduction {reduction!r} is unknown")
    if node.op == "SCATTER_ELEMENTS":
        _elements_axis(node)
        addressed = indices.shape
    else:
        require_indices(node, indices)
        require_rank(node, indices, 1)
        depth = indices.shape[-1]
        node.require(0 < depth <= len(table.shape), f"it has {depth} coordinates")
        addressed = indices.shape[:-1] + table.shape[depth:]
    node.require(updates.shape == addressed, "its updates do not fit")
    return table.shape


@operator("SCATTER_ELEMENTS", _scatter_shape, 3, onnx_only=True)
@operator("SCATTER_SLICES", _scatter_shape, 3, onnx_only=True)
def scatter(node: Node, table: Array, indices: Array, updates: Array) -> Array:
    """A copy of the table with updates. SCATTER_SLICES has coordinates along its last axis."""
    if node.op == "SCATTER_ELEMENTS":
        places = _elements(node, table, indices)
    else:
        coordinates = _checked(node, indices, table.shape[: indices.shape[-1]])
        places = tuple(np.moveaxis(coordinates, -1, 0))
    result = table.copy()
    if combine := _COMBINE.get(node.options["reduction"]):
        combine.at(result, places, updates)
    else:
        result[places] = updates
    return result
