"""Joining what was found in the whole frame and in its overlapping tiles."""

from collections.abc import Sequence

import numpy as np

from tercel.common.types import Region, Size
from tercel.postprocess.detections import Detections, join, take
from tercel.postprocess.overlap import areas, intersections

_SAME_OBJECT = 0.5  # IoU
_PIECE_OF = 0.6  # the share of a cut-off box that lies within another
_AT_EDGE = 0.01  # of a tile's side


def merge_views(
    views: Sequence[tuple[Region, Detections]], frame: Size, *, per_class: bool
) -> Detections:
    """One detection for each object, best first, from boxes in frame pixels.

    A box at an inner edge of its tile may show only a piece of its object. It gives way to any box
    that was seen whole, whatever their scores. Boxes of one view never suppress each other, since
    they have been through the model's own NMS.
    """
    found = join([part for _, part in views])
    boxes, scores, class_ids = found.boxes, found.scores, found.class_ids
    origin = np.repeat(np.arange(len(views)), [len(part) for _, part in views])
    tiles = np.array([region for region, _ in views])[origin]
    margins = _AT_EDGE * np.tile(tiles[:, 2:] - tiles[:, :2], 2)
    inner = tiles != (0, 0, *frame)
    cut_off = (inner & (np.abs(boxes - tiles) <= margins)).any(axis=1)

    sizes = areas(boxes)
    pending = np.lexsort((-scores, cut_off))
    kept = []
    while len(pending):
        best, pending = pending[0], pending[1:]
        shared = intersections(boxes[best], boxes[pending])
        same = shared > _SAME_OBJECT * (sizes[best] + sizes[pending] - shared)
        piece = cut_off[pending] & (shared > _PIECE_OF * sizes[pending])
        # A weak box must not suppress a strong piece, which may be all that shows of its object.
        piece &= scores[best] >= scores[pending] / 2
        drop = (same | piece) & (origin[pending] != origin[best])
        if per_class:
            drop &= class_ids[pending] == class_ids[best]
        twins = pending[drop & same & (class_ids[pending] == class_ids[best])]
        scores[best] = scores[twins].max(initial=scores[best])
        kept.append(best)
        pending = pending[~drop]
    rows = np.array(kept, np.intp)
    return take(found, rows[np.argsort(-scores[rows], kind="stable")])
