import numpy as np
import pytest

from tests.support.agreement import agrees, assert_close, fed, one_operator, run
from tests.support.models import run_litert, to_tflite

POSTPROCESS = "TFLite_Detection_PostProcess"


def ssd_heads(seed, dtype, anchors=400, columns=5, size=0.3):
    """Crowded boxes, and scores with many ties."""
    rng = np.random.default_rng(seed)
    priors = np.hstack([rng.random((anchors, 2)), rng.uniform(size, 2 * size, (anchors, 2))])
    codes = rng.integers(100, 156, (1, anchors, 6))
    scores = rng.integers(0, 40, (1, anchors, columns)) * 6
    if dtype == "float32":
        return fed((codes - 128) / 16, dtype), fed(scores / 256, dtype), priors
    return (
        fed(codes[..., :4], dtype, scale=1 / 16, zero_point=128),
        fed(scores, dtype, scale=1 / 256),
        fed(priors * 60, dtype, scale=1 / 60),
    )


@pytest.mark.parametrize(
    "options",
    [
        {"num_classes": 4},
        {"num_classes": 5, "max_detections": 300, "nms_iou_threshold": 0.3},
        {"num_classes": 4, "max_detections": 100, "nms_score_threshold": 228 / 256},
        {"num_classes": 4, "nms_score_threshold": 0.99},
        {"num_classes": 4, "use_regular_nms": True, "max_detections": 40},
        {"num_classes": 5, "use_regular_nms": True, "detections_per_class": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("seed", range(3))
def test_postprocess(seed, dtype, options):
    graph, inputs = one_operator(POSTPROCESS, *ssd_heads(seed, dtype), **options)
    content = to_tflite(graph)
    *expected, count = run_litert(content, inputs)
    *actual, our_count = run(content, inputs)
    assert_close(our_count, count)
    rows = int(count[0])
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        assert_close(ours[:, :rows], theirs[:, :rows], relative=1e-6)
        assert not ours[:, rows:].any()  # LiteRT leaves old memory there


@pytest.mark.parametrize("classes", [20, 21])
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_postprocess_with_many_classes(dtype, classes):
    agrees(POSTPROCESS, *ssd_heads(0, dtype, columns=21), num_classes=classes)


def test_postprocess_with_several_classes_per_box():
    codes, _, anchors = ssd_heads(0, "float32")
    scores = fed(np.random.default_rng(0).random((1, 400, 5)), "float32")
    agrees(POSTPROCESS, codes, scores, anchors, num_classes=4, max_classes_per_detection=3)


def boxes_and_scores(seed):
    """Corners are in either order, as TensorFlow allows."""
    rng = np.random.default_rng(seed)
    return fed(rng.random((120, 4)), "float32"), fed(rng.random(120), "float32")


@pytest.mark.parametrize(
    ("limit", "iou", "score"), [(10, 0.5, 0.0), (100, 0.2, 0.4), (5, 0.5, 2.0)]
)
@pytest.mark.parametrize("seed", range(3))
def test_non_max_suppression(seed, limit, iou, score):
    agrees("NON_MAX_SUPPRESSION_V4", *boxes_and_scores(seed), limit, iou, score)
    agrees("NON_MAX_SUPPRESSION_V5", *boxes_and_scores(seed), limit, iou, score, 0.0)
    agrees("NON_MAX_SUPPRESSION_V5", *boxes_and_scores(seed), limit, iou, score, 0.5)


def test_limit_given_at_run_time():
    agrees("NON_MAX_SUPPRESSION_V4", *boxes_and_scores(0), fed(7, "int32"), 0.5, 0.1)
