"""TFLite_Detection_PostProcess: decodes an SSD's boxes against its anchors and suppresses overlaps.

A box can only be suppressed by a better one, so candidates are decoded and compared in small
batches, best first, until enough are kept. Most anchors are never decoded.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from tercel.common.types import Array
from tercel.inference.arithmetic import dequantize
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import FLOAT, QUANTIZED, require_kind, require_rank
from tercel.inference.ops.registry import operator
from tercel.inference.ops.suppression import overlaps

DETECTION_POSTPROCESS = "TFLite_Detection_PostProcess"

_FIRST_BATCH, _LARGEST_BATCH = 32, 256
_LANES = 47  # a prime, so that each lane has anchors of every shape
_FEW_COLUMNS = 8


@dataclass(frozen=True)
class DetectionOptions:
    """The operator's options under their own names. The defaults apply where a file has none."""

    max_detections: int = 0
    max_classes_per_detection: int = 0
    detections_per_class: int = 100
    use_regular_nms: bool = False
    num_classes: int = 0
    nms_score_threshold: float = 0.0
    nms_iou_threshold: float = 0.0
    y_scale: float = 0.0
    x_scale: float = 0.0
    h_scale: float = 0.0
    w_scale: float = 0.0

    @classmethod
    def of(cls, node: Node) -> "DetectionOptions":
        values = {}
        for name, default in vars(cls()).items():
            value = node.options.get(name, default)
            if math.isnan(value) or (math.isinf(value) and not isinstance(default, float)):
                raise node.error(f"its {name} is {value}")
            values[name] = type(default)(value)
        return cls(**values)


def _detection_shapes(node: Node) -> list[Shape]:
    options = DetectionOptions.of(node)
    codes, scores, anchors = node.inputs
    for tensor, rank in ((codes, 3), (scores, 3), (anchors, 2)):
        require_kind(node, [FLOAT, QUANTIZED], tensor)
        require_rank(node, tensor, rank, rank)
    require_kind(node, [FLOAT], *node.outputs)
    count = anchors.shape[0]
    node.require(
        codes.shape[:2] == scores.shape[:2] == (1, count)
        and codes.shape[2] >= anchors.shape[1] == 4,
        f"boxes {list(codes.shape)} and scores {list(scores.shape)} do not fit"
        f" anchors {list(anchors.shape)}",
    )
    classes = options.num_classes
    node.require(count, "it has no anchors")
    node.require(classes > 0 and scores.shape[2] - classes in (0, 1), f"it has {classes} classes")
    limits = options.max_detections, options.max_classes_per_detection, options.detections_per_class
    node.require(min(limits) > 0, "a limit on its detections is under 1")
    node.require(0 < options.nms_iou_threshold <= 1, "its IoU threshold is outside 0 to 1")
    rows = options.max_detections * options.max_classes_per_detection
    return [(1, rows, 4), (1, rows), (1, rows), (1,)]


def _best_first(scores: Array, threshold: float) -> Iterator[Array]:
    """Batches of the indices whose score reaches `threshold`. Ties go to the lower index."""
    # Deal the scores into interleaved lanes, and take the least of the lanes' maxima. Some dozens
    # of scores lie above it, and the rest are sorted only if those do not suffice. `np.partition`
    # would be slow where most scores are equal.
    lanes = scores[: len(scores) - len(scores) % _LANES].reshape(-1, _LANES)
    leading = scores > lanes.max(0, initial=threshold).min()
    size = _FIRST_BATCH
    for is_first in (True, False):
        (indices,) = (leading if is_first else (scores >= threshold) & ~leading).nonzero()
        ranked = indices[(-scores[indices]).argsort(kind="stable")]
        while len(ranked):
            yield ranked[:size]
            ranked, size = ranked[size:], min(2 * size, _LARGEST_BATCH)


