"""How far two models' detections agree, with no labels to go by."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tercel.common.types import Array
from tercel.postprocess.detections import Detections
from tercel.postprocess.overlap import areas, intersections

WEAKEST = 0.03  # the score down to which both models must be run
NOTABLE = 0.1  # weaker detections serve only as matches
_SAME_OBJECT = 0.5  # IoU


class Agreement(NamedTuple):
    """The scores of detections matched one to one. One with no match is paired with 0."""

    expected: Array
    found: Array

    @classmethod
    def of(cls, expected: Sequence[Detections], found: Sequence[Detections]) -> "Agreement":
        pairs = [pair for frame in zip(expected, found, strict=True) for pair in _matched(*frame)]
        return cls(*np.array(pairs).reshape(-1, 2).T)

    @property
    def score_error(self) -> float:
        """The mean difference between a pair's scores."""
        errors = np.abs(self.expected - self.found)[np.maximum(*self) >= NOTABLE]
        return float(errors.mean()) if errors.size else 0.0

    def counts(self, score: float) -> tuple[int, int, int]:
        """At this threshold: how many were expected, how many of those found, and how many more."""
        expected, found = self.expected >= score, self.found >= score
        return int(expected.sum()), int((expected & found).sum()), int((found & ~expected).sum())


def _matched(expected: Detections, found: Detections) -> list[tuple[float, float]]:
    """Each expected detection, best first, takes the free one of its class that overlaps most."""
    shared = intersections(expected.boxes[:, None], found.boxes[None])
    ious = shared / (areas(expected.boxes)[:, None] + areas(found.boxes) - shared)
    ious *= (expected.class_ids[:, None] == found.class_ids) & (ious >= _SAME_OBJECT)
    free, pairs = np.ones(len(found), bool), []
    for score, overlaps in zip(expected.scores.tolist(), ious, strict=True):
        # Weighted by score, so that a weak near-duplicate does not take the place of the best.
        merits = overlaps * free * np.minimum(found.scores, score)
        if merits.any():
            free[best := merits.argmax()] = False
            pairs.append((score, float(found.scores[best])))
        else:
            pairs.append((score, 0.0))
    return pairs + [(0.0, score) for score in found.scores[free].tolist()]
