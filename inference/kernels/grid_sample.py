"""Bilinear samples of an image at points given as data. Outside the image all is zero."""

import numpy as np

from tercel.inference.kernels.codegen.tile import Fields, read, tile
from tercel.inference.kernels.ir import Code, Value
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import GridSample, GridSampleParams


def loops(params: int, begin: int, end: int, scratch: int) -> int:
    p = read(GridSampleParams, params)
    while begin < end:
        image = begin // p.points
        stop = min((image + 1) * p.points, end)
        sample_points(params, p.input + image * p.image_step, begin, stop)
        begin = stop
    return 0


def _taps(position: Value, extent: Value, step: Value) -> list[tuple[Value, Value]]:
    """The offset and weight of the two pixels around a position. One outside has no weight."""
    # The limits keep the index small, and turn a NaN into a place outside.
    shifted = (position > -2).where(position, -2).at_most(extent.to(np.float32) + 1) + 2
    whole = shifted.to(np.int64)
    second = shifted - whole.to(np.float32)
    return [
        (
            index.at_least(0).at_most(extent - 1) * step,
            ((index >= 0) & (index < extent)).where(weight, 0),
        )
        for index, weight in ((whole - 2, 1 - second), (whole - 1, second))
    ]


@tile
def sample_points(
    code: Code, isa: Isa, spec: GridSample, p: Fields, image: Value, begin: Value, end: Value
) -> None:
    grid, channels, output, output_step = p.grid, p.channels, p.output, p.output_step
    with code.loop(begin, end) as point:
        x, y = code.load_many(grid + 8 * point, np.float32, 1, 2)
        columns = _taps(x.times_plus(p.x_scale, p.x_centre), p.width, p.pixel_step)
        rows = _taps(y.times_plus(p.y_scale, p.y_centre), p.height, p.row_step)
        with code.loop(0, channels, isa.lanes) as channel:
            total = code.constant(0, np.float32)
            for row, down in rows:
                for column, across in columns:
                    pixel = code.load(image + row + column + 4 * channel, np.float32, isa.lanes)
                    total = pixel.times_plus(down * across, total)
            isa.store_first(output + point * output_step + 4 * channel, total, channels - channel)
