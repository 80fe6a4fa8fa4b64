"""From a product's sums to stored values: rescaling, activation or table, residual, and stores."""

from collections.abc import Callable
from itertools import groupby

import numpy as np

from tercel.inference.kernels.codegen.functions import UNARY
from tercel.inference.kernels.codegen.tile import Fields
from tercel.inference.kernels.conv.specs import Convolution
from tercel.inference.kernels.ir import Value, Variable
from tercel.inference.kernels.simd import Isa

Grid = dict[tuple[int, int], Value]  # by row, which is a pixel, and by vector of channels


def finish(
    isa: Isa, spec: Convolution, p: Fields, reals: Grid, pixels: list[Value], channel: Value
) -> None:
    """Store float32 values, which are in steps of the output if it is quantised, in row order."""
    if spec.scheme == "i8" and not spec.stores:
        results = _as_bytes(isa, p, reals)
    elif spec.scheme == "i16":
        low, high = p.low.to(np.float32), p.high.to(np.float32)
        results = {cell: isa.round(real, low, high).to(np.int16) for cell, real in reals.items()}
    else:
        results = _as_floats(isa, p, spec.activation, reals, pixels, channel)
    size = results[0, 0].dtype.itemsize
    first, step, remaining = p.output + channel * size, p.output_step, p.output_channels - channel
    for (row, v), vector in results.items():
        address = first + pixels[row] * step + v * isa.lanes * size
        isa.store_first(address, vector, remaining - v * isa.lanes)


def _as_floats(
    isa: Isa, p: Fields, activation: str, reals: Grid, pixels: list[Value], channel: Value
) -> Grid:
    code, results = channel.code, {cell: Variable(real) for cell, real in reals.items()}

    def clamp(minimum: Value, maximum: Value) -> None:
        with code.when((minimum > -np.inf) | (maximum < np.inf)):
            for result in results.values():
                result.value = result.value.at_least(minimum).at_most(maximum)

    clamp(p.minimum, p.maximum)
    alpha, waiting = p.alpha, list(results.values())
    while activation and waiting:  # four at a time hide latency; more would spill registers
        four, waiting = waiting[:4], waiting[4:]
        inputs = [isa.in_order(result.value) for result in four]
        outputs = [UNARY[activation](real, alpha) for real in inputs]
        for result, real in zip(four, outputs, strict=True):
            result.value = isa.in_order(real)
    with code.when(p.residual.differs(0)):
        first, step = p.residual + 4 * channel, p.residual_step
        for (row, v), result in results.items():
            address = first + pixels[row] * step + 4 * isa.lanes * v
            result.value += code.load(address, np.float32, isa.lanes)
        clamp(p.residual_minimum, p.residual_maximum)
    return {cell: result.value for cell, result in results.items()}


def _as_bytes(isa: Isa, p: Fields, reals: Grid) -> Grid:
    """Narrow four cells at a time, whatever their rows, so that table look-ups use every lane."""
    cells = list(reals)
    fours = [cells[at : at + 4] for at in range(0, len(cells), 4)]
    bounds = p.zero_point, p.low, p.high
    narrowed = [
        isa.narrow_numbers([reals[cell] for cell in (four * 4)[:4]], *bounds) for four in fours
    ]
    packed = _translated(isa, p.table, p.output_flip, narrowed)

    pieces = {}
    for four, vector in zip(fours, packed, strict=True):
        at = 0
        for _, run in groupby(row for row, _ in four):
            end = at + len(list(run))
            while at < end:  # the largest aligned piece that stays in its row
                size = next(size for size in (4, 2, 1) if at % size == 0 and at + size <= end)
                pieces[four[at]] = vector[at * isa.lanes : (at + size) * isa.lanes]
                at += size
    return pieces


def _translated(isa: Isa, table: Value, flip: Value, narrowed: list[Value]) -> list[Value]:
    """Narrowed bytes as the output stores them."""
    results = [Variable(vector) for vector in narrowed]
    with table.code.either(table.differs(0)) as (with_table, without):
        with with_table:
            for vector in results:
                vector.value = isa.look_up(table, vector.value)
        with without:
            for vector in results:
                vector.value ^= flip.to(np.uint8)
    return [vector.value for vector in results]


def byte_storer(isa: Isa, p: Fields, channel: Value) -> Callable[[list[Value], list[Value]], None]:
    """Gives a function that stores a whole vector of narrowed channels for each pixel."""
    first, remaining, flip = p.output + channel, p.output_channels - channel, p.output_flip

    def store(narrowed: list[Value], pixels: list[Value]) -> None:
        for pixel, vector in zip(pixels, _translated(isa, p.table, flip, narrowed), strict=True):
            isa.store_first(first + pixel * p.output_step, vector, remaining)

    return store
