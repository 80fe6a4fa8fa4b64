"""Finding the pairs that are close enough to matter, without trying every pair.

A search returns rows of its first argument and of its second, as two arrays, ordered by the first
and then by the second. It may return further pairs, so the caller still judges each.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from tercel.common.errors import InputError
from tercel.common.types import Array

Pairs = tuple[Array, Array]

MOST_PAIRS = 2_000_000  # in one search, to bound its memory
FEW_PAIRS = 2500  # up to here, judging them all is quicker than searching


class CrowdError(InputError):
    """A frame has too many boxes within reach of each other."""


def near(centres: Array, points: Array, reach: Callable[[], Array]) -> Pairs:
    """Each centre with the points that are within its reach along both axes.

    `reach` gives one distance for each centre, or one for each axis. It is a function, so that a
    frame with few objects need not work it out.
    """
    if len(centres) * len(points) <= FEW_PAIRS:
        return _all_pairs(len(centres), len(points))
    distances = reach() * 1.001  # so that rounding loses no pair
    rows, columns = _within(centres - distances, centres + distances, points)
    return np.divmod(np.sort(rows * len(points) + columns), len(points))


def overlapping(first: Array, second: Array) -> Pairs:
    """The boxes that share any area."""
    if len(first) * len(second) <= FEW_PAIRS:
        return _all_pairs(len(first), len(second))
    # Of two such boxes, the larger has the other's top left corner within its own longer side.
    rows, columns = _corners_near(first, second)
    more_columns, more_rows = _corners_near(second, first)
    pairs = np.concatenate([rows * len(second) + columns, more_rows * len(second) + more_columns])
    pairs.sort()
    return np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(second))


def by_row(pairs: Pairs, count: int) -> list[list[int]]:
    """For each of `count` rows, those that it is paired with."""
    rows, columns = pairs
    starts, listed = rows.searchsorted(np.arange(count + 1)).tolist(), columns.tolist()
    return [listed[starts[row] : starts[row + 1]] for row in range(count)]


@lru_cache(maxsize=64)
def _all_pairs(rows: int, columns: int) -> Pairs:
    pairs = np.indices((rows, columns)).reshape(2, -1)
    pairs.flags.writeable = False
    return pairs[0], pairs[1]


def _corners_near(boxes: Array, others: Array) -> Pairs:
    longer = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
    return _within(boxes[:, :2] - longer, boxes[:, 2:], others[:, :2])


def _within(lows: Array, highs: Array, points: Array) -> Pairs:
    """Each window with the points in it, in no order.

    The points are cut into horizontal strips, as high as the average window, and sorted by x within
    each. A window then covers one run of points in each of a few strips. Coordinates are replaced
    by their ranks first, so the strips are thin where the crowd is dense.
    """
    count = len(points)
    x, left, right = _ranks(points[:, 0], lows[:, 0], highs[:, 0])
    y, top, bottom = _ranks(points[:, 1], lows[:, 1], highs[:, 1])
    height = max(1, int((bottom - top).mean()))
    places = y // height * count + x
    order = places.argsort()
    places = places[order]

    windows, strips = _ranges(top // height, (bottom - 1) // height + 1)
    starts = places.searchsorted(strips * count + left[windows])
    ends = places.searchsorted(strips * count + right[windows])
    if (ends - starts).sum() > MOST_PAIRS:
        raise CrowdError(
            f"a frame is too crowded to track, with over {MOST_PAIRS:,} pairs of boxes near each"
            " other; detect with a higher score or a lower --max-detections."
        )
    runs, covered = _ranges(starts, ends)
    rows, columns = windows[runs], order[covered]
    inside = (top[rows] <= y[columns]) & (y[columns] < bottom[rows])
    return rows[inside], columns[inside]


def _ranks(values: Array, lows: Array, highs: Array) -> tuple[Array, Array, Array]:
    """The rank of each value, and the start and end of the ranks that each interval holds."""
    order = values.argsort()
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    ordered = values[order]
    return ranks, ordered.searchsorted(lows), ordered.searchsorted(highs, "right")


def _ranges(starts: Array, ends: Array) -> Pairs:
    """All the numbers of each `range(start, end)`, after the row that each is from."""
    lengths = ends - starts
    rows = np.repeat(np.arange(len(starts)), lengths)
    return rows, np.arange(len(rows)) + (ends - lengths.cumsum())[rows]
