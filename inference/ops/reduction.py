"""Operators that reduce, accumulate or rank along axes."""

from collections.abc import Callable, Collection
from math import prod

import numpy as np

from tercel.common.types import Array
from tercel.inference import arithmetic
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import (
    BOOL,
    FLOAT,
    INTEGER,
    NUMBERS,
    checked_axis,
    integer,
    integers,
    is_quantized,
    require_indices,
    require_kind,
    require_rank,
)
from tercel.inference.ops.registry import ShapeRule, operator


def reduced_axes(node: Node) -> tuple[int, ...]:
    """The axes that a reduction, ARG_MAX or ARG_MIN removes, ascending and without repeats."""
    rank = len(node.inputs[0].shape)
    axes = integers(node, 1)
    return tuple(sorted({checked_axis(node, axis, rank) for axis in axes})) if rank else ()


def _reduced_shape(node: Node) -> Shape:
    axes, shape = reduced_axes(node), node.inputs[0].shape
    if node.options.get("keep_dims"):
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def _reducing(kinds: Collection[str]) -> ShapeRule:
    def shape_rule(node: Node) -> Shape:
        require_kind(node, kinds, node.inputs[0], node.output)
        return _reduced_shape(node)

    return shape_rule


@operator("MEAN", _reducing(NUMBERS), 2)
@operator("SUM", _reducing(NUMBERS), 2)
def total(node: Node, values: Array, _axes: Array) -> Array:
    source, output, axes = node.inputs[0], node.output, reduced_axes(node)
    count = prod(values.shape[axis] for axis in axes)
    divisor = max(count, 1) if node.op == "MEAN" else 1
    if values.dtype.kind == "f":
        return np.asarray(values.sum(axes, np.float64) / divisor)
    sums = np.asarray(values.sum(axes, np.int64))
    if not is_quantized(source):
        return np.asarray(np.sign(sums) * (np.abs(sums) // divisor))
    centred = np.asarray(sums - count * source.zero_point)
    return arithmetic.requantize(centred, source.scale / (output.scale * divisor), output)


@operator("REDUCE_PROD", _reducing(NUMBERS), 2)
def reduce_prod(node: Node, values: Array, _axes: Array) -> Array:
    source, output = node.inputs[0], node.output
    if not is_quantized(source):
        return np.asarray(values.prod(reduced_axes(node), values.dtype))
    real = arithmetic.dequantize_exactly(values, source)
    return arithmetic.store(real.prod(reduced_axes(node)) / output.scale, output)


@operator("REDUCE_MAX", _reducing((*NUMBERS, BOOL)), 2)
@operator("REDUCE_ANY", _reducing([BOOL]), 2)
def reduce_max(node: Node, values: Array, _axes: Array) -> Array:
    return np.asarray(values.max(reduced_axes(node), initial=_extremes(values)[0]))


@operator("REDUCE_MIN", _reducing((*NUMBERS, BOOL)), 2)
@operator("REDUCE_ALL", _reducing([BOOL]), 2)
def reduce_min(node: Node, values: Array, _axes: Array) -> Array:
    return np.asarray(values.min(reduced_axes(node), initial=_extremes(values)[1]))


def _extremes(values: Array) -> tuple[float, float]:
    if values.dtype.kind in "iu":
        limits = np.iinfo(values.dtype)
        return limits.min, limits.max
    return (False, True) if values.dtype.kind == "b" else (-np.inf, np.inf)


def _arg_shape(node: Node) -> Shape:
    source = node.inputs[0]
    require_kind(node, (*NUMBERS, BOOL), source)
    node.require(node.output.dtype in (np.int32, np.int64), f"its output is {node.output.dtype}")
    axis = checked_axis(node, integer(node, 1), len(source.shape))
    node.require(source.shape[axis], f"axis {axis} is empty")
    return _reduced_shape(node)


@operator("ARG_MAX", _arg_shape, 2)
@operator("ARG_MIN", _arg_shape, 2)
def arg_extreme(node: Node, values: Array, _axis: Array) -> Array:
    find: Callable[..., Array] = np.argmax if node.op == "ARG_MAX" else np.argmin
    return find(values, *reduced_axes(node))


def _cumsum_shape(node: Node) -> Shape:
    source = node.inputs[0]
    require_kind(node, [FLOAT, INTEGER], source, node.output)
    checked_axis(node, integer(node, 1), len(source.shape))
    return source.shape


@operator("CUMSUM", _cumsum_shape, 2)
def cumsum(node: Node, values: Array, _axis: Array) -> Array:
    axis, direction = integer(node, 1), -1 if node.options["reverse"] else 1
    sums = values.swapaxes(0, axis)[::direction].cumsum(0, values.dtype)
    if node.options["exclusive"]:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return sums[::direction].swapaxes(0, axis)


def _top_k_shapes(node: Node) -> list[Shape]:
    source = node.inputs[0]
    require_kind(node, NUMBERS, source, node.output)
    require_indices(node, node.outputs[-1])
    require_rank(node, source, 1)
    k = integer(node, 1)
    node.require(0 <= k <= source.shape[-1], f"it wants the top {k} of {source.shape[-1]} values")
    return [(*source.shape[:-1], k)] * 2


@operator("TOPK_V2", _top_k_shapes, 2)
def topk_v2(node: Node, values: Array, _k: Array) -> list[Array]:
    """Largest first; of equal values, the lower index first."""
    k = node.output.shape[-1]
    keys = -values if values.dtype.kind == "f" else ~values
    if k and keys.size == keys.shape[-1] > 4 * k:  # one long row: sort only what can be in the top
        row = keys.reshape(-1)
        contenders = np.flatnonzero(~(row > np.partition(row, k - 1)[k - 1]))
        order = contenders[row[contenders].argsort(kind="stable")[:k]].reshape(node.output.shape)
    else:
        order = keys.argsort(kind="stable")[..., :k]
    return [np.take_along_axis(values, order, -1), order]
