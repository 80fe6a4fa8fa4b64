"""The areas of boxes, and of what they share."""

import numpy as np

from tercel.common.types import Array


def areas(boxes: Array) -> Array:
    return np.asarray((boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]))


def intersections(first: Array, second: Array) -> Array:
    """The areas that boxes share. The two broadcast against each other."""
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(
        first[..., :2], second[..., :2]
    )
    np.maximum(sides, 0, out=sides)
    return np.asarray(sides[..., 0] * sides[..., 1])
