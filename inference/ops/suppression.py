"""Non-maximum suppression: TensorFlow's, hard and soft, and ONNX's, by image and class."""

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import FLOAT, integer, require_indices, require_kind, require_rank
from tercel.inference.ops.registry import operator


def overlaps(first: Array, second: Array) -> Array:
    """The IoU of each of `first` with each of `second`, all given as low corner, high corner.

    It is 0 or NaN where either has no area.
    """
    a, b = first.T.copy()[:, :, None], second.T.copy()[:, None]
    sides = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    shared = sides[0] * sides[1]
    a_sides, b_sides = a[2:] - a[:2], b[2:] - b[:2]
    return np.asarray(shared / (a_sides[0] * a_sides[1] + b_sides[0] * b_sides[1] - shared))


def _suppression_shapes(node: Node) -> list[Shape]:
    boxes, scores, _, *settings = node.inputs
    require_kind(node, [FLOAT], boxes, scores, *settings, *node.outputs[1:-1])
    require_indices(node, node.outputs[0])
    require_indices(node, node.outputs[-1])
    fits = len(scores.shape) == 1 and boxes.shape == (scores.size, 4)
    node.require(fits, f"boxes {list(boxes.shape)} do not fit scores {list(scores.shape)}")
    node.require(all(tensor.size == 1 for tensor in settings), "its thresholds are not scalars")
    limit: Shape = (integer(node, 2),)
    return [limit, limit, ()] if node.op.endswith("V5") else [limit, ()]


@operator("NON_MAX_SUPPRESSION_V4", _suppression_shapes, 5)
@operator("NON_MAX_SUPPRESSION_V5", _suppression_shapes, 6)
def non_max_suppression(
    node: Node, boxes: Array, scores: Array, _limit: Array, *settings: Array
) -> list[Array]:
    """The indices kept, their scores (V5 only), and their count. Places past the count hold 0."""
    iou_threshold, score_threshold, sigma = (*(s.item() for s in settings), 0.0)[:3]
    corners = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    kept, kept_scores = np.zeros(node.output.shape, np.int64), np.zeros(node.output.shape)
    alive = np.flatnonzero(scores > score_threshold)
    scores, count = scores[alive], 0
    while len(alive) and count < len(kept):
        best = scores.argmax()
        kept[count], kept_scores[count] = alive[best], scores[best]
        count += 1
        iou = np.nan_to_num(overlaps(corners[alive[best], None], corners[alive])[0])
        if sigma > 0:
            scores = scores * np.exp(-0.5 / sigma * iou * iou)
        survives = (iou < iou_threshold) & (scores > score_threshold)
        survives[best] = False
        alive, scores = alive[survives], scores[survives]
    total = np.array(count)
    return [kept, kept_scores, total] if node.op.endswith("V5") else [kept, total]


def _batched_shape(node: Node) -> Shape:
    """Only a run shows the shape. Its result is left on the output for the twin to return."""
    boxes, scores, most, *thresholds = node.inputs
    require_kind(node, [FLOAT], boxes, scores, *thresholds)
    require_indices(node, most)
    require_rank(node, scores, 3, 3)
    fits = boxes.shape == (scores.shape[0], scores.shape[2], 4)
    node.require(fits, f"boxes {list(boxes.shape)} do not fit scores {list(scores.shape)}")
    node.require(all(t.size == 1 for t in (most, *thresholds)), "its thresholds are not scalars")
    limit, iou_threshold, score_threshold = (t.value.item() for t in (most, *thresholds))

    pairs = boxes.value.reshape(*boxes.shape[:2], 2, 2)
    rows = []
    with np.errstate(all="ignore"):
        if node.options["centres"]:
            pairs = pairs[:, :, :1] + pairs[:, :, 1:] * np.array([[-0.5], [0.5]], np.float32)
        corners = np.sort(pairs, axis=2).reshape(boxes.shape)
        passing = scores.value > score_threshold
        for image, label in np.argwhere(passing.any(2)).tolist():
            alive = np.flatnonzero(passing[image, label])
            alive = alive[np.argsort(-scores.value[image, label, alive], kind="stable")]
            for _ in range(min(limit, len(alive))):
                best, alive = alive[0], alive[1:]
                rows.append((image, label, best))
                iou = overlaps(corners[image, best, None], corners[image, alive])[0]
                if not len(alive := alive[~(iou > iou_threshold)]):
                    break
    node.output.data = np.array(rows, np.int64).reshape(-1, 3)
    return node.output.data.shape


@operator("BATCHED_NMS", _batched_shape, 5, onnx_only=True)
def batched_nms(node: Node, *_arrays: Array) -> Array:
    """From boxes, scores, the most for a class, and the IoU and score thresholds.

    Gives a row of (image, class, box) for each that is kept, a class's best first.
    """
    return node.output.value
