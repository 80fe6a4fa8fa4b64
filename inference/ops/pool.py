"""Pools. Padding takes no part in a result, and quantised values keep their scale."""

import numpy as np

from tercel.common.types import Array
from tercel.inference import arithmetic
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import (
    FLOAT,
    QUANTIZED,
    checked_activation,
    is_quantized,
    require_kind,
)
from tercel.inference.ops.registry import operator
from tercel.inference.ops.window import Slide, Window


def pool_window(node: Node) -> Window:
    return Window.of(node, node.options["filter_height"], node.options["filter_width"])


def _pool_shape(node: Node) -> Shape:
    image = node.inputs[0]
    kinds = [FLOAT] if node.op == "L2_POOL_2D" else [FLOAT, QUANTIZED]
    require_kind(node, kinds, image, node.output)
    checked_activation(node)
    window = pool_window(node)
    return image.shape[0], window.rows.count, window.columns.count, image.shape[3]


def _reduce_axis(values: Array, slide: Slide, combine: np.ufunc, initial: float) -> Array:
    """Pool along the first axis, visiting only the taps and windows that touch the input."""
    result = np.full((slide.count, *values.shape[1:]), initial, values.dtype)
    lowest = max(-slide.before, -(slide.count - 1) * slide.stride)
    for offset in range(lowest, min(slide.size - slide.before, slide.extent)):
        first = max(0, -(offset // slide.stride))
        under = values[first * slide.stride + offset :: slide.stride][: slide.count - first]
        windows = result[first : first + len(under)]
        combine(windows, under, out=windows)
    return result


def _reduce(node: Node, image: Array, combine: np.ufunc, initial: float) -> Array:
    window = pool_window(node)
    for axis, slide in ((1, window.rows), (2, window.columns)):
        image = _reduce_axis(image.swapaxes(0, axis), slide, combine, initial).swapaxes(0, axis)
    return image


def _counts(node: Node) -> Array:
    """How many input pixels lie under each window."""
    ones = np.ones((1, *node.inputs[0].shape[1:3], 1), np.int64)
    return np.asarray(np.maximum(_reduce(node, ones, np.add, 0), 1))


def _activate(node: Node, values: Array) -> Array:
    activation = checked_activation(node)
    if is_quantized(node.output):
        return np.clip(values, *arithmetic.stored_bounds(node.output, activation))
    return arithmetic.activate(values, activation)


@operator("MAX_POOL_2D", _pool_shape)
def max_pool_2d(node: Node, image: Array) -> Array:
    lowest = -np.inf if image.dtype.kind == "f" else np.iinfo(image.dtype).min
    return _activate(node, _reduce(node, image, np.maximum, lowest))


@operator("AVERAGE_POOL_2D", _pool_shape)
def average_pool_2d(node: Node, image: Array) -> Array:
    counts = _counts(node)
    if image.dtype.kind == "f":
        return _activate(node, _reduce(node, image, np.add, 0) / counts.astype(np.float32))
    sums = _reduce(node, image.astype(np.int64), np.add, 0)
    return _activate(node, np.sign(sums) * ((np.abs(sums) + counts // 2) // counts))


@operator("L2_POOL_2D", _pool_shape)
def l2_pool_2d(node: Node, image: Array) -> Array:
    return _activate(node, np.sqrt(_reduce(node, image * image, np.add, 0) / _counts(node)))
