"""Nothing but multiplications, on operands in the first-level cache: the core's own limit."""

import numpy as np

from tercel.inference.kernels.code import Code, Value, Variable
from tercel.inference.kernels.product_specs import Peak
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.tile import Fields, tile


def loops(params: int, begin: int, end: int, scratch: int) -> int:
    multiply(params, end - begin, scratch)
    return 0


@tile
def multiply(code: Code, isa: Isa, spec: Peak, p: Fields, count: Value, zeros: Value) -> None:
    group, data_type, weights_type = spec.operands
    start = code.load(zeros, np.float32 if data_type == "float32" else np.int32, isa.lanes)
    sums = {cell: Variable(start) for cell in np.ndindex(spec.tile.rows, spec.tile.vectors)}
    with code.loop(0, count):
        code.forget_memory()
        lanes, vectors = isa.lanes * group, range(spec.tile.vectors)
        weights = [code.load(zeros + 64 * vector, weights_type, lanes) for vector in vectors]
        for (row, vector), total in sums.items():
            data = code.load(zeros + 64 * (len(vectors) + row), data_type, lanes)
            total.value = isa.dot(total.value, data, weights[vector])
    for index, total in enumerate(sums.values()):
        code.store(zeros + 64 * index, total.value)
