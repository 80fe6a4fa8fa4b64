"""Tiles that copy a product's input into scratch, in the form that the instruction set multiplies.

For integer depthwise layers several input rows are interleaved, so that one dot product sums a
column of the window. Every tile may write up to four vectors past its end.
"""

import numpy as np

from tercel.inference.kernels.code import Code, Value
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import Product
from tercel.inference.kernels.tile import Fields, tile

_INPUT_TYPES = {"f32": "float32", "i8": "uint8", "dynamic": "uint8", "i16": "int16"}


@tile
def fill_line(
    code: Code, isa: Isa, spec: Product, p: Fields, line: Value, nbytes: Value, blank: Value
) -> None:
    staged = np.dtype(spec.operands.data)
    vector = blank.to(staged).splat(4 * isa.lanes // staged.itemsize)
    with code.loop(line, line + nbytes, vector.nbytes) as address:
        code.store(address, vector)


@tile
def stage_pixels(
    code: Code,
    isa: Isa,
    spec: Product,
    p: Fields,
    line: Value,
    count: Value,
    row0: Value,
    row1: Value,
    row2: Value,
    row3: Value,
) -> None:
    source, staged = np.dtype(_INPUT_TYPES[spec.scheme]), np.dtype(spec.operands.data)
    rows = [row0, row1, row2, row3][: spec.interleave]
    group = spec.operands.group if spec.depthwise else 1
    lanes = 4 * isa.lanes // staged.itemsize
    flip, pixel_step, staged_pixel = p.flip, p.pixel_step, p.staged_pixel

    def fetch(address: Value) -> Value:
        values = code.load(address, source, lanes)
        return (values ^ flip.to(source) if source.itemsize == 1 else values).to(staged)

    # Pixels with no gaps between them are one long run.
    gapped = pixel_step.differs(p.channels * source.itemsize)
    run = gapped.where(p.channels, p.channels * count)
    with code.loop(0, gapped.where(count, 1)) as pixel:
        target = line + pixel * staged_pixel
        with code.loop(0, run, lanes) as element:
            offset = pixel * pixel_step + element * source.itemsize
            vectors = [fetch(row + offset) for row in rows]
            vectors += vectors[-1:] * (group - len(vectors))  # these meet weights of 0
            for index, vector in enumerate(isa.interleave(vectors)):
                position = element * (group * staged.itemsize) + index * vector.nbytes
                code.store(target + position, vector)
