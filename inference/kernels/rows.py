"""Operators that take in a whole row at once: softmax, reductions, dynamic-range quantisation."""

import math
from collections.abc import Callable

import numpy as np

from tercel.inference.kernels.code import Code, Value, Variable
from tercel.inference.kernels.functions import exp
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import Rows, RowsParams
from tercel.inference.kernels.storage import converter
from tercel.inference.kernels.tile import Fields, read, tile


def loops(params: int, begin: int, end: int, scratch: int) -> int:
    p = read(RowsParams, params)
    for unit in range(begin, end):
        row = unit * p.pixels
        one_unit(
            params, p.input + row * p.input_step, p.output + row * p.output_step, unit, scratch
        )
    return 0


@tile
def one_unit(
    code: Code,
    isa: Isa,
    spec: Rows,
    p: Fields,
    row: Value,
    output: Value,
    unit: Value,
    scratch: Value,
) -> None:
    if spec.kind == "quantize":
        _quantize(isa, p, row, output, p.table + 8 * unit)
    elif spec.kind == "softmax" and spec.dtype == "float32":
        _softmax(isa, p, row, output, scratch)
    elif spec.kind == "softmax":
        _softmax_bytes(isa, spec.dtype, p, row, output, scratch)
    else:
        blank, combine = (0, Value.__add__) if spec.kind == "sum" else (-math.inf, Value.at_least)
        total = _fold(
            _reader(isa, row), p.columns, isa.lanes, code.constant(blank, np.float32), combine
        )
        code.store(output, total * p.multiplier)


def _reader(isa: Isa, row: Value, dtype: str = "float32") -> Callable[[Value], Value]:
    return lambda column: row.code.load(row + column * np.dtype(dtype).itemsize, dtype, isa.lanes)


def _fold(
    vector_at: Callable[[Value], Value],
    columns: Value,
    lanes: int,
    blank: Value,
    combine: Callable[[Value, Value], Value],
) -> Value:
    """Combine the first `columns` values into one. `blank` changes nothing when combined."""
    code = columns.code
    total = Variable(blank.splat(lanes))
    whole = columns & -lanes
    with code.when(whole > 0), code.loop(0, whole, lanes) as column:
        total.value = combine(total.value, vector_at(column))
    with code.when(whole < columns):
        rest = code.lanes_below(columns - whole, lanes).where(vector_at(whole), blank)
        total.value = combine(total.value, rest)
    return total.value.reduce(combine)


def _softmax(isa: Isa, p: Fields, row: Value, output: Value, scratch: Value) -> None:
    code, columns, beta, logits = row.code, p.columns, p.multiplier, _reader(isa, row)
    peak = _fold(logits, columns, isa.lanes, code.constant(-math.inf, np.float32), Value.at_least)

    def power(column: Value) -> Value:
        powers = exp((logits(column) - peak) * beta)
        code.store(scratch + 4 * column, powers)
        return powers

    share = 1 / _fold(power, columns, isa.lanes, code.constant(0, np.float32), Value.__add__)
    with code.loop(0, columns, isa.lanes) as column:
        isa.store_first(
            output + 4 * column, _reader(isa, scratch)(column) * share, columns - column
        )


def _softmax_bytes(
    isa: Isa, dtype: str, p: Fields, row: Value, output: Value, scratch: Value
) -> None:
    code, columns, table, lanes = row.code, p.columns, p.table, isa.lanes
    lowest = code.constant(np.iinfo(dtype).min, dtype)
    peak = _fold(_reader(isa, row, dtype), columns, lanes, lowest, Value.at_least)
    peak_entry = table + 4 * peak.to(np.int64)

    def power(column: Value) -> Value:
        # Lanes past the end may lie above the peak, so the table has 255 spare entries in front.
        stored = [code.load(row + column + lane, dtype).to(np.int64) for lane in range(lanes)]
        powers = code.join([code.load(peak_entry - 4 * value, np.int32) for value in stored])
        code.store(scratch + 4 * column, powers.to(np.float32))
        return powers.to(np.int64)

    total = _fold(power, columns, lanes, code.constant(0), Value.__add__)
    share, convert = p.multiplier / total.to(np.float32), converter(isa, dtype, p)
    with code.loop(0, columns, lanes) as column:
        result = convert([_reader(isa, scratch)(column) * share] * 4)[:lanes]
        isa.store_first(output + column, result, columns - column)


def _quantize(isa: Isa, p: Fields, rows: Value, output: Value, result: Value) -> None:
    """The twin is `arithmetic.quantize_rows`."""
    code, lanes = rows.code, isa.lanes
    columns, pixels, input_step, output_step = p.columns, p.pixels, p.input_step, p.output_step
    zeros = code.constant([0] * lanes, np.float32)
    lows, highs = [Variable(zeros) for _ in range(4)], [Variable(zeros) for _ in range(4)]

    def four_at(pixel: Value, column: Value) -> list[Value]:
        read_row = _reader(isa, rows + pixel * input_step)
        return [read_row(column + lanes * index) for index in range(4)]

    def widen(reals: list[Value]) -> None:
        for real, low, high in zip(reals, lows, highs, strict=True):
            low.value, high.value = low.value.at_most(real), high.value.at_least(real)

    whole = columns & -4 * lanes
    inside = [code.lanes_below(columns - whole - lanes * index, lanes) for index in range(4)]
    with code.loop(0, pixels) as pixel:
        with code.when(whole > 0), code.loop(0, whole, 4 * lanes) as column:
            widen(four_at(pixel, column))
        with code.when(whole < columns):
            widen(
                [
                    mask.where(real, 0)
                    for mask, real in zip(inside, four_at(pixel, whole), strict=True)
                ]
            )
    low = code.join([vector.value for vector in lows]).reduce(Value.at_most)
    high = code.join([vector.value for vector in highs]).reduce(Value.at_least)

    scale = ((high - low) / 255).at_least(1e-30)
    inverse = 1 / scale
    zero_point = isa.round(-low * inverse, *(code.constant(end, np.float32) for end in (0, 255)))
    code.store(result, scale)
    code.store(result + 4, zero_point)
    bounds = zero_point.to(np.int64), code.constant(0), code.constant(255)
    with code.loop(0, pixels) as pixel, code.loop(0, columns, 4 * lanes) as column:
        stored = isa.narrow([real * inverse for real in four_at(pixel, column)], *bounds)
        isa.store_first(output + pixel * output_step + column, stored, columns - column)
