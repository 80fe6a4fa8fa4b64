"""Convolutions: ordinary and grouped, depthwise, and transposed."""

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Node, Shape, Tensor
from tercel.inference.limits import check_memory
from tercel.inference.ops.product import check_product, run_product
from tercel.inference.ops.registry import operator
from tercel.inference.ops.window import Slide, Window


def window_of(node: Node) -> Window:
    weights = node.inputs[1]
    node.require(len(weights.shape) == 4, f"its weights have shape {list(weights.shape)}")
    return Window.of(node, *weights.shape[1:3])


def _misfit(image: Tensor, weights: Tensor) -> str:
    return f"weights of shape {list(weights.shape)} do not fit input {list(image.shape)}"


def _conv_shape(node: Node) -> Shape:
    image, weights = node.inputs[:2]
    window = window_of(node)
    check_product(node, channel_axis=0)
    groups, remainder = divmod(image.shape[3], weights.shape[3])
    node.require(
        groups and not remainder and weights.shape[0] % groups == 0, _misfit(image, weights)
    )
    return image.shape[0], window.rows.count, window.columns.count, weights.shape[0]


@operator("CONV_2D", _conv_shape, (2, 3))
def conv_2d(node: Node, image: Array, weights_ohwi: Array, bias: Array | None = None) -> Array:
    depth = weights_ohwi.shape[3]
    groups = image.shape[3] // depth

    def multiply(x: Array, w: Array) -> Array:
        by_group = w.reshape(groups, -1, *w.shape[1:]).transpose(2, 3, 0, 4, 1).copy()
        sums = sum(
            tap.reshape(-1, groups, depth).swapaxes(0, 1) @ by_group[row, column]
            for row, column, tap in window_of(node).taps(x)
        )
        return np.swapaxes(sums, 0, 1).reshape(node.output.shape)

    return run_product(node, multiply, image, weights_ohwi, bias)


def _depthwise_shape(node: Node) -> Shape:
    image, weights = node.inputs[:2]
    window = window_of(node)
    check_product(node, channel_axis=3)
    fits = weights.shape[0] == 1 and image.shape[3] and weights.shape[3] % image.shape[3] == 0
    node.require(fits, _misfit(image, weights))
    return image.shape[0], window.rows.count, window.columns.count, weights.shape[3]


@operator("DEPTHWISE_CONV_2D", _depthwise_shape, (2, 3))
def depthwise_conv_2d(
    node: Node, image: Array, weights_1hwo: Array, bias: Array | None = None
) -> Array:
    def multiply(x: Array, w: Array) -> Array:
        repeated = np.repeat(x, w.shape[3] // x.shape[3], axis=3)
        taps = window_of(node).taps(repeated)
        return np.asarray(sum(tap * w[0, row, column] for row, column, tap in taps))

    return run_product(node, multiply, image, weights_1hwo, bias)


def transposed_window(node: Node) -> Window:
    """The window of the convolution that a TRANSPOSE_CONV runs backwards."""
    target, weights, image = node.inputs[:3]
    slides = []
    for axis, letter in ((1, "h"), (2, "w")):
        stride = node.options[f"stride_{letter}"]
        node.require(stride > 0, "a stride is under 1")
        extent, size = int(target.value[axis]), weights.shape[axis]
        slide = Slide.padded(extent, size, stride, 1, node.options["padding"])
        slides.append(Slide(extent, size, stride, 1, slide.before, image.shape[axis]))
    return Window(*slides)


def _transpose_conv_shape(node: Node) -> Shape:
    target, weights, image = node.inputs[:3]
    node.require(target.shape == (4,) and target.dtype.kind == "i", "its output shape is malformed")
    fits = len(image.shape) == len(weights.shape) == 4 and image.shape[3] == weights.shape[3]
    node.require(fits and min(image.shape[1:]) > 0, _misfit(image, weights))
    node.require(node.options["padding"] in ("SAME", "VALID"), "its padding is unknown")
    check_product(node, channel_axis=0)
    batch, height, width, channels = (int(extent) for extent in target.value)
    node.require(
        (batch, channels) == (image.shape[0], weights.shape[0]) and min(height, width) > 0,
        f"its output shape, {target.value.tolist()}, does not fit its input and weights",
    )
    rows, columns = _canvas(transposed_window(node))
    check_memory(max(batch, 1) * rows * columns * channels * 4, f"the output of op {node.index}")
    return batch, height, width, channels


def _canvas(window: Window) -> list[int]:
    return [max(slide.span, slide.before + slide.extent) for slide in (window.rows, window.columns)]


@operator("TRANSPOSE_CONV", _transpose_conv_shape, (3, 4))
def transpose_conv(
    node: Node, _target: Array, weights_ohwi: Array, image: Array, bias: Array | None = None
) -> Array:
    window = transposed_window(node)
    rows, columns = window.rows, window.columns

    def multiply(x: Array, w: Array) -> Array:
        sums = np.zeros((len(x), *_canvas(window), len(w)), x.dtype)
        for row, column in np.ndindex(rows.size, columns.size):
            sums[:, rows.positions(row), columns.positions(column)] += x @ w[:, row, column].T
        return sums[:, rows.before :, columns.before :][:, : rows.extent, : columns.extent]

    return run_product(node, multiply, image, weights_ohwi, bias)
