"""Interleaves a few planes, as when an NCHW picture becomes NHWC, or channels are shuffled."""

import numpy as np

from tercel.inference.kernels.codegen.tile import Fields, read, tile
from tercel.inference.kernels.ir import Code, Value
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import Weave, WeaveParams


def loops(params: int, begin: int, end: int, scratch: int) -> int:
    p = read(WeaveParams, params)
    while begin < end:
        row, column = divmod(begin, p.columns)
        columns = min(p.columns - column, end - begin)
        rows = (end - begin) // columns if columns == p.columns else 1
        weave_block(params, row, row + rows, column, column + columns)
        begin += rows * columns
    return 0


@tile
def weave_block(
    code: Code,
    isa: Isa,
    spec: Weave,
    p: Fields,
    top: Value,
    bottom: Value,
    left: Value,
    right: Value,
) -> None:
    size, planes = np.dtype(spec.dtype).itemsize, spec.planes
    lanes = 4 * isa.lanes // size
    source, source_row, plane_step = p.input, p.input_row, p.plane_step
    target, target_row = p.output, p.output_row
    order = [plane * lanes + lane for lane in range(lanes) for plane in range(planes)]
    with code.loop(top, bottom) as row, code.loop(left, right, lanes) as column:
        first = source + row * source_row + column * size
        vectors = [code.load(first + plane_step * i, spec.dtype, lanes) for i in range(planes)]
        joined = code.join(vectors + vectors[: planes % 2])  # a power of two
        start, count = target + row * target_row + column * planes * size, (right - column) * planes
        woven = [joined.shuffle(order[i * lanes : (i + 1) * lanes]) for i in range(planes)]
        with code.either(count >= planes * lanes) as (whole, part):
            with whole:
                for i, vector in enumerate(woven):
                    code.store(start + i * lanes * size, vector)
            with part:
                for i, vector in enumerate(woven):
                    isa.store_first(start + i * lanes * size, vector, count - i * lanes)
