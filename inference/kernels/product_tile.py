"""The register tile of every convolution and matrix product.

With staged inputs a, their zero point z, and weights w + c whose packed part is w:

    sum((a - z) * (w + c)) + bias = sum(a * w) + c * sum(a) + (bias - z * sum(w + c))

The last term is packed with the weights. `sum_windows` gives the middle one, where c is not 0.
"""

from itertools import groupby

import numpy as np

from tercel.inference.kernels.code import Code, Value, Variable
from tercel.inference.kernels.functions import UNARY
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import BIAS_ROW, HEADER_ROWS, SCALE_ROW, START_ROW, Product
from tercel.inference.kernels.tile import Fields, tile

Grid = dict[tuple[int, int], Value]  # by row and vector


class Panel:
    """Writes the code for one tile of pixels by one block of output channels."""

    def __init__(
        self, isa: Isa, spec: Product, p: Fields, weights: Value, channel: Value, ranges: Value
    ) -> None:
        self.code, self.isa, self.spec, self.p = weights.code, isa, spec, p
        self.weights, self.channel, self.ranges = weights, channel, ranges
        self.cells = list(np.ndindex(spec.tile.rows, spec.tile.vectors))
        self.columns = spec.tile.vectors * isa.lanes

    def header(self, row: int, dtype: str) -> list[Value]:
        start = self.weights + 4 * self.columns * row
        step = self.isa.lanes * np.dtype(dtype).itemsize
        vectors = range(self.spec.tile.vectors)
        return [self.code.load(start + v * step, dtype, self.isa.lanes) for v in vectors]

    def accumulate(self, initial: Grid, windows: list[Value], begin: Value, end: Value) -> Grid:
        """Add steps [begin, end) of the sum."""
        code, isa, (group, data_type, weights_type) = self.code, self.isa, self.spec.operands
        rows, vectors, depth = self.spec.tile
        lanes = isa.lanes * group
        data_bytes, weight_bytes = (lanes * np.dtype(t).itemsize for t in (data_type, weights_type))
        step_bytes = depth * vectors * weight_bytes

        sums = {cell: Variable(value) for cell, value in initial.items()}
        cursor = Variable(self.weights + 4 * self.columns * HEADER_ROWS + begin * step_bytes)
        offsets = self.p.offsets
        with code.loop(offsets + 4 * begin, offsets + 4 * end, 4) as entry:
            offset = code.load(entry, np.int32).to(np.int64)
            weights = [
                code.load(cursor.value + index * weight_bytes, weights_type, lanes)
                for index in range(depth * vectors)
            ]
            for row in range(rows):
                address = windows[row] + offset
                if self.spec.depthwise:
                    data = [
                        code.load(address + v * data_bytes, data_type, lanes)
                        for v in range(vectors)
                    ]
                else:
                    groups = isa.broadcast(address, self.spec.operands, depth)
                    data = [repeated for repeated in groups for _ in range(vectors)]
                for index, operands in enumerate(zip(data, weights, strict=True)):
                    total = sums[row, index % vectors]
                    total.value = isa.dot(total.value, *operands)
            cursor.value += step_bytes
        return {cell: total.value for cell, total in sums.items()}

    def sum_exactly(self, windows: list[Value]) -> Grid:
        """Sums of 16-bit products, moved to float64 before they can overflow 32 bits."""
        code, p = self.code, self.p
        bias = self.header(BIAS_ROW, "float64")
        totals = {(row, v): Variable(bias[v]) for row, v in self.cells}
        # A part lies in (-2^31, 2^31], so it fits if it starts at -1.
        start = dict.fromkeys(self.cells, code.constant([-1] * self.isa.lanes, np.int32))
        with code.loop(0, p.steps, p.exact_steps) as begin:
            part = self.accumulate(start, windows, begin, (begin + p.exact_steps).at_most(p.steps))
            for cell, total in totals.items():
                total.value += part[cell].to(np.float64) + 1
        return {cell: total.value for cell, total in totals.items()}

    def range_of(self, pixel: Value) -> Value:
        return self.ranges + pixel * self.p.range_step

    def initial_sums(self, pixels: list[Value], window_sums: list[Value]) -> Grid:
        code, spec = self.code, self.spec
        start = self.header(START_ROW, "float32" if spec.scheme == "f32" else "int32")
        if spec.scheme == "dynamic":
            shift = self.p.blank.to(np.int32)
            zeros = [code.load(self.range_of(pixel) + 4, np.int32) + shift for pixel in pixels]
            return {(row, v): start[v] * zeros[row] for row, v in self.cells}
        sums = {(row, v): Variable(start[v]) for row, v in self.cells}
        if _sums_windows(spec):
            with code.when(self.p.row_factor.differs(0)):
                for (row, _), total in sums.items():
                    total.value += code.load(window_sums[row], np.int32)
        return {cell: total.value for cell, total in sums.items()}

    def rescale(self, sums: Grid, pixels: list[Value]) -> Grid:
        """Sums as float32: in steps of the output if it is quantised, otherwise real."""
        if self.spec.scheme == "f32":
            return sums
        scales = self.header(SCALE_ROW, "float32")
        reals = {(row, v): total.to(np.float32) * scales[v] for (row, v), total in sums.items()}
        if self.spec.scheme != "dynamic":
            return reals
        bias = self.header(BIAS_ROW, "float32")
        by_row = [self.code.load(self.range_of(pixel), np.float32) for pixel in pixels]
        return {(row, v): real.times_plus(by_row[row], bias[v]) for (row, v), real in reals.items()}

    def addresses(self, base: Value, step: Value, pixels: list[Value], size: int) -> list[Value]:
        first = base + self.channel * size
        return [first + pixel * step for pixel in pixels]

    def store(self, results: Grid, pixels: list[Value]) -> None:
        """Store vectors, each at the place of its cell."""
        p, lanes = self.p, self.isa.lanes
        size = results[0, 0].dtype.itemsize
        outputs = self.addresses(p.output, p.output_step, pixels, size)
        remaining = p.output_channels - self.channel
        for (row, v), vector in results.items():
            self.isa.store_first(outputs[row] + v * lanes * size, vector, remaining - v * lanes)

    def finish_floats(self, reals: Grid, pixels: list[Value]) -> Grid:
        code, p, lanes = self.code, self.p, self.isa.lanes
        activate = UNARY[self.spec.activation or "CLAMP"]
        minimum, maximum, alpha = p.minimum, p.maximum, p.alpha
        results = {
            cell: Variable(activate(real.at_least(minimum).at_most(maximum), alpha))
            for cell, real in reals.items()
        }
        with code.when(p.residual.differs(0)):
            residuals = self.addresses(p.residual, p.residual_step, pixels, 4)
            minimum, maximum = p.residual_minimum, p.residual_maximum
            for (row, v), result in results.items():
                total = result.value + code.load(residuals[row] + 4 * lanes * v, np.float32, lanes)
                result.value = total.at_least(minimum).at_most(maximum)
        return {cell: result.value for cell, result in results.items()}

    def finish_words(self, reals: Grid) -> Grid:
        low, high = self.p.low.to(np.float32), self.p.high.to(np.float32)
        return {cell: self.isa.round(real, low, high).to(np.int16) for cell, real in reals.items()}

    def finish_bytes(self, reals: Grid) -> Grid:
        """Narrow four cells at a time, whatever their rows, so that no lane of a table is idle."""
        code, isa, p = self.code, self.isa, self.p
        fours = [self.cells[at : at + 4] for at in range(0, len(self.cells), 4)]
        bounds = p.zero_point, p.low, p.high
        packed = [
            Variable(isa.narrow([reals[cell] for cell in (four * 4)[:4]], *bounds))
            for four in fours
        ]
        table, flip = p.table, p.output_flip.to(np.uint8)
        with code.either(table.differs(0)) as (with_table, without):
            with with_table:
                for vector in packed:
                    vector.value = isa.look_up(table, vector.value)
            with without:
                for vector in packed:
                    vector.value ^= flip

        pieces = {}
        for four, vector in zip(fours, packed, strict=True):
            for _, run in groupby(range(len(four)), key=lambda index: four[index][0]):
                at, *rest = run
                end = at + 1 + len(rest)
                while at < end:  # the largest aligned piece that stays in its row
                    size = next(size for size in (4, 2, 1) if at % size == 0 and at + size <= end)
                    pieces[four[at]] = vector.value[at * isa.lanes : (at + size) * isa.lanes]
                    at += size
        return pieces


