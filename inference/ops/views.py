"""Operators whose outputs are views of one input. Their twins copy nothing."""

from itertools import accumulate
from math import prod
from types import EllipsisType

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Node, Shape
from tercel.inference.limits import MAX_RANK
from tercel.inference.ops.checks import (
    broadcast,
    checked_axis,
    integer,
    integers,
    require_same_type,
)
from tercel.inference.ops.registry import operator

Index = tuple[int | slice | EllipsisType | None, ...]


def viewed_input(node: Node) -> int:
    """The position of the input that the outputs are views of."""
    return 1 if node.op == "SPLIT" else 0


def _source_shape(node: Node) -> Shape:
    source = node.inputs[viewed_input(node)]
    require_same_type(node, source, *node.outputs)
    return source.shape


def _reshape_shape(node: Node) -> Shape:
    source = _source_shape(node)
    if len(node.inputs) > 1 and len(node.inputs[1].shape) == 1:
        target = integers(node, 1)
    else:
        target = list(node.options.get("new_shape", ()))
        target = [] if target == [0] else target  # how old converters write a scalar
    node.require(len(target) <= MAX_RANK, f"its new shape has {len(target)} axes")
    misfit = f"shape {list(source)} cannot become {target}"
    if target.count(-1) == 1:
        # Empty axes are left out of both sides, so that they do not hide the missing extent.
        size = prod(extent for extent in source if extent or 0 not in target)
        target[target.index(-1)] = size // prod(extent for extent in target if extent > 0)
    node.require(min(target, default=0) >= 0 and prod(target) == prod(source), misfit)
    return tuple(target)


def _squeeze_shape(node: Node) -> Shape:
    source = _source_shape(node)
    axes = {checked_axis(node, axis, len(source)) for axis in node.options["squeeze_dims"]}
    node.require(all(source[axis] == 1 for axis in axes), f"it cannot squeeze {list(source)}")
    return tuple(n for axis, n in enumerate(source) if (axis not in axes if axes else n != 1))


def _expand_dims_shape(node: Node) -> Shape:
    source = _source_shape(node)
    axis = checked_axis(node, integer(node, 1), len(source) + 1)
    return *source[:axis], 1, *source[axis:]


@operator("RESHAPE", _reshape_shape, (1, 2))
@operator("SQUEEZE", _squeeze_shape)
@operator("EXPAND_DIMS", _expand_dims_shape, 2)
def reshape(node: Node, values: Array, *_parameters: Array) -> Array:
    return values.reshape(node.output.shape)


def permutation(node: Node) -> list[int]:
    rank = len(node.inputs[0].shape)
    axes = [checked_axis(node, axis, rank) for axis in integers(node, 1, rank)]
    node.require(len(set(axes)) == rank, f"{axes} is not an order of its axes")
    return axes


def _transpose_shape(node: Node) -> Shape:
    source = _source_shape(node)
    return tuple(source[axis] for axis in permutation(node))


@operator("TRANSPOSE", _transpose_shape, 2)
def transpose(node: Node, values: Array, _permutation: Array) -> Array:
    return values.transpose(permutation(node))


def _broadcast_to_shape(node: Node) -> Shape:
    source, target = _source_shape(node), tuple(integers(node, 1))
    fits = broadcast(node, source, target) == target
    node.require(fits, f"shape {list(source)} cannot become {list(target)}")
    return target


@operator("BROADCAST_TO", _broadcast_to_shape, 2)
def broadcast_to(node: Node, values: Array, _shape: Array) -> Array:
    return np.broadcast_to(values, node.output.shape)


def _slice_index(node: Node, shape: Shape) -> Index:
    starts, sizes = integers(node, 1, len(shape)), integers(node, 2, len(shape))
    index = []
    for start, size, extent in zip(starts, sizes, shape, strict=True):
        stop = extent if size == -1 else start + size
        if not 0 <= start <= stop <= extent:
            raise node.error(f"sizes {sizes} from {starts} do not fit in {list(shape)}")
        index.append(slice(start, stop))
    return *index, ...


