"""Precision, recall and the best score, on boxes few enough to count by hand."""

from pathlib import Path

import numpy as np
import pytest

from tercel.app.tools.evaluation.annotations import Annotations, Image, Object
from tercel.app.tools.evaluation.metrics import THRESHOLDS, Found, score


def box(place):
    return (20.0 * place, 0.0, 10.0, 10.0)


def scored(objects, detections):
    """Objects are (category, place, is a crowd), and detections (category, place, score)."""
    truth = [Object(0, category, box(place), *crowd) for category, place, *crowd in objects]
    annotations = Annotations(Path(), Path(), [Image(0, "a.jpg")], [], truth)
    boxes = np.array([box(place) for _, place, _ in detections]).reshape(-1, 4)
    scores = np.array([value for *_, value in detections], np.float32)
    return score(annotations, {1, 2, 3}, [Found(0, boxes, scores, [d[0] for d in detections])])


def at_best(quality):
    figures = quality.figures(quality.curve.best)
    return THRESHOLDS[quality.curve.best], figures["precision"], figures["recall"]


def test_the_best_score_is_over_the_boxes_of_all_classes():
    # From the top: right, a duplicate, right, right, wrong, wrong, wrong, right.
    detections = [(1, 0, 0.9), (1, 0, 0.8), (2, 3, 0.7), (1, 1, 0.6238)]
    detections += [(1, 7, 0.5), (2, 0, 0.4), (1, 8, 0.3), (1, 2, 0.2)]
    whole, classes = scored([(1, 0), (1, 1), (1, 2), (2, 3)], detections)
    assert at_best(whole) == (0.623, 3 / 4, 3 / 4)
    first, second = (classes[category].figures(whole.curve.best) for category in (1, 2))
    assert (first["precision"], first["recall"]) == (2 / 3, 2 / 3)
    assert second == pytest.approx({"ap": 1, "ap50": 1, "precision": 1, "recall": 1})
    # Of the 101 recalls that COCO samples, 34 have precision 1, 33 have 2/3 and 34 have 1/2.
    assert first["ap"] == pytest.approx((34 + 22 + 17) / 101)
    assert whole.ap == pytest.approx((first["ap"] + 1) / 2)


def test_equal_scores_are_kept_or_dropped_together():
    whole, _ = scored([(1, 0), (1, 1)], [(1, 0, 0.7), (1, 1, 0.7), (1, 5, 0.7)])
    assert at_best(whole) == (0.7, 2 / 3, 1)


def test_a_crowd_counts_neither_way_and_a_class_without_objects_only_against_precision():
    whole, classes = scored([(1, 0), (2, 1, True)], [(2, 1, 0.9), (3, 4, 0.8), (1, 0, 0.5)])
    assert list(classes) == [1]
    assert whole.ap == pytest.approx(1)
    assert at_best(whole) == (0.5, 1 / 2, 1)


def test_only_ap_stops_at_100_boxes():
    whole, _ = scored([(1, n) for n in range(125)], [(1, n, 0.5) for n in range(125)])
    assert whole.ap == pytest.approx(81 / 101)
    assert at_best(whole) == (0.5, 1, 1)


@pytest.mark.parametrize("detections", [[], [(1, 5, 0.9)]])
def test_without_a_right_box_there_is_no_best_score(detections):
    whole, _ = scored([(1, 0)], detections)
    assert whole.curve.best is None
    assert whole.figures(None) == {"ap": 0, "ap50": 0, "precision": None, "recall": 0}
