"""Sets up the product kernel for one layer: its tile, its bands, its staging and its weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tercel.inference.graph import Array
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.simd.portable import FLOATS, Operands, Tile
from tercel.inference.kernels.specs import (
    HEADER_ROWS,
    SLACK,
    Pack,
    PackParams,
    Product,
    ProductParams,
)
from tercel.inference.native.lowering import Lowering, Step, need
from tercel.inference.native.packing import Filters, Layout, headers, packed, storage_shift
from tercel.inference.native.tail import Tail
from tercel.inference.ops.product import Scheme
from tercel.inference.ops.window import Window
from tercel.inference.plan.buffers import aligned_copy, new_view

# A band's input should stay in the first-level cache. But every band reads all the weights, so a
# layer with many gets bands that fill part of the second level instead.
_SMALL_BAND_BYTES = 16 << 10
_LARGE_BAND_BYTES = 192 << 10
_MOST_BAND_PIXELS = 1024


@dataclass(frozen=True)
class Layer:
    scheme: Scheme
    image: Array  # NHWC; uint8 for dynamic range
    zero_point: int
    window: Window
    filters: Filters
    tail: Tail
    depthwise: bool = False
    ranges: Array | None = None  # dynamic range: a row per image, or per pixel
    matrices: Array | None = None  # [images or 1, columns, depth], where weights are not constant


def operands_of(scheme: Scheme, isa: Isa) -> Operands:
    return {Scheme.FLOAT: FLOATS, Scheme.INT16: isa.for_words}.get(scheme, isa.for_bytes)


def cheapest_tile(tiles: list[Tile], pixels: int, vectors: int) -> Tile:
    def cost(tile: Tile) -> float:
        # Few sums cannot hide the latency of a multiplication, and loads are not quite free.
        step = max(tile.rows * tile.vectors, 6) + (tile.rows / tile.depth + tile.vectors) / 3
        return -(-pixels // tile.rows) * -(-vectors // tile.vectors) * step

    return min(tiles, key=cost)


def emit_layer(lowering: Lowering, layer: Layer) -> None:
    isa, image, rows, columns = lowering.isa, layer.image, layer.window.rows, layer.window.columns
    spec, outputs = _choose_spec(isa, layer), layer.tail.output.shape[1]
    group, staged_type = spec.operands.group, np.dtype(spec.operands.data)
    interleaved = layer.depthwise and group > 1
    fields: dict[str, Any] = dict.fromkeys(ProductParams._fields, 0) | layer.tail.params()

    # Bytes are multiplied as unsigned, unless the instruction takes signed ones.
    flipped = image.itemsize == 1 and (image.dtype == np.int8) != (staged_type == np.int8)
    blank = layer.zero_point + (128 if image.dtype == np.int8 else -128) * flipped
    padded = any(slide.before or slide.after for slide in (rows, columns))
    staged = padded or flipped or interleaved or staged_type.itemsize != image.itemsize
    element = staged_type.itemsize * (group if interleaved else 1)
    pixel = image.shape[3] * element

    planes = -(-rows.size // spec.interleave) if interleaved else 1
    lines_per_row, window_lines = (planes, planes) if interleaved else (rows.stride, rows.reach)
    band = _band(layer, spec.tile, pixel * columns.stride * min(lines_per_row, window_lines))
    pitch = -(-((min(band, columns.count) - 1) * columns.stride + columns.reach) * pixel // 64) * 64
    lines = (max(band // columns.count, 1) - 1) * lines_per_row + window_lines
    line_step, pixel_step = (pitch, pixel) if staged else image.strides[1:3]

    # Taps of one row that lie side by side are one segment of the sum.
    joined = not layer.depthwise and (
        columns.size == 1 or (columns.dilation, pixel_step) == (1, pixel)
    )
    tap_lines = np.arange(planes) if interleaved else np.arange(rows.size) * rows.dilation
    tap_columns = np.arange(1 if joined else columns.size) * columns.dilation
    segments = (tap_lines[:, None] * line_step + tap_columns * pixel_step).reshape(-1, 1)
    length = 1 if layer.depthwise else image.shape[3] * (columns.size if joined else 1)
    within = np.arange(0, length, group * spec.tile.depth) * element
    offsets = (segments + within).reshape(-1)
    need(offsets.max() < 1 << 31, "its window is too large")

    zero = 1 if layer.scheme is Scheme.DYNAMIC else blank
    layout = Layout(spec, spec.tile.vectors * isa.lanes, len(segments), zero)
    if layer.matrices is None:
        weights = packed(layer.filters, layout)
        lowering.packed.append(weights)
        blocks, fields["row_factor"] = weights.blocks[None], weights.row_factor
        offsets = np.tile(offsets, weights.terms)
    else:
        blocks, fields["row_factor"] = _pack_at_run_time(lowering, layer, layout, len(offsets))

    if interleaved:
        row = np.full(
            (columns.extent - 1) * image.strides[2] // image.itemsize + image.shape[3],
            layer.zero_point,
            image.dtype,
        )
        fields["blank_row"] = aligned_copy(row)
    if layer.ranges is not None:
        fields |= {"ranges": layer.ranges, "range_step": 8 * (len(layer.ranges) > len(image))}
    products = 1 if layer.filters.ohwi.dtype == np.int16 else 512 // (group * spec.tile.depth)
    params = ProductParams(**fields)._replace(
        input=image,
        image_step=image.strides[0],
        row_step=image.strides[1],
        pixel_step=image.strides[2],
        height=rows.extent,
        width=columns.extent,
        channels=image.shape[3],
        output_height=rows.count,
        output_width=columns.count,
        output_channels=outputs,
        wanted=0 if lowering.wanted is None else lowering.wanted,
        band=band,
        line_pitch=pitch * staged,
        staged_pixel=pixel,
        lines_per_row=lines_per_row,
        window_lines=window_lines,
        planes=planes,
        line_advance=rows.stride if interleaved else 1,
        plane_advance=spec.interleave * rows.dilation,
        stride_y=rows.stride,
        stride_x=columns.stride,
        dilation_y=rows.dilation,
        reach_x=columns.reach,
        top=rows.before,
        left=columns.before,
        blank=blank,
        flip=128 * flipped,
        window_row_step=line_step * lines_per_row,
        window_pixel_step=pixel_step * columns.stride,
        offsets=aligned_copy(offsets.astype(np.int32)),
        steps=len(offsets),
        exact_steps=products,
        weights=blocks,
        weights_image_step=blocks.strides[0] * (len(blocks) > 1),
        block_channels=layout.columns,
        block_bytes=blocks.shape[2],
        block_input_step=layout.columns * element,
        segment_steps=len(within),
        segment_length=length,
    )
    units, batch = (
        len(layer.tail.output),
        min(band, 8 * max(spec.tile.rows, columns.count * (rows.count > 1) // 2)),
    )
    cycles = units * -(-outputs // isa.lanes) * (len(offsets) * spec.tile.depth + 4)
    scratch = (band + 15) // 8 * 64 * 3 + lines * pitch * staged + SLACK
    grain = (
        columns.count if rows.count > 1 and window_lines > 1 and layer.depthwise else spec.tile.rows
    )
    lowering.steps.append(Step(spec, params, units, cycles, grain, scratch, batch))


def _choose_spec(isa: Isa, layer: Layer) -> Product:
    operands, rows = operands_of(layer.scheme, isa), layer.window.rows
    tiles = list(isa.depthwise_tiles(operands) if layer.depthwise else isa.tiles(operands))
    # A step that overhangs its segment meets weights of 0, which do not cancel a float NaN.
    if layer.scheme is Scheme.FLOAT:
        tiles = [tile for tile in tiles if layer.image.shape[3] % tile.depth == 0]
    elif layer.filters.ohwi.dtype == np.int16:
        tiles = [tile for tile in tiles if tile.depth == 1]
    vectors = -(-layer.tail.output.shape[1] // isa.lanes)
    tile = cheapest_tile(tiles, rows.count * layer.window.columns.count, vectors)
    planes = -(-rows.size // operands.group)
    interleave = -(-rows.size // planes) if layer.depthwise else 1
    return Product(
        layer.scheme.value, operands, tile, layer.depthwise, interleave, layer.tail.activation
    )


def _band(layer: Layer, tile: Tile, bytes_per_pixel: int) -> int:
    rows, width = layer.window.rows, layer.window.columns.count
    budget = min(max(layer.filters.ohwi.nbytes, _SMALL_BAND_BYTES), _LARGE_BAND_BYTES)
    if rows.reach > rows.stride and not (layer.depthwise and layer.scheme is not Scheme.FLOAT):
        # Neighbouring bands both stage the rows between them, so a band needs several.
        budget = min(max(budget, 4 * rows.reach * width * bytes_per_pixel), _LARGE_BAND_BYTES)
    pixels = min(max(budget // bytes_per_pixel, tile.rows), _MOST_BAND_PIXELS)
    if pixels * 3 // 2 < width:
        return pixels // tile.rows * tile.rows
    most = min(max(pixels // width, 1), rows.count)

    def tiles_needed(height: int) -> int:
        whole, rest = divmod(rows.count, height)
        return whole * -(-height * width // tile.rows) + -(-rest * width // tile.rows)

    return width * min(range(most, most // 2, -1), key=tiles_needed)


def _pack_at_run_time(
    lowering: Lowering, layer: Layer, layout: Layout, steps: int
) -> tuple[Array, int]:
    matrices, filters, spec = layer.matrices, layer.filters, layout.spec
    assert matrices is not None
    count, columns, depth = matrices.shape
    shift = storage_shift(filters, layout)
    row_factor = shift - filters.zero_point
    header = headers(
        filters, spec.scheme, layout.columns, np.full(columns, layout.zero * row_factor * depth)
    )
    padded_depth = steps * spec.operands.group * spec.tile.depth
    block_bytes = layout.columns * (
        4 * HEADER_ROWS + padded_depth * np.dtype(spec.operands.weights).itemsize
    )
    blocks = new_view((count, len(header), block_bytes), np.uint8)
    params = PackParams(
        input=matrices,
        matrix_step=matrices.strides[0],
        column_step=matrices.strides[1],
        depth_step=matrices.strides[2],
        columns=columns,
        depth=depth,
        padded_depth=padded_depth,
        shift=shift,
        blank=layout.zero,
        headers=aligned_copy(header),
        blocks=len(header),
        block_bytes=block_bytes,
        output=blocks,
    )
    kernel = Pack(matrices.dtype.name, spec.operands, spec.tile.vectors)
    lowering.steps.append(Step(kernel, params, count * len(header), 2 * matrices.size))
    return blocks, row_factor