def _strided_slice_index(node: Node, shape: Shape) -> Index:
    starts = integers(node, 1)
    stops, steps = integers(node, 2, len(starts)), integers(node, 3, len(starts))
    node.require(len(starts) <= 2 * MAX_RANK, f"it has {len(starts)} ranges")

    def marked(mask: str, position: int) -> bool:
        return bool(node.options[f"{mask}_mask"] >> position & 1)

    index: list[int | slice | EllipsisType | None] = []
    for i, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if marked("ellipsis", i):
            index.append(...)
        elif marked("new_axis", i):
            index.append(None)
        elif marked("shrink_axis", i):
            index.append(0 if marked("begin", i) else start)
        else:
            node.require(step, "a stride is 0")
            end = start + stop if node.options.get("offset") else stop
            first, last = None if marked("begin", i) else start, None if marked("end", i) else end
            index.append(slice(first, last, step))
    return tuple(index) if ... in index else (*index, ...)


def _reverse_index(node: Node, shape: Shape) -> Index:
    axes = {checked_axis(node, axis, len(shape)) for axis in integers(node, 1)}
    return *(slice(None, None, -1 if axis in axes else 1) for axis in range(len(shape))), ...


_INDEXERS = {
    "REVERSE_V2": _reverse_index,
    "SLICE": _slice_index,
    "STRIDED_SLICE": _strided_slice_index,
}


def _indexed_shape(node: Node) -> Shape:
    source = _source_shape(node)
    try:
        return np.broadcast_to(False, source)[_INDEXERS[node.op](node, source)].shape
    except IndexError:
        raise node.error(f"its ranges do not fit shape {list(source)}") from None


@operator("REVERSE_V2", _indexed_shape, 2)
@operator("SLICE", _indexed_shape, 3)
@operator("STRIDED_SLICE", _indexed_shape, 4)
def indexed(node: Node, values: Array, *_parameters: Array) -> Array:
    return values[_INDEXERS[node.op](node, node.inputs[0].shape)]


def split_sizes(node: Node) -> tuple[int, list[int]]:
    """The axis that SPLIT, SPLIT_V or UNPACK cuts, and the extent of each part along it."""
    source, parts = _source_shape(node), len(node.outputs)
    if node.op == "UNPACK":
        axis = checked_axis(node, node.options["axis"], len(source))
        sizes = [1] * parts
    elif node.op == "SPLIT":
        axis = checked_axis(node, integer(node, 0), len(source))
        sizes = [source[axis] // parts] * parts
    else:
        axis = checked_axis(node, integer(node, 2), len(source))
        sizes = integers(node, 1, parts)
        if sizes.count(-1) == 1:
            sizes[sizes.index(-1)] = source[axis] - sum(sizes) - 1
    if min(sizes) < 0 or sum(sizes) != source[axis]:
        raise node.error(f"axis {axis} of {list(source)} does not divide into its {parts} outputs")
    return axis, sizes


def _split_shapes(node: Node) -> list[Shape]:
    source = _source_shape(node)
    axis, sizes = split_sizes(node)
    if node.op == "UNPACK":
        return [source[:axis] + source[axis + 1 :]] * len(sizes)
    return [(*source[:axis], size, *source[axis + 1 :]) for size in sizes]


@operator("SPLIT", _split_shapes, 2)
@operator("SPLIT_V", _split_shapes, 3)
@operator("UNPACK", _split_shapes)
def split(node: Node, *arrays: Array) -> list[Array]:
    values = arrays[viewed_input(node)]
    axis, sizes = split_sizes(node)
    parts = np.split(values, list(accumulate(sizes[:-1])), axis)
    return [part.squeeze(axis) for part in parts] if node.op == "UNPACK" else parts
