"""Pictures that the footage lacks, so that the ranges also hold for scenes that it does not show.

A channel that one scene never excites would get a range too small for the next scene, and would
saturate there. So the network is also shown the footage in other light and at other distances, and
pictures of overlapping shapes ("dead leaves"), which have the statistics of photos but more colour
and contrast than most.
"""

import cv2
import numpy as np

from tercel.common.types import Array, Size

_LEAVES = 400


def varied(picture: Array, rng: np.random.Generator) -> Array:
    """The picture moved, turned, zoomed and in other light."""
    height, width = picture.shape[:2]
    centre = (rng.uniform(0.2, 0.8) * width, rng.uniform(0.2, 0.8) * height)
    turn = rng.normal(0, 10) + 90 * rng.choice([0, 0, 0, 0, 1, -1])
    matrix = cv2.getRotationMatrix2D(centre, turn, 2 ** rng.uniform(-0.8, 1.8))
    moved = cv2.warpAffine(picture, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
    if rng.random() < 0.5:
        moved = cv2.flip(moved, 1)

    # Each colour is stretched to the full range, so that dim footage stands in for daylight too.
    low, high = np.percentile(moved[::8, ::8], [2, 98], axis=(0, 1))
    levels = (np.arange(256)[:, None] - low) / np.maximum(high - low, 8)
    table = 255 * levels.clip(0, 1) ** (2 ** rng.uniform(-0.7, 0.7)) * rng.uniform(0.8, 1.2, 3)
    lit = cv2.LUT(moved, table.clip(0, 255).astype(np.uint8)[None])
    return np.ascontiguousarray(lit[..., rng.permutation(3)] if rng.random() < 0.3 else lit)


def dead_leaves(size: Size, rng: np.random.Generator) -> Array:
    """Ellipses, boxes and stripes, from large to small."""
    width, height = size
    picture = np.full((height, width, 3), rng.integers(256, size=3), np.uint8)
    vividness, count = rng.random(), int(_LEAVES * rng.uniform(0.05, 1))
    for rank in range(1, count + 1):
        grey = rng.uniform(-30, 285)
        colour = (grey + vividness * (rng.uniform(-30, 285, 3) - grey)).clip(0, 255).tolist()
        centre = rng.random(2) * size
        sides = max(size) / rank**0.7 * 2 ** rng.uniform(-2, 0.5, 2)
        angle = rng.uniform(0, 180) * (rng.random() < 0.6)
        kind = rng.random()
        if kind < 0.5:
            box = (tuple(centre), tuple(sides), angle)
            cv2.ellipse(picture, box, colour, cv2.FILLED, cv2.LINE_AA)
            continue
        stripes = 1 if kind < 0.9 else int(rng.integers(3, 12))
        across = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))]) * sides[0]
        for stripe in range(stripes):
            middle, bar = (
                centre + across * stripe / stripes,
                (sides[0] / (2 * stripes - 1), sides[1]),
            )
            corners = cv2.boxPoints((tuple(middle), bar, angle)).astype(np.int32)
            cv2.fillConvexPoly(picture, corners, colour, cv2.LINE_AA)
    grain = rng.standard_normal((height, width, 1), np.float32) * rng.uniform(0, 12)
    return np.asarray((picture + grain).clip(0, 255).astype(np.uint8))
