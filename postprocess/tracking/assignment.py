"""The best pairing of rows with columns, where few pairs are possible.

This is the Hungarian method by shortest augmenting paths. It visits only the possible pairs, so
objects that are far apart cost one step each.
"""

import heapq
import math

from tercel.common.types import Array


def assign(rows: Array, columns: Array, gains: Array) -> dict[int, int]:
    """The column of each paired row, for the largest total gain.

    The arguments list the possible pairs. Only those with a gain above 0 may be chosen.
    """
    useful = (gains > 0).nonzero()
    options: dict[int, dict[int, float]] = {}
    for row, column, gain in zip(
        rows[useful].tolist(), columns[useful].tolist(), gains[useful].tolist(), strict=True
    ):
        # Column ~row is the row's own, and stands for staying single.
        options.setdefault(row, {~row: 0.0})[column] = gain

    prices: dict[int, float] = {}
    owners: dict[int, int] = {}
    for row in options:
        _place(row, options, prices, owners)
    return {row: column for column, row in owners.items() if column >= 0}


def _place(
    row: int, options: dict[int, dict[int, float]], prices: dict[int, float], owners: dict[int, int]
) -> None:
    """Add a row, moving others along the chain that loses least.

    Prices are kept such that each placed row has the column that is best for it, net of price.
    """
    losses: dict[int, float] = {}
    came_from: dict[int, int | None] = {}
    settled: dict[int, float] = {}
    queue: list[tuple[float, int]] = []
    mover, base = row, 0.0
    column: int | None = None
    while True:
        for other, gain in options[mover].items():
            loss = base - gain + prices.get(other, 0.0)
            if other not in settled and loss < losses.get(other, math.inf):
                losses[other], came_from[other] = loss, column
                heapq.heappush(queue, (loss, other))
        while column is None or column in settled:
            least, column = heapq.heappop(queue)
        settled[column] = least
        if column not in owners:
            break
        mover = owners[column]
        base = least + options[mover][column] - prices.get(column, 0.0)

    for other, loss in settled.items():
        prices[other] = prices.get(other, 0.0) + least - loss
    while (previous := came_from[column]) is not None:
        owners[column], column = owners[previous], previous
    owners[column] = row
