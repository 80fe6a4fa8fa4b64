"""Where a track was before it had an id, so that a crossing at that time is not lost.

Records do not link such boxes to the track, and leave them out while they are weak. So the box of
another object must not be taken for them: a parked car would seem to have come from next door.
"""

import math
from collections import deque
from collections.abc import Sequence
from functools import cache

import numpy as np

from tercel.common.types import Array
from tercel.postprocess.overlap import areas
from tercel.postprocess.tracking.lifetime import has_lasted_to_confirm
from tercel.postprocess.tracking.neighbours import by_row, near

Box = Sequence[float]

_REMEMBERED_FRAMES = 16
# In sizes of the box.
_REACH = (1.5, 4.0)  # the most that it moves until it is confirmed, and further in a second
_SAME_PLACE = 0.25
_DOUBT_OF_AGE = 0.5  # by how much better a box that is a second older must fit


class Origins:
    def __init__(self) -> None:
        self._frames: deque[tuple[float, dict[int, Box]]] = deque(maxlen=_REMEMBERED_FRAMES)

    def remember(self, time: float, untracked: list[Box]) -> None:
        self._frames.append((time, dict(enumerate(untracked))))

    def claim(
        self, confirmed: Sequence[Box], time: float, since: float, present: Sequence[Box]
    ) -> list[tuple[float, Box] | None]:
        """When and where each track that is confirmed now began. `present` is all of this frame."""
        earlier = [
            (when, box, untracked, key)
            for when, untracked in self._frames
            if when >= since and has_lasted_to_confirm(when, time)
            for key, box in untracked.items()
        ]
        boxes = [box for _, box, _, _ in earlier]
        ages = [min(time - when, 1.0) for when, _, _, _ in earlier]
        reaches = [_REACH[0] + _REACH[1] * age for age in ages]
        candidates: list[list[tuple[float, int, float]]] = [[] for _ in confirmed]
        for row, others in enumerate(_neighbours(boxes, confirmed, reaches)):
            for other in others:
                if (distance := apart(confirmed[other], boxes[row])) <= reaches[row]:
                    candidates[other].append((distance + _DOUBT_OF_AGE * ages[row], row, distance))
        standing = _neighbours(boxes, present, [_SAME_PLACE] * len(boxes))

        @cache
        def vacated(row: int) -> float:
            """How far it is from that earlier box to the nearest present one."""
            return min((apart(boxes[row], present[i]) for i in standing[row]), default=math.inf)

        def take_best(fits: list[tuple[float, int, float]]) -> tuple[float, Box] | None:
            for _, row, distance in sorted(fits):
                when, box, untracked, key = earlier[row]
                # What still stands there has not come here.
                if key in untracked and vacated(row) >= min(distance, _SAME_PLACE):
                    del untracked[key]
                    return when, box
            return None

        return [take_best(fits) for fits in candidates]


def _neighbours(boxes: Sequence[Box], others: Sequence[Box], most: list[float]) -> list[list[int]]:
    """For each box, the others that may be no further `apart` from it than its `most`."""
    ours, theirs = (np.array(group, np.float64).reshape(-1, 4) for group in (boxes, others))

    def reach() -> Array:
        sizes = np.maximum(np.sqrt(np.abs(areas(ours))), 1.0)
        return np.asarray(sizes * most)[:, None]

    return by_row(near(ours[:, :2], theirs[:, :2], reach), len(boxes))


def apart(box: Box, other: Box) -> float:
    """How far the corners are from each other's, in sizes of the smaller box."""
    size = math.sqrt(min(abs((b[2] - b[0]) * (b[3] - b[1])) for b in (box, other)))
    return max(math.dist(box[:2], other[:2]), math.dist(box[2:], other[2:])) / max(size, 1.0)
