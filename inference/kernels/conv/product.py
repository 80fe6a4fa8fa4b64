"""Convolutions and matrix products: the loops around the register tile.

Output pixels are done in bands. A band's input is staged in scratch, the address of each pixel's
window is listed, and then each block of output channels runs down the list.
"""

from tercel.inference.kernels.codegen.tile import helper, octets, read, words
from tercel.inference.kernels.conv.product_tile import multiply_panel, sum_windows
from tercel.inference.kernels.conv.specs import ProductParams, list_bytes
from tercel.inference.kernels.conv.staging import fill_line, stage_pixels

_list_bytes = helper(list_bytes)


def loops(params: int, begin: int, end: int, scratch: int) -> int:
    p = read(ProductParams, params)
    # Scratch: the lists of windows, of pixels and of window sums, and then the staged lines.
    length = _list_bytes(p.band)
    windows, pixels, sums = scratch, scratch + length, scratch + 2 * length
    lines = scratch + 3 * length
    area = p.output_height * p.output_width

    while begin < end:
        image, position = divmod(begin, area)
        y, x = divmod(position, p.output_width)
        room = p.band - x if p.band >= p.output_width else min(p.band, p.output_width - x)
        size = min(room, end - begin, area - position)
        rows = (x + size - 1) // p.output_width + 1
        first_x, columns = (x, size) if rows == 1 else (0, p.output_width)

        source = p.input + image * p.image_step
        if p.line_pitch:
            origin = lines + (x - first_x) * p.window_pixel_step
        else:
            origin = source + y * p.window_row_step + x * p.window_pixel_step
        count = _list_windows(p, origin, begin, size, x, windows, pixels)
        begin += size
        if count == 0:
            continue

        ranges = p.ranges if p.range_step else p.ranges + 8 * image
        if p.line_pitch:
            blank = octets(ranges)[4] + p.blank if p.ranges else p.blank
            _stage(params, p, source, y, rows, first_x, columns, blank, lines)
        if p.row_factor:
            sum_windows(params, windows, count, sums)
        weights = p.weights + image * p.weights_image_step
        channel = shift = 0
        while channel < p.output_channels:
            multiply_panel(params, windows, pixels, sums, count, weights, channel, shift, ranges)
            channel += p.block_channels
            weights += p.block_bytes
            shift += p.block_input_step
    return 0


@helper
def _list_windows(
    p: ProductParams, window: int, pixel: int, size: int, x: int, windows: int, pixels: int
) -> int:
    """List the wanted pixels of a band that starts in column `x`, and return how many."""
    addresses, indices = words(windows), words(pixels)
    count = 0
    while size > 0:
        run = min(size, p.output_width - x)
        if p.wanted:
            for offset in range(run):
                addresses[count] = window + offset * p.window_pixel_step
                indices[count] = pixel + offset
                count += octets(p.wanted)[pixel + offset] != 0
        else:
            for offset in range(run):
                addresses[count + offset] = window + offset * p.window_pixel_step
                indices[count + offset] = pixel + offset
            count += run
        window += p.window_row_step - x * p.window_pixel_step
        pixel += run
        size -= run
        x = 0
    return count


@helper
def _stage(
    params: int,
    p: ProductParams,
    image: int,
    y: int,
    rows: int,
    x: int,
    columns: int,
    blank: int,
    line: int,
) -> None:
    """Stage the input of `rows` by `columns` output pixels, starting at (`y`, `x`).

    Each write may run past its end, so writes go strictly from left to right.
    """
    start = x * p.stride_x - p.left
    span = (columns - 1) * p.stride_x + p.reach_x
    before = min(max(-start, 0), span)
    inside = max(min(start + span, p.width) - (start + before), 0)
    source = image + (start + before) * p.pixel_step

    top = y * p.stride_y - p.top
    for row in range(top, top + (rows - 1) * p.stride_y + p.reach_y):
        done = 0
        if inside and 0 <= row < p.height:
            if before:
                fill_line(params, line, before * p.staged_pixel, blank)
            stage_pixels(params, line + before * p.staged_pixel, source + row * p.row_step, inside)
            done = before + inside
        if done < span:
            fill_line(params, line + done * p.staged_pixel, (span - done) * p.staged_pixel, blank)
        line += p.line_pitch
