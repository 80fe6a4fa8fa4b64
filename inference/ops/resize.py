"""Resizing NHWC images. Positions are rounded as in LiteRT: one pixel off is a large error."""

import numpy as np

from tercel.common.types import Array
from tercel.inference.arithmetic import round_half_away
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import (
    FLOAT,
    INTEGER,
    QUANTIZED,
    integers,
    require_kind,
    require_rank,
    require_same_type,
    require_workspace,
)
from tercel.inference.ops.registry import operator

_UNIT = 1024  # LiteRT's positions for int8 and int16 have ten fractional bits


def _resize_shape(node: Node) -> Shape:
    image = node.inputs[0]
    require_same_type(node, image, node.output)
    require_rank(node, image, 4, 4)
    if node.op == "RESIZE_BILINEAR":
        require_kind(node, [FLOAT, QUANTIZED, INTEGER], image)
        node.require(image.dtype.kind == "f" or image.dtype.itemsize <= 2, f"it is {image.dtype}")
    height, width = integers(node, 1, 2)
    sizes = (height, width, *image.shape[1:3])
    node.require(min(sizes) > 0, f"it cannot resize {list(image.shape)} to {width}x{height}")
    require_workspace(node, 4 * (height + width))
    return image.shape[0], height, width, image.shape[3]


def _spans(node: Node, axis: int) -> tuple[int, int]:
    """Lengths in the input and the output that cover the same stretch of the picture."""
    source, target = node.inputs[0].shape[axis], node.output.shape[axis]
    aligned = node.options["align_corners"] and target > 1
    return (source - 1, target - 1) if aligned else (source, target)


def _centres(node: Node, axis: int) -> tuple[Array, np.float32]:
    """Where each output pixel falls in the input, and the half pixel that was added, or 0."""
    source, target = _spans(node, axis)
    half = np.float32(0.5 if node.options["half_pixel_centers"] else 0)
    pixels = np.arange(node.output.shape[axis], dtype=np.float32)
    return (pixels + half) * (np.float32(source) / np.float32(target)), half


def nearest_indices(node: Node, axis: int) -> Array:
    """The input row (`axis` 1) or column (2) that each output row or column copies."""
    centres, _ = _centres(node, axis)
    rounded = round_half_away(centres) if node.options["align_corners"] else np.floor(centres)
    return np.asarray(np.minimum(rounded.astype(np.int64), node.inputs[0].shape[axis] - 1))


def bilinear_taps(node: Node, axis: int) -> tuple[Array, Array, Array]:
    """For each output row (`axis` 1) or column (2), its two inputs and the second's weight."""
    if node.output.dtype.kind == "i":
        source, target = _spans(node, axis)
        step = (source * _UNIT + target // 2) // target
        start = step // 2 - _UNIT // 2 if node.options["half_pixel_centers"] else 0
        positions = (np.arange(node.output.shape[axis]) * step + start) / _UNIT
    else:
        centres, half = _centres(node, axis)
        positions = centres - half
    last = node.inputs[0].shape[axis] - 1
    low = np.clip(np.floor(positions).astype(np.int64), 0, last)
    high = np.clip(np.ceil(positions).astype(np.int64), 0, last)
    return low, high, np.where(low < high, positions - low, 0).astype(np.float32)


@operator("RESIZE_NEAREST_NEIGHBOR", _resize_shape, 2)
def resize_nearest_neighbor(node: Node, image: Array, _size: Array) -> Array:
    return image[:, nearest_indices(node, 1)[:, None], nearest_indices(node, 2)]


@operator("RESIZE_BILINEAR", _resize_shape, 2)
def resize_bilinear(node: Node, image: Array, _size: Array) -> Array:
    (top, bottom, down), (left, right, across) = bilinear_taps(node, 1), bilinear_taps(node, 2)
    real = image.astype(np.float32, copy=False)

    def blend_across(rows: Array) -> Array:
        a, b = real[:, rows[:, None], left], real[:, rows[:, None], right]
        return np.asarray(a + (b - a) * across[:, None])

    upper, lower = blend_across(top), blend_across(bottom)
    blended = upper + (lower - upper) * down[:, None, None]
    return np.asarray(blended if image.dtype.kind == "f" else np.rint(blended))
