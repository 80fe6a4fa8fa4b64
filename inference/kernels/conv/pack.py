"""Packs integer weights that change on every run, as `lowering.packing` does for constants."""

import numpy as np

from tercel.inference.kernels.codegen.tile import Fields, read, tile
from tercel.inference.kernels.conv.specs import HEADER_ROWS, Pack, PackParams
from tercel.inference.kernels.ir import Code, Value, Variable
from tercel.inference.kernels.simd import Isa


def loops(params: int, begin: int, end: int, scratch: int) -> int:
    p = read(PackParams, params)
    for unit in range(begin, end):
        matrix, block = divmod(unit, p.blocks)
        pack_block(params, p.input + matrix * p.matrix_step, block, p.output + unit * p.block_bytes)
    return 0


@tile
def pack_block(
    code: Code, isa: Isa, spec: Pack, p: Fields, matrix: Value, block: Value, output: Value
) -> None:
    group, packed = spec.operands.group, np.dtype(spec.operands.weights)
    width = spec.vectors * isa.lanes
    header_bytes = 4 * width * HEADER_ROWS
    header = p.headers + block * header_bytes
    with code.loop(0, header_bytes, 4 * isa.lanes) as offset:
        code.store(output + offset, code.load(header + offset, np.int32, isa.lanes))

    depth, depth_step, padded_depth, shift = p.depth, p.depth_step, p.padded_depth, p.shift
    with code.loop(0, width) as lane:
        column = (block * width + lane).at_most(p.columns - 1)  # spare columns are never stored
        source = matrix + column * p.column_step
        target = output + header_bytes + lane * (group * packed.itemsize)
        total = Variable(code.constant(0))
        with code.loop(0, padded_depth, group) as k:
            for member in range(group):
                weight = code.load(
                    source + (k + member).at_most(depth - 1) * depth_step, spec.dtype
                )
                weight = (k + member < depth).where(weight.to(np.int64) - shift, 0)
                total.value += weight
                code.store(target + (k * width + member) * packed.itemsize, weight.to(packed))
        start = output + 4 * lane
        code.store(start, code.load(start, np.int32) - (total.value * p.blank).to(np.int32))
