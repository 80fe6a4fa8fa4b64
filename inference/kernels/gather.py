"""Copies rows chosen by indices that are known only at run time, so each one is checked."""

import numpy as np

from tercel.inference.kernels.codegen.tile import Fields, read, tile
from tercel.inference.kernels.ir import Code, Value
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import Gather, GatherParams


def loops(params: int, begin: int, end: int, scratch: int) -> int:
    p = read(GatherParams, params)
    for unit in range(begin, end):
        outer, position = divmod(unit, p.picks)
        index = index_at(params, position)
        if not 0 <= index < p.rows:
            return 1
        source = p.input + outer * p.outer_step + index * p.row_step
        copy_row(params, source, p.output + unit * p.output_step)
    return 0


@tile
def index_at(code: Code, isa: Isa, spec: Gather, p: Fields, position: Value) -> Value:
    size = np.dtype(spec.index_dtype).itemsize
    return code.load(p.indices + position * size, spec.index_dtype).to(np.int64)


@tile
def copy_row(code: Code, isa: Isa, spec: Gather, p: Fields, source: Value, target: Value) -> None:
    # The source may be the model file itself, which has no slack after it.
    arguments = [code.pointer(target), code.pointer(source), p.row_bytes, code.constant(0, bool)]
    code.call("memcpy.p0.p0.i64", arguments, None)