def _sums_windows(spec: Product) -> bool:
    return spec.scheme == "i8" and spec.operands.weights == "int8" and not spec.depthwise


@tile
def multiply_panel(
    code: Code,
    isa: Isa,
    spec: Product,
    p: Fields,
    windows: Value,
    pixels: Value,
    window_sums: Value,
    count: Value,
    weights: Value,
    channel: Value,
    shift: Value,
    ranges: Value,
) -> None:
    """One block of output channels for `count` listed pixels."""
    panel, rows = Panel(isa, spec, p, weights, channel, ranges), range(spec.tile.rows)
    for entries in (windows, pixels, window_sums):  # a ragged last tile repeats the last pixel
        last = code.load(entries + 8 * count - 8)
        for row in rows[:-1]:
            code.store(entries + 8 * (count + row), last)

    with code.loop(0, 8 * count, 8 * len(rows)) as first:

        def listed(entries: Value) -> list[Value]:
            return [code.load(entries + first + 8 * row) for row in rows]

        starts = [window + shift if spec.depthwise else window for window in listed(windows)]
        if spec.scheme == "i16":
            sums = panel.sum_exactly(starts)
        else:
            terms = [window_sums + first + 8 * row for row in rows]
            initial = panel.initial_sums(listed(pixels), terms)
            sums = panel.accumulate(initial, starts, code.constant(0), p.steps)
        code.forget_memory()
        indices = listed(pixels)
        reals = panel.rescale(sums, indices)
        if spec.scheme == "i8":
            results = panel.finish_bytes(reals)
        elif spec.scheme == "i16":
            results = panel.finish_words(reals)
        else:
            results = panel.finish_floats(reals, indices)
        panel.store(results, indices)