def _suppress(
    scores: Array, decode: Callable[[Array], Array], options: DetectionOptions, limit: int
) -> tuple[list[int], Array]:
    """The anchors that greedy suppression keeps, and their boxes."""
    kept: list[int] = []
    kept_boxes = np.empty((0, 4), np.float32)
    for anchors in _best_first(scores, options.nms_score_threshold):
        boxes = decode(anchors)
        clashes = overlaps(np.concatenate([kept_boxes, boxes]), boxes) > options.nms_iou_threshold
        suppressed, among = np.asarray(clashes[: len(kept)].any(0)), clashes[len(kept) :]
        chosen: list[int] = []
        for candidate in range(len(anchors)):
            if not suppressed[candidate]:
                chosen.append(candidate)
                if len(kept) + len(chosen) == limit:
                    break
                suppressed |= among[candidate]
        kept += anchors[chosen].tolist()
        kept_boxes = np.concatenate([kept_boxes, boxes[chosen]])
        if len(kept) == limit:
            break
    return kept, kept_boxes


def _row_maxima(rows: Array, first: int) -> Array:
    """`rows[:, first:].max(1)`, without the cost that NumPy's reduction has for each short row."""
    width = rows.shape[1]
    if width <= _FEW_COLUMNS:
        return np.asarray(reduce(np.maximum, rows.T[first:]))
    bounds = np.arange(0, rows.size, width).repeat(1 + first)
    bounds[first :: 1 + first] += first
    return np.maximum.reduceat(rows.reshape(-1), bounds)[first :: 1 + first]


@operator(DETECTION_POSTPROCESS, _detection_shapes, 3)
def detection_postprocess(node: Node, codes: Array, stored: Array, anchors: Array) -> list[Array]:
    options = DetectionOptions.of(node)
    codes_tensor, scores_tensor, anchors_tensor = node.inputs
    scales = np.array([options.y_scale, options.x_scale, options.h_scale, options.w_scale])
    stored = stored[0]
    first_class = stored.shape[1] - options.num_classes  # past the background

    def decode(chosen: Array) -> Array:
        offsets = dequantize(codes[0, chosen, :4], codes_tensor) / scales
        priors = dequantize(anchors[chosen], anchors_tensor)
        centres = (offsets[:, :2] * priors[:, 2:] + priors[:, :2]).astype(np.float32)
        halves = (0.5 * np.exp(offsets[:, 2:]) * priors[:, 2:]).astype(np.float32)
        return np.concatenate([centres - halves, centres + halves], axis=1)

    boxes, classes, scores = (np.zeros(t.shape[1:], np.float32) for t in node.outputs[:3])
    if options.use_regular_nms:
        by_class = dequantize(stored[:, first_class:].T, scores_tensor)
        limit = min(options.detections_per_class, options.max_detections)
        found = [
            (row[anchor], label, box)
            for label, row in enumerate(by_class)
            for anchor, box in zip(*_suppress(row, decode, options, limit), strict=True)
        ]
        found = sorted(found, key=lambda entry: -entry[0])[: options.max_detections]
        for i, entry in enumerate(found):
            scores[i], classes[i], boxes[i] = entry
        return [boxes, classes, scores, np.array(len(found))]

    best = dequantize(_row_maxima(stored, first_class), scores_tensor)
    kept, kept_boxes = _suppress(best, decode, options, options.max_detections)
    rows = dequantize(stored[kept, first_class:], scores_tensor)
    each = options.max_classes_per_detection
    labels = (-rows).argsort(kind="stable")[:, :each] if each > 1 else rows.argmax(1)[:, None]
    filled = np.s_[: len(kept), : labels.shape[1]]
    boxes.reshape(-1, each, 4)[filled] = kept_boxes[:, None]
    classes.reshape(-1, each)[filled] = labels
    scores.reshape(-1, each)[filled] = rows[np.arange(len(kept))[:, None], labels]
    return [boxes, classes, scores, np.array(len(kept))]
