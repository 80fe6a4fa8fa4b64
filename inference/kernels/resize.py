"""Bilinear resizing, from tables of taps."""

import numpy as np

from tercel.inference.kernels.codegen.storage import load_reals
from tercel.inference.kernels.codegen.tile import Fields, read, tile
from tercel.inference.kernels.ir import Code, Value
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import TAP_BYTES, Resize, ResizeParams


def loops(params: int, begin: int, end: int, scratch: int) -> int:
    p = read(ResizeParams, params)
    for line in range(begin, end):
        image, y = divmod(line, p.output_height)
        output = p.output + line * p.output_width * p.output_step
        blend_row(params, p.input + image * p.image_step, p.row_taps + y * TAP_BYTES, output)
    return 0


def _taps(address: Value) -> tuple[Value, Value, Value]:
    load = address.code.load
    return load(address), load(address + 8), load(address + 16, np.float32)


def _blend(first: Value, second: Value, weight: Value) -> Value:
    return first + (second - first) * weight


@tile
def blend_row(
    code: Code, isa: Isa, spec: Resize, p: Fields, image: Value, row_tap: Value, output: Value
) -> None:
    dtype = np.dtype(spec.dtype)
    channels, column_taps, output_step = p.channels, p.column_taps, p.output_step
    above, below, down = _taps(row_tap)
    with code.loop(0, p.output_width) as x:
        left, right, across = _taps(column_taps + x * TAP_BYTES)
        with code.loop(0, channels, isa.lanes) as channel:
            start = image + channel * dtype.itemsize
            a, b, c, d = (
                load_reals(start + row + column, spec.dtype, isa.lanes)
                for row in (above, below)
                for column in (left, right)
            )
            result = _blend(_blend(a, b, across), _blend(c, d, across), down)
            if dtype.kind != "f":
                limits = np.iinfo(dtype)
                low, high = (code.constant(limit, np.float32) for limit in (limits.min, limits.max))
                result = isa.round(result, low, high).to(dtype)
            target = output + x * output_step + channel * dtype.itemsize
            isa.store_first(target, result, channels - channel)
