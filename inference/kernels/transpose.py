"""Copies of a block whose elements are not neighbours in both the source and the target."""

import numpy as np

from tercel.inference.kernels.codegen.tile import Fields
from tercel.inference.kernels.ir import Value
from tercel.inference.kernels.specs import turn_side

_STRIP = 128  # columns, whose cache lines stay loaded from one row to the next


def scatter_block(
    dtype: str, p: Fields, source: Value, target: Value, rows: Value, columns: Value
) -> None:
    """One element at a time, with any steps."""
    code = source.code
    source_row, source_column = p.first_row, p.first_column
    target_row, target_column = p.output_row, p.output_column
    with (
        code.loop(0, columns, _STRIP) as strip,
        code.loop(0, rows) as row,
        code.loop(strip, (strip + _STRIP).at_most(columns)) as column,
    ):
        element = code.load(source + row * source_row + column * source_column, dtype)
        code.store(target + row * target_row + column * target_column, element)


def turn_block(
    dtype: str, p: Fields, source: Value, target: Value, rows: Value, columns: Value
) -> None:
    """A transposition, by squares in registers: the source has its rows side by side."""
    code, size = source.code, np.dtype(dtype).itemsize
    side = turn_side(size)
    source_column, target_row = p.first_column, p.output_row
    with code.either((rows < side) | (columns < side)) as (thin, squares):
        with thin:
            scatter_block(dtype, p, source, target, rows, columns)
        with (
            squares,
            code.loop(0, columns, _STRIP) as strip,
            code.loop(0, rows, side) as next_row,
            code.loop(strip, (strip + _STRIP).at_most(columns), side) as next_column,
        ):
            # The last square of each side overlaps the one before it.
            row, column = next_row.at_most(rows - side), next_column.at_most(columns - side)
            corner = source + row * size + column * source_column
            lines = [code.load(corner + source_column * line, dtype, side) for line in range(side)]
            corner = target + row * target_row + column * size
            for index, line in enumerate(_transposed(lines)):
                code.store(corner + target_row * index, line)


def _transposed(lines: list[Value]) -> list[Value]:
    """Riffling the two halves of a square, log2(side) times, transposes it."""
    side, half = len(lines), len(lines) // 2
    riffle = [lane + source for lane in range(side) for source in (0, side)]
    for _ in range(half.bit_length()):
        lines = [
            lines[index].shuffle(order, lines[index + half])
            for index in range(half)
            for order in (riffle[:side], riffle[side:])
        ]
    return lines
