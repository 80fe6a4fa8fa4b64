"""Operators that make a larger tensor: concatenation, stacking, tiling and padding."""

import numpy as np

from tercel.common.types import Array
from tercel.inference import arithmetic
from tercel.inference.graph import Node, Shape, Tensor
from tercel.inference.ops.checks import (
    checked_activation,
    checked_axis,
    integers,
    is_quantized,
    require_same_type,
)
from tercel.inference.ops.registry import operator


def needs_rescaling(source: Tensor, output: Tensor) -> bool:
    """Whether stored values cannot simply be copied from `source` into `output`."""
    if not (is_quantized(source) and is_quantized(output)):
        return False
    return (source.scale, source.zero_point) != (output.scale, output.zero_point)


def _rescaled(node: Node, parts: tuple[Array, ...]) -> list[Array]:
    output = node.output
    return [
        arithmetic.requantize(part.astype(np.int32) - t.zero_point, t.scale / output.scale, output)
        if needs_rescaling(t, output)
        else part
        for t, part in zip(node.inputs, parts, strict=True)
    ]


def _concatenation_shape(node: Node) -> Shape:
    require_same_type(node, *node.inputs, node.output)
    node.require(checked_activation(node) == "NONE", "it cannot have an activation")
    first = node.inputs[0].shape
    if not first:  # scalars join into a vector
        node.require(not any(tensor.shape for tensor in node.inputs), "its inputs' shapes differ")
        return (len(node.inputs),)
    axis = checked_axis(node, node.options["axis"], len(first))
    before, after = first[:axis], first[axis + 1 :]
    for shape in (tensor.shape for tensor in node.inputs):
        if (len(shape), shape[:axis], shape[axis + 1 :]) != (len(first), before, after):
            raise node.error(f"shapes {list(first)} and {list(shape)} do not join on axis {axis}")
    return *before, sum(tensor.shape[axis] for tensor in node.inputs), *after


@operator("CONCATENATION", _concatenation_shape, (1, None))
def concatenation(node: Node, *parts: Array) -> Array:
    return np.concatenate(_rescaled(node, parts), node.options["axis"] if parts[0].ndim else None)


def _pack_shape(node: Node) -> Shape:
    require_same_type(node, *node.inputs, node.output)
    first = node.inputs[0].shape
    node.require(all(tensor.shape == first for tensor in node.inputs), "its inputs' shapes differ")
    axis = checked_axis(node, node.options["axis"], len(first) + 1)
    return *first[:axis], len(node.inputs), *first[axis:]


@operator("PACK", _pack_shape, (1, None))
def pack(node: Node, *parts: Array) -> Array:
    return np.stack(_rescaled(node, parts), node.options["axis"])


def _tile_shape(node: Node) -> Shape:
    source = node.inputs[0]
    require_same_type(node, source, node.output)
    counts = integers(node, 1, len(source.shape))
    node.require(min(counts, default=0) >= 0, f"it repeats its input {counts} times")
    return tuple(extent * count for extent, count in zip(source.shape, counts, strict=True))


@operator("TILE", _tile_shape, 2)
def tile(node: Node, values: Array, counts: Array) -> Array:
    if not node.output.size:
        return np.empty(node.output.shape, values.dtype)
    return np.tile(values, counts.reshape(-1).tolist())


def paddings(node: Node) -> list[tuple[int, int]]:
    """What PAD, PADV2 or MIRROR_PAD adds before and after each axis."""
    flat = integers(node, 1, 2 * len(node.inputs[0].shape))
    node.require(min(flat, default=0) >= 0, f"its padding, {flat}, is negative")
    return list(zip(flat[::2], flat[1::2], strict=True))


def pad_value(node: Node) -> Array:
    """The stored value that PAD or PADV2 fills with. May raise `ValueNeededError`."""
    if len(node.inputs) > 2:
        return node.inputs[2].value.reshape(())
    return np.array(node.output.zero_point, node.output.dtype)


def _pad_shape(node: Node) -> Shape:
    source, _, *filler = node.inputs
    require_same_type(node, source, *filler, node.output)
    node.require(all(tensor.size == 1 for tensor in filler), "it needs one value to pad with")
    return tuple(n + sum(margins) for n, margins in zip(source.shape, paddings(node), strict=True))


@operator("PAD", _pad_shape, (2, 3))
@operator("PADV2", _pad_shape, (2, 3))
def pad(node: Node, values: Array, _paddings: Array, filler: Array | None = None) -> Array:
    value = pad_value(node) if filler is None else filler.reshape(())
    padded = np.full(node.output.shape, value, values.dtype)
    margins = zip(paddings(node), values.shape, strict=True)
    padded[tuple(slice(before, before + extent) for (before, _), extent in margins)] = values
    return padded


def _mirror_pad_shape(node: Node) -> Shape:
    mode = node.options["mode"]
    node.require(mode in ("REFLECT", "SYMMETRIC"), f"mode {mode} is unknown")
    shape = _pad_shape(node)
    for extent, margins in zip(node.inputs[0].shape, paddings(node), strict=True):
        mirrored = max(extent - (mode == "REFLECT"), 0)
        node.require(max(margins) <= mirrored, "its padding is wider than its input")
    return shape


@operator("MIRROR_PAD", _mirror_pad_shape, 2)
def mirror_pad(node: Node, values: Array, _paddings: Array) -> Array:
    if not values.ndim:
        return values
    return np.asarray(np.pad(values, paddings(node), node.options["mode"].lower()))
