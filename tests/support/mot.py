"""The corpus's MOT15 sequences: scoring a tracker on them, and the true counts of a line."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np

import tercel
from tercel.postprocess.overlap import areas, intersections

# As MOTChallenge states them.
RATES = {"pets09_s2l1": 7, "tud_stadtmitte": 25, "tud_campus": 25}
PETS_SIZE = (768, 576)


def read_rows(path):
    """Rows of frame, id, x1, y1, x2, y2 and confidence."""
    rows = np.loadtxt(path, delimiter=",")[:, :7]
    rows[:, 4:6] += rows[:, 2:4]
    return rows


def score_tracker(corpus, rates=RATES, fps=None):
    """A table of py-motmetrics' figures at IoU 0.5. With `fps`, frames are left out to reach it."""
    import motmetrics

    accumulators = []
    for name, rate in rates.items():
        truth, found = (read_rows(corpus / "tracking" / name / f) for f in ("gt.txt", "det.txt"))
        truth = truth[truth[:, 6] > 0]
        tracker, accumulator, last_slot = tercel.Tracker(), motmetrics.MOTAccumulator(True), -1
        for index in range(int(truth[:, 0].max())):
            if (slot := index * (fps or rate) // rate) == last_slot:
                continue
            last_slot = slot
            there, seen = truth[truth[:, 0] == index + 1], found[found[:, 0] == index + 1]
            detections = tercel.Detections(seen[:, 2:6], seen[:, 6], [0] * len(seen))
            tracked = tracker.update(detections, index / rate)
            shared = intersections(there[:, None, 2:6], tracked.boxes)
            iou = shared / (areas(there[:, None, 2:6]) + areas(tracked.boxes) - shared)
            distances = np.where(iou >= 0.5, 1 - iou, np.nan)
            accumulator.update(there[:, 1].astype(int), tracked.track_ids, distances)
        accumulators.append(accumulator)
    return motmetrics.metrics.create().compute_many(
        accumulators,
        metrics=["mota", "idf1", "num_switches", "num_false_positives", "num_misses"],
        names=list(rates),
        generate_overall=True,
    )


def true_paths(corpus):
    """The bottom centres of each person of the PETS clip, as fractions of the frame."""
    paths = defaultdict(list)
    for _, person, x1, _, x2, y2, _ in read_rows(corpus / "tracking/pets09_s2l1/gt.txt").tolist():
        paths[person].append(((x1 + x2) / 2 / PETS_SIZE[0], min(y2 / PETS_SIZE[1], 1)))
    return list(paths.values())


def true_crossings(paths, line):
    """Every step of the ground truth that meets the segment, with no hysteresis."""
    (ax, ay), (bx, by) = line
    counts = Counter({"in": 0, "out": 0})
    for path in paths:
        for (px, py), (qx, qy) in pairwise(path):
            before = (px - ax) * (by - ay) - (py - ay) * (bx - ax)
            after = (qx - ax) * (by - ay) - (qy - ay) * (bx - ax)
            start = (ax - px) * (qy - py) - (ay - py) * (qx - px)
            end = (bx - px) * (qy - py) - (by - py) * (qx - px)
            if (before > 0) != (after > 0) and start * end <= 0:
                counts["in" if after > 0 else "out"] += 1
    return dict(counts)


def trial_lines(seed=0):
    """Lines by kind, laid over the part of the PETS picture in which people walk."""
    rng = np.random.default_rng(seed)

    def through_a_point(length):
        centre, angle = rng.uniform((0.2, 0.3), (0.9, 0.7)), rng.uniform(0, np.pi)
        half = length / 2 * np.array([np.cos(angle), np.sin(angle)])
        return np.clip([centre - half, centre + half], 0, 1).round(3).tolist()

    return {
        "vertical": [[[x / 40, 0], [x / 40, 1]] for x in range(4, 37)],
        "horizontal": [[[0, y / 40], [1, y / 40]] for y in range(12, 37)],
        "diagonal": [through_a_point(1.2) for _ in range(40)],
        "short": [through_a_point(0.25) for _ in range(40)],
    }


def count_errors(paths, line, counted):
    """By how many the people counted `in` and `out` exceed the truth."""
    truth = true_crossings(paths, line)
    return [counted.get("person", {}).get(way, 0) - truth[way] for way in ("in", "out")]
