"""Operators that move blocks of pixels into the channels or the batch, and back."""

from math import prod

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import integers, require_rank, require_same_type
from tercel.inference.ops.registry import operator


def _image_and_block(node: Node) -> tuple[Shape, int]:
    image, block = node.inputs[0], node.options["block_size"]
    require_same_type(node, image, node.output)
    require_rank(node, image, 4, 4)
    node.require(block > 0 and image.size, f"blocks of {block} do not fit {list(image.shape)}")
    return image.shape, block


def _space_to_depth_shape(node: Node) -> Shape:
    (batch, height, width, channels), block = _image_and_block(node)
    node.require(height % block == width % block == 0, f"{block} does not divide {width}x{height}")
    return batch, height // block, width // block, channels * block * block


@operator("SPACE_TO_DEPTH", _space_to_depth_shape)
def space_to_depth(node: Node, image: Array) -> Array:
    batch, height, width, _ = node.output.shape
    block = node.options["block_size"]
    return image.reshape(batch, height, block, width, block, -1).swapaxes(2, 3)


def _depth_to_space_shape(node: Node) -> Shape:
    (batch, height, width, channels), block = _image_and_block(node)
    node.require(channels % block**2 == 0, f"{block**2} does not divide {channels} channels")
    return batch, height * block, width * block, channels // block**2


@operator("DEPTH_TO_SPACE", _depth_to_space_shape)
def depth_to_space(node: Node, image: Array) -> Array:
    block = node.options["block_size"]
    return image.reshape(*image.shape[:3], block, block, -1).swapaxes(2, 3)


def _blocks_and_margins(node: Node) -> tuple[list[int], list[tuple[int, int]]]:
    """For each spatial axis, the block's extent and what is padded or cropped at both ends."""
    source = node.inputs[0]
    require_same_type(node, source, node.output)
    require_rank(node, source, 3, 4)
    blocks = integers(node, 1, len(source.shape) - 2)
    flat = integers(node, 2, 2 * len(blocks))
    node.require(min(blocks) > 0 and source.size, f"blocks of {blocks} do not fit its input")
    node.require(min(flat) >= 0, f"its margins, {flat}, are negative")
    return blocks, list(zip(flat[::2], flat[1::2], strict=True))


def _space_to_batch_shape(node: Node) -> Shape:
    blocks, margins = _blocks_and_margins(node)
    batch, *extents, channels = node.inputs[0].shape
    counts = []
    for extent, block, margin in zip(extents, blocks, margins, strict=True):
        count, remainder = divmod(extent + sum(margin), block)
        node.require(not remainder, f"blocks of {blocks} do not divide its padded input")
        counts.append(count)
    return batch * prod(blocks), *counts, channels


@operator("SPACE_TO_BATCH_ND", _space_to_batch_shape, 3)
def space_to_batch_nd(node: Node, image: Array, *_parameters: Array) -> Array:
    blocks, margins = _blocks_and_margins(node)
    padded = np.pad(image, [(0, 0), *margins, (0, 0)], constant_values=node.output.zero_point)
    pairs = (n for pair in zip(node.output.shape[1:-1], blocks, strict=True) for n in pair)
    # From [batch, (count, block)..., channels] to [blocks..., batch, counts..., channels].
    order = (2, 4, 0, 1, 3, 5) if len(blocks) == 2 else (2, 0, 1, 3)
    return padded.reshape(len(image), *pairs, -1).transpose(order)


def _batch_to_space_shape(node: Node) -> Shape:
    blocks, margins = _blocks_and_margins(node)
    batch, *extents, channels = node.inputs[0].shape
    node.require(batch % prod(blocks) == 0, f"blocks of {blocks} do not divide a batch of {batch}")
    cropped = (n * b - sum(margin) for n, b, margin in zip(extents, blocks, margins, strict=True))
    return batch // prod(blocks), *cropped, channels


@operator("BATCH_TO_SPACE_ND", _batch_to_space_shape, 3)
def batch_to_space_nd(node: Node, image: Array, *_parameters: Array) -> Array:
    blocks, margins = _blocks_and_margins(node)
    batch, *extents, channels = node.output.shape
    # From [blocks..., batch, extents..., channels] to each extent followed by its block.
    order = (2, 3, 0, 4, 1, 5) if len(blocks) == 2 else (1, 2, 0, 3)
    woven = image.reshape(*blocks, batch, *image.shape[1:]).transpose(order)
    whole = woven.reshape(batch, *np.multiply(image.shape[1:-1], blocks), channels)
    crops = (slice(start, start + n) for (start, _), n in zip(margins, extents, strict=True))
    return whole[(slice(None), *crops)]
