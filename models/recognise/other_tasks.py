"""Naming the models that are not box detectors, so that none is ever read as one."""

from tercel.inference.graph import Tensor
from tercel.inference.ops.detection import DETECTION_POSTPROCESS
from tercel.models.recognise.dense import find_dense
from tercel.models.recognise.evidence import Evidence

CLASSIFIER = "an image classifier"
POSE = "a pose (key point) model"
SEGMENTATION = "a segmentation model"
ORIENTED = "an oriented-box model"

_ULTRALYTICS_TASKS = {
    "classify": CLASSIFIER,
    "pose": POSE,
    "segment": SEGMENTATION,
    "semantic": SEGMENTATION,
    "obb": ORIENTED,
}
_COCO_KEYPOINTS = 17
_MASK_WEIGHTS = 32


def other_task(evidence: Evidence) -> str | None:
    """What the model is, if it is known to be something other than a box detector."""
    if (
        DETECTION_POSTPROCESS in evidence.ops
        or evidence.metadata.decoding
        or evidence.has_query_decoder
    ):
        return None
    task = str(evidence.metadata.ultralytics.get("task", "detect"))
    if task != "detect":
        return _ULTRALYTICS_TASKS.get(task, f"a model for the task {task!r}")
    shapes = [tensor.shape for tensor in evidence.outputs]
    extents = [[extent for extent in shape if extent != 1] for shape in shapes]
    if len(shapes) == 1 and len(extents[0]) <= 1 and not evidence.selects_rows:
        return CLASSIFIER
    if any(_is_mask(evidence, tensor) for tensor in evidence.outputs):
        return SEGMENTATION
    if extents == [[_COCO_KEYPOINTS, 3]] or shapes == [(1, 6, 3 * _COCO_KEYPOINTS + 5)]:
        return POSE  # MoveNet
    maps = {shape[-1] for shape in shapes if len(shape) == 4}
    if maps >= {_COCO_KEYPOINTS, 2 * _COCO_KEYPOINTS}:
        return POSE  # PoseNet's heat maps and offsets
    return _by_extra_columns(evidence) if len(shapes) == 1 else None


def _is_mask(evidence: Evidence, tensor: Tensor) -> bool:
    """A map as fine as the picture, or YOLO's mask prototypes beside a table of boxes."""
    shape = tensor.shape
    if len(shape) not in (3, 4):
        return False
    beside_table = any(len(other.shape) == 3 for other in evidence.outputs if other is not tensor)
    for grid, channels in ((shape[1:3], shape[-1]), (shape[-2:], shape[1])):
        stride = evidence.stride_of(*grid)
        if stride == 1 or (stride == 4 and beside_table and channels % 8 == 0 and len(shape) == 4):
            return True
    return False


def _by_extra_columns(evidence: Evidence) -> str | None:
    """YOLO's models for other tasks append columns to a detector's."""
    shape = evidence.outputs[0].shape
    if evidence.selects_rows:
        extra = shape[-1] - 6 if len(shape) == 3 else 0
        if extra == 1 and any(len(level) == 3 for level in evidence.levels):
            return ORIENTED
        if extra == _MASK_WEIGHTS:
            return SEGMENTATION
        with_points = extra == 3 * _COCO_KEYPOINTS or len(next(iter(evidence.levels), ())) == 3
        return POSE if extra > 1 and with_points else None
    dense = find_dense(evidence, 0)
    if dense and not dense.kinds and not evidence.metadata.labels:
        return POSE if dense.width == 5 + 3 * _COCO_KEYPOINTS else None
    if dense is None or not dense.decoded:
        return None
    if dense.is_like("vv..1?s+[vs]*v[vs]*"):
        return POSE
    if dense.is_like("vv..s+[cr]"):
        return ORIENTED
    return SEGMENTATION if dense.is_like("vv..s+r+") else None
