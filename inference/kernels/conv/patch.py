"""Shared by the kernels that turn a patch of input pixels into a block of output pixels.

A patch is read in place. Its pixels' addresses are listed once and serve every channel.
"""

from collections.abc import Callable
from math import prod

import numpy as np

from tercel.inference.kernels.codegen.tile import Fields, helper, read
from tercel.inference.kernels.conv.epilogue import finish
from tercel.inference.kernels.conv.specs import Depthwise, PatchParams, Winograd
from tercel.inference.kernels.ir import Value
from tercel.inference.kernels.simd import Isa


@helper
def corner(p: PatchParams, unit: int) -> tuple[int, int, int]:
    """The image, row and column of a block's first output.

    With dilation d, a block takes every d-th pixel, and d blocks in a row are interleaved.
    """
    line, column = divmod(unit, p.blocks_across)
    image, row = divmod(line, p.blocks_down)
    if p.dilation == 1:
        return image, row * p.block_height, column * p.block_width
    y, x = row % p.dilation, column % p.dilation
    return image, (row - y) * p.block_height + y, (column - x) * p.block_width + x


def block_loops(convolve_block: Callable[..., int]) -> Callable[[int, int, int, int], int]:
    """The loops of a kernel whose tile does one block, given its image, row and column."""

    def loops(params: int, begin: int, end: int, scratch: int) -> int:
        p = read(PatchParams, params)
        for unit in range(begin, end):
            image, y, x = corner(p, unit)
            if y < p.output_height and x < p.output_width:
                convolve_block(params, image, y, x)
        return 0

    return loops


def list_patch(
    p: Fields, image: Value, y: Value, x: Value, height: int, width: int
) -> Callable[[int, int], Value]:
    """Gives the address of each pixel of the patch at (`y`, `x`), or `blank_pixel` in padding."""
    code, lanes, dilation = image.code, 1 << (width - 1).bit_length(), p.dilation
    table, columns = code.stack(8 * lanes * height), code.constant(range(lanes)) * dilation + x
    offsets, blank = columns * p.pixel_step + (p.input + image * p.image_step), p.blank_pixel
    inside = columns.view(np.uint64) < p.width.view(np.uint64)
    for index in range(height):
        row = y + dilation * index
        present = inside & (row.view(np.uint64) < p.height.view(np.uint64))
        code.store(table + 8 * lanes * index, present.where(offsets + row * p.row_step, blank))
    code.forget_memory()
    return lambda row, column: code.load(table + 8 * (lanes * row + column))


def list_outputs(
    block: tuple[int, int], p: Fields, image: Value, y: Value, x: Value
) -> Callable[[int, int], Value]:
    """Gives the pixel index of each output of a block.

    Outputs past the image's edge get the first output's index, so that output must be stored last.
    """
    code, (height, width), dilation = image.code, block, p.dilation
    first = (image * p.output_height + y) * p.output_width + x
    table, lanes = code.stack(8 * (height * width + 8)), 1 << (width - 1).bit_length()
    columns = code.constant(range(lanes)) * dilation
    inside = columns + x < p.output_width
    for index in range(height):
        row = dilation * index
        present = inside & (y + row < p.output_height)
        pixels = present.where(columns + (first + row * p.output_width), first)
        code.store(table + 8 * width * index, pixels)
    return lambda row, column: code.load(table + 8 * (width * row + column))


def block_storer(
    isa: Isa, spec: Depthwise | Winograd, p: Fields, image: Value, y: Value, x: Value
) -> Callable[[list[Value], Value], None]:
    """Gives a function that finishes some vectors of channels for each output of a block."""
    pixel_of = list_outputs(spec.block, p, image, y, x)

    def store(reals: list[Value], channel: Value) -> None:
        image.code.forget_memory()
        order = range(prod(spec.block))[::-1]
        vectors = len(reals) // len(order)
        grid = {
            (row, v): reals[index * vectors + v]
            for row, index in enumerate(order)
            for v in range(vectors)
        }
        pixels = [pixel_of(*divmod(index, spec.block[1])) for index in order]
        finish(isa, spec, p, grid, pixels, channel)

    return store