@tile
def sum_windows(
    code: Code, isa: Isa, spec: Product, p: Fields, windows: Value, count: Value, sums: Value
) -> None:
    """`row_factor` times the sum of each listed window."""
    if not _sums_windows(spec):
        return
    lanes = isa.lanes * spec.operands.group
    length, offsets, factor = p.segment_length, p.offsets, p.row_factor.to(np.int32)
    end, step = offsets + 4 * p.steps, 4 * p.segment_steps
    whole = (length - 1) & -lanes
    ones, last_ones = (
        code.constant([1] * lanes, np.int8),
        code.lanes_below(length - whole, lanes).to(np.int8),
    )
    with code.loop(0, 8 * count, 8) as index:
        window = code.load(windows + index)
        total = Variable(code.constant([0] * isa.lanes, np.int32))
        with code.loop(offsets, end, step) as entry:
            segment = window + code.load(entry, np.int32).to(np.int64)
            with code.when(whole > 0), code.loop(segment, segment + whole, lanes) as address:
                total.value = isa.dot(
                    total.value, code.load(address, spec.operands.data, lanes), ones
                )
            rest = code.load(segment + whole, spec.operands.data, lanes)
            total.value = isa.dot(total.value, rest, last_ones)
        code.store(sums + index, total.value.reduce(Value.__add__) * factor)
