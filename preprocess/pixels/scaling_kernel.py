"""Scales and converts a row at a time. It reads only samples that lie between the taps."""

import numpy as np

from tercel.inference.kernels.codegen.tile import Fields, read, tile
from tercel.inference.kernels.ir import Code, Value
from tercel.inference.kernels.simd import Isa
from tercel.preprocess.pixels.scaling import FRACTION_BITS, MATRIX_BITS, ONE, Scale, ScaleParams


def loops(params: int, begin: int, end: int, scratch: int) -> int:
    p = read(ScaleParams, params)
    for row in range(begin, end):
        luma, chroma = p.luma_rows + 4 * row, p.chroma_rows + 4 * row
        blend_down(params, p.y, p.y_pitch, luma, p.luma_columns, scratch)
        blend_down(params, p.u, p.u_pitch, chroma, p.chroma_columns, scratch + p.line_pitch)
        blend_down(params, p.v, p.v_pitch, chroma, p.chroma_columns, scratch + 2 * p.line_pitch)
        colour_row(params, scratch, p.output + p.output_pitch * row)
    return 0


def _sample_before(tap: Value) -> Value:
    return tap.code.load(tap, np.uint32).to(np.int64) >> FRACTION_BITS


def _sample_after(tap: Value) -> Value:
    """Equal to `_sample_before` if the tap lies exactly on a sample."""
    return (tap.code.load(tap, np.uint32).to(np.int64) + (ONE - 1)) >> FRACTION_BITS


@tile
def blend_down(
    code: Code,
    isa: Isa,
    spec: Scale,
    p: Fields,
    plane: Value,
    pitch: Value,
    row: Value,
    columns: Value,
    line: Value,
) -> None:
    """Blend two rows of a plane into a line of int16. Intermediates may wrap; the result fits."""
    above, below = plane + _sample_before(row) * pitch, plane + _sample_after(row) * pitch
    upcoming = plane + _sample_before(row + 4) * pitch  # skipped rows defeat the CPU's prefetcher
    weight = (code.load(row, np.int32) & (ONE - 1)).to(np.int16)
    start, stop = _sample_before(columns), _sample_after(columns + 4 * (p.width - 1)) + 1

    def blend(lanes: int) -> None:
        with code.loop(start, stop, lanes) as step:
            x = step.at_most(stop - lanes)  # the last vector overlaps the one before
            code.prefetch(upcoming + x)
            code.prefetch(upcoming + pitch + x)
            a, b = (code.load(at + x, np.uint8, lanes).to(np.int16) for at in (above, below))
            code.store(line + 2 * x, (a - 128) * ONE + (b - a) * weight)

    with code.either(stop - start >= 2 * isa.lanes) as (wide, narrow):
        with wide:
            blend(2 * isa.lanes)
        with narrow:
            blend(1)


def _blend_across(isa: Isa, line: Value, taps: Value) -> Value:
    """One 32-bit load fetches both neighbours of a tap, as the pair that `dot` multiplies."""
    code, lanes = line.code, isa.lanes
    samples = [_sample_before(taps + 4 * lane) for lane in range(lanes)]
    pairs = code.join([code.load(line + 2 * sample, np.int32) for sample in samples])
    weight = code.load(taps, np.int32, lanes) & (ONE - 1)
    weights = (ONE - weight) | (weight << 16)
    zeros = code.constant([0] * lanes, np.int32)
    return isa.dot(zeros, pairs.view(np.int16), weights.view(np.int16)) >> FRACTION_BITS


@tile
def colour_row(code: Code, isa: Isa, spec: Scale, p: Fields, lines: Value, output: Value) -> None:
    width, pitch, luma, chroma = p.width, p.line_pitch, p.luma_columns, p.chroma_columns
    flip = p.flip.to(np.uint8)
    matrix = [
        [code.load(p.matrix + 16 * row + 4 * column, np.int32) for column in range(4)]
        for row in range(3)
    ]
    with code.loop(0, width, isa.lanes) as x:
        y, u, v = (
            _blend_across(isa, lines + plane * pitch, taps + 4 * x)
            for plane, taps in enumerate((luma, chroma, chroma))
        )
        first, second, third = (
            ((y * a + u * b + v * c + d) >> (MATRIX_BITS + FRACTION_BITS)).at_least(0).at_most(255)
            for a, b, c, d in matrix
        )
        padded = (first | (second << 8) | (third << 16)).view(np.uint8) ^ flip
        # The spare bytes go last, where the next pixels overwrite them.
        pixels = padded.shuffle(sorted(range(padded.lanes), key=lambda byte: byte % 4 == 3))
        isa.store_first(output + 3 * x, pixels, 3 * (width - x))
