"""Convolution over three axes, which video networks use."""

import numpy as np

from tercel.common.types import Array
from tercel.inference import arithmetic
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import (
    FLOAT,
    checked_activation,
    require_kind,
    require_rank,
    require_workspace,
)
from tercel.inference.ops.registry import operator
from tercel.inference.ops.window import Slide


def _slides(node: Node) -> list[Slide]:
    padding, (volume, weights) = node.options["padding"], node.inputs[:2]
    node.require(padding in ("SAME", "VALID"), "its padding is unknown")
    slides = []
    for letter, extent, size in zip("dhw", volume.shape[1:], weights.shape, strict=False):
        slides.append(Slide.of(node, letter, extent, size, padding))
        node.require(slides[-1].count > 0, f"its window does not fit {list(volume.shape)}")
    return slides


def _conv_3d_shape(node: Node) -> Shape:
    volume, weights, *bias = node.inputs
    require_kind(node, [FLOAT], *node.inputs, node.output)
    require_rank(node, volume, 5, 5)
    require_rank(node, weights, 5, 5)
    checked_activation(node)
    depth, channels = weights.shape[3:]
    fits = depth == volume.shape[4] and all(tensor.size == channels for tensor in bias)
    node.require(fits, f"weights {list(weights.shape)} do not fit its input and bias")
    d, h, w = _slides(node)
    require_workspace(node, max(volume.shape[0], 1) * d.span * h.span * w.span * max(depth, 1))
    return volume.shape[0], d.count, h.count, w.count, channels


@operator("CONV_3D", _conv_3d_shape, (2, 3))
def conv_3d(node: Node, volume: Array, weights_dhwio: Array, bias: Array | None = None) -> Array:
    d, h, w = slides = _slides(node)
    padded = np.pad(volume, [(0, 0), *((s.before, s.after) for s in slides), (0, 0)])
    sums = np.zeros(node.output.shape, np.float32)
    for i, j, k in np.ndindex(d.size, h.size, w.size):
        under = padded[:, d.positions(i), h.positions(j), w.positions(k)]
        sums += np.tensordot(under, weights_dhwio[i, j, k], 1)
    offsets = 0 if bias is None else bias.reshape(-1)
    return arithmetic.activate(sums + offsets, checked_activation(node))
