"""Covering a large frame with overlapping tiles, in which small objects are large enough to see."""

import math

from tercel.common.types import Region, Size

OVERLAP = 0.25  # at least this much of a tile is shared with the next
MOST_ALONG_A_SIDE = 4


def tile_regions(frame: Size, tile: Size) -> list[Region]:
    """Tiles of the network's input size, or larger ones if those would be too many.

    A frame that fits in one tile gets none, since the tile would show no more than the frame.
    """
    span = MOST_ALONG_A_SIDE - (MOST_ALONG_A_SIDE - 1) * OVERLAP  # what the most tiles cover
    growth = max(1.0, *(whole / (part * span) for whole, part in zip(frame, tile, strict=True)))
    across, down = (
        _intervals(whole, math.ceil(part * growth)) for whole, part in zip(frame, tile, strict=True)
    )
    regions = [(x1, y1, x2, y2) for y1, y2 in down for x1, x2 in across]
    return regions if len(regions) > 1 else []


def _intervals(whole: int, part: int) -> list[tuple[int, int]]:
    if whole <= part * 1.1:  # a second tile would show almost the same
        return [(0, whole)]
    steps = math.ceil((whole - part) / (part * (1 - OVERLAP)) - 1e-9)
    starts = [round(step * (whole - part) / steps) for step in range(steps + 1)]
    return [(start, start + part) for start in starts]
