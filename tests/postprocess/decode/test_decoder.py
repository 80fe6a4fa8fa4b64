"""The decoder's short cuts must select exactly what decoding every row in float selects."""

import numpy as np
import pytest

from tercel.inference.graph import Quantization, Tensor
from tercel.models.recipe.output_layout import fit_layout
from tercel.models.recipe.settings import NmsRecipe, OutputRecipe, OutputTensor
from tercel.postprocess.decode.decoder import Decoder
from tercel.postprocess.decode.nms import suppress
from tests.support.tracks import candidates

STORAGE = {"int8": (0.05, 40), "uint8": (0.05, 170), "int16": (2e-4, 0), "float32": None}
GRID, CLASSES = (6, 8), 5


def random_layout(dtype, channels_first):
    random = np.random.default_rng(0)
    real = np.concatenate(
        [random.uniform(1, 4, (1, *GRID, 4)), random.normal(-2, 2, (1, *GRID, CLASSES))], 3
    )
    stored, quantization = real.astype(dtype), None
    if STORAGE[dtype]:
        quantization = Quantization.per_tensor(*STORAGE[dtype])
        scale, zero_point, limits = (
            float(quantization.scales[0]),
            STORAGE[dtype][1],
            np.iinfo(dtype),
        )
        stored = np.clip(np.rint(real / scale) + zero_point, limits.min, limits.max).astype(dtype)
        real = (stored.astype(float) - zero_point) * scale
    real = (
        real.reshape(-1, 4 + CLASSES)
        if quantization
        else stored.reshape(-1, 4 + CLASSES).astype(float)
    )
    stored = stored.transpose(0, 3, 1, 2).copy() if channels_first else stored
    spec = OutputRecipe(
        tensors=(OutputTensor(0, ("box", "scores"), channels_first),),
        activation="sigmoid",
        box="distances",
        strides=(8,),
    )
    tensor = Tensor("y", stored.shape, stored.dtype, quantization)
    return fit_layout(spec, {"y": tensor}, (64, 48)), {"y": stored}, real


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("dtype", STORAGE)
def test_thresholds_in_stored_values_miss_nothing(dtype, multi_label, channels_first):
    layout, outputs, real = random_layout(dtype, channels_first)
    scores = (1 / (1 + np.exp(-real[:, 4:]))).astype(np.float32)
    best = np.arange(CLASSES) == scores.argmax(axis=1)[:, None]
    # Scores that occur are the thresholds at which rounding could lose a row.
    for threshold in (0, 0.01, 0.4, 1, *scores.max(axis=1)[:12].tolist()):
        found = Decoder(layout, threshold, multi_label=multi_label)(outputs)
        rows, classes = ((scores >= np.float32(threshold)) & (best | multi_label)).nonzero()
        np.testing.assert_array_equal(found.class_ids, classes)
        np.testing.assert_array_equal(found.scores, scores[rows, classes])
        centres = np.stack([rows % 8, rows // 8], axis=1) + 0.5
        boxes = 8 * np.hstack([centres - real[rows, :2], centres + real[rows, 2:4]])
        np.testing.assert_allclose(found.boxes, boxes)


def test_deferred_boxes_are_asked_for_only_where_a_wanted_class_passes():
    tensors = {name: Tensor(name, (1, 2, 3, 4), np.dtype("f4")) for name in ("boxes", "scores")}
    spec = OutputRecipe(
        tensors=(OutputTensor(0, ("box",)), OutputTensor(1, ("scores",))),
        box="distances",
        strides=(8,),
    )
    outputs = {"boxes": np.full((1, 2, 3, 4), np.nan, "f4"), "scores": np.zeros((1, 2, 3, 4), "f4")}
    outputs["scores"][0, 1, 2, 3] = outputs["scores"][0, 0, 1, 0] = 0.9

    def complete(masks):
        assert np.argwhere(masks["boxes"]).tolist() == [[1, 2]]
        outputs["boxes"][0, masks["boxes"]] = 1

    decoder = Decoder(fit_layout(spec, tensors, (24, 16)), 0.5, classes=[3], deferred=["boxes"])
    assert decoder(outputs, complete).boxes.tolist() == [[12, 4, 28, 20]]


def test_rows_that_are_not_boxes_are_dropped():
    rows = np.float32(
        [[[5, 5, 9, 9], [5, 5, 4, 9], [5, 5, np.nan, 9], [5, 5, np.inf, 9], [5, 5, 9, 9]]]
    )
    listed = np.concatenate([rows, np.float32([[[0.9, 1]] * 4 + [[0.9, -1]]])], axis=2)
    spec = OutputRecipe(tensors=(OutputTensor(0, ("box", "score", "class")),), box="corners")
    layout = fit_layout(spec, {"y": Tensor("y", listed.shape, listed.dtype)}, (16, 16))
    assert Decoder(layout, 0.5)({"y": listed}).boxes.tolist() == [[5, 5, 9, 9]]


def overlap(a, b):
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


@pytest.mark.parametrize("method", ["per-class", "across-classes"])
@pytest.mark.parametrize("iou", [0, 0.3, 0.7, 1])
def test_nms_equals_its_definition_and_breaks_ties_by_order(method, iou):
    random = np.random.default_rng(0)
    corners = random.uniform(-50, 50, (150, 2))
    boxes = np.hstack([corners, corners + random.uniform(20, 60, (150, 2))])
    scores, classes = np.float32(random.integers(8, size=150) / 8), random.integers(3, size=150)
    kept = []
    for row in sorted(range(150), key=lambda row: -scores[row]):
        rivals = [k for k in kept if method == "across-classes" or classes[k] == classes[row]]
        if all(overlap(boxes[row], boxes[rival]) <= iou for rival in rivals):
            kept.append(row)
    found = suppress(candidates(boxes, scores, classes), NmsRecipe(method=method, iou=iou))
    np.testing.assert_array_equal(found.boxes, boxes[kept])


def test_weighted_nms_averages_boxes_and_key_points_and_keeps_the_best_score():
    boxes = np.array([[0, 0, 10, 10], [50, 50, 60, 60], [4, 0, 14, 10]], float)
    faces = candidates(boxes, np.float32([0.25, 0.5, 0.75]), np.zeros(3, int), boxes[:, None, :2])
    found = suppress(faces, NmsRecipe(method="weighted", iou=0.3))
    assert found.boxes.tolist() == [[3, 0, 13, 10], [50, 50, 60, 60]]
    assert found.keypoints.tolist() == [[[3, 0]], [[50, 50]]]
    assert found.scores.tolist() == [0.75, 0.5]


def test_cells_of_different_classes_stay_apart():
    corners = np.array([[8, 0], [0, 8], [8, 8], [24, 0]], float)
    cells = candidates(
        np.hstack([corners, corners + 8]), np.float32([6, 9, 7, 5]), np.array([0, 0, 4, 0])
    )
    found = suppress(cells, NmsRecipe(method="merge-cells"))
    assert found.boxes.tolist() == [[0, 0, 16, 16], [8, 8, 16, 16], [24, 0, 32, 8]]
    assert (found.scores.tolist(), found.class_ids.tolist()) == ([9, 7, 5], [0, 4, 0])
