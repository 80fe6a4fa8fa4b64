"""Each family, built by hand, is recognised untold and puts its box where the object is."""

import itertools
from functools import cache

import numpy as np
import pytest

import tercel
from tests.support import detectors
from tests.support.detectors import Body, scene
from tests.support.metadata import detector_metadata, model_file, tflite_metadata


def mediapipe(*, exponential=True, swapped=False, classes=3, labels=None):
    body = Body(std=64, classes=classes)
    scales = (2, 3, 4, 5)
    codes, logits, anchors = detectors.ssd_tables(
        body, background=bool(labels), exponential=exponential, scales=scales
    )
    decoding = detector_metadata(anchors, classes, scales, exponential=exponential, sigmoid=True)
    order = slice(None, None, -1 if swapped else 1)
    names = ["location", "score"][order]
    metadata = tflite_metadata(
        mean=100, std=64, outputs=names, label_file=labels and "names", decoding=decoding
    )
    return model_file(body.build(*[codes, logits][order]), metadata, labels and {"names": labels})


def arm_yolov3():
    return detectors.yolov5(Body(std=1, active=16), strides=(16, 32), darknet=True, form="corners")


CUT, WHOLE = True, False
# What builds it, its family, whether its tail is cut off, and the class that it finds.
CASES = {
    "yolov8": (detectors.yolov8, "yolov8", CUT, 2),
    "yolov8 in pixels": (lambda: detectors.yolov8(pixels=True), "yolov8", CUT, 2),
    "yolov8 with corners": (lambda: detectors.yolov8(corners=True), "yolov8", CUT, 2),
    "yolov8 by rows": (lambda: detectors.yolov8(channels_first=False), "yolov8", CUT, 2),
    "yolov8 NCHW oblong": (
        lambda: detectors.yolov8(Body((160, 96), layout="NCHW")),
        "yolov8",
        CUT,
        2,
    ),
    "yolov8 of 1 class": (lambda: detectors.yolov8(Body(classes=1)), "yolov8", CUT, 0),
    "yolov8 of 2 classes": (lambda: detectors.yolov8(Body(classes=2)), "yolov8", CUT, 1),
    "yolov8 as wide as a pose model": (
        lambda: detectors.yolov8(Body(classes=52)),
        "yolov8",
        CUT,
        51,
    ),
    "yolov8 of 64 classes": (lambda: detectors.yolov8(Body(classes=64)), "yolov8", CUT, 63),
    "yolo26 of 4 classes": (lambda: detectors.yolov8(Body(classes=4), bins=1), "yolov8", CUT, 3),
    "yolov6": (detectors.yolov6, "yolov8", CUT, 2),
    "boxes and scores apart": (lambda: detectors.yolo_split(False), "yolo-split", CUT, 2),
    "boxes, scores and classes": (lambda: detectors.yolo_split(True), "yolo-split", CUT, 2),
    "raw yolov8 maps": (detectors.yolo_raw, "yolo-split", WHOLE, 2),
    "raw yolov8 maps, joined": (lambda: detectors.yolo_raw(True), "yolo-split", WHOLE, 2),
    "rt-detr": (detectors.rt_detr, "rt-detr", WHOLE, 2),
    "deim": (detectors.deim, "deim", WHOLE, 2),
    "detr": (lambda: detectors.detr(softmax=True, masked=True), "detr", WHOLE, 2),
    "detr of COCO's ids": (lambda: detectors.detr(softmax=True, classes=91), "detr", WHOLE, 89),
    "rf-detr": (lambda: detectors.detr(softmax=False, classes=91), "detr", WHOLE, 89),
    "d-fine from transformers": (lambda: detectors.detr(softmax=False), "detr", WHOLE, 2),
    "nms as yolov7 has it": (lambda: detectors.with_nms_operator(True), "end-to-end", CUT, 2),
    "end to end": (detectors.end_to_end, "end-to-end", CUT, 2),
    "end to end in pixels": (lambda: detectors.end_to_end(pixels=True), "end-to-end", CUT, 2),
    "end to end of 1 class": (lambda: detectors.end_to_end(Body(classes=1)), "end-to-end", CUT, 0),
    "nms in the graph": (detectors.with_nms_operator, "end-to-end", CUT, 2),
    "yolov5": (detectors.yolov5, "yolov5", CUT, 2),
    "yolov5 of 1 class": (lambda: detectors.yolov5(Body(classes=1)), "yolov5", CUT, 0),
    "yolov5 from ONNX": (
        lambda: detectors.yolov5(form="pixels", anchors_first=True),
        "yolov5",
        CUT,
        2,
    ),
    "swift-yolo": (lambda: detectors.yolov5(Body(classes=1), form="percent"), "yolov5", CUT, 0),
    "yolov3 in percent": (lambda: detectors.yolov5(darknet=True, form="percent"), "yolov3", CUT, 2),
    "Arm's yolov3": (arm_yolov3, "yolov3", CUT, 2),
    "yolov4 in two outputs": (
        lambda: detectors.yolov5(darknet=True, form="split"),
        "yolov3",
        WHOLE,
        2,
    ),
    "yolox": (detectors.yolox, "yolox", CUT, 2),
    "yolox of 1 class": (lambda: detectors.yolox(classes=1), "yolox", CUT, 0),
    "yolox decoded": (lambda: detectors.yolox(decoded=True), "yolox", CUT, 2),
    "nanodet": (detectors.nanodet, "nanodet", WHOLE, 2),
    "nanodet-plus": (lambda: detectors.nanodet(plus=True), "nanodet", WHOLE, 2),
    "nanodet in six outputs": (lambda: detectors.nanodet(joined=False), "nanodet", WHOLE, 2),
    "picodet": (detectors.picodet, "picodet", CUT, 2),
    "picodet with two heads": (lambda: detectors.picodet(one_head=False), "picodet", CUT, 2),
    "yunet": (detectors.yunet, "yunet", CUT, 0),
    "ssd": (detectors.ssd, "ssd", CUT, 2),
    "efficientdet": (lambda: detectors.ssd((2, 0, 3, 1), background=False), "ssd", CUT, 2),
    "ssd with regular nms": (lambda: detectors.ssd(use_regular_nms=True), "ssd", CUT, 2),
    "mediapipe": (mediapipe, "mediapipe", WHOLE, 2),
    "mediapipe linear": (lambda: mediapipe(exponential=False), "mediapipe", WHOLE, 2),
    "mediapipe of 4 classes": (lambda: mediapipe(swapped=True, classes=4), "mediapipe", WHOLE, 3),
    "model maker": (lambda: mediapipe(labels="background\na\nb\nc"), "mediapipe", WHOLE, 2),
    "blazeface": (detectors.blazeface, "blazeface", WHOLE, 0),
    "blazeface by levels": (lambda: detectors.blazeface(joined=False), "blazeface", WHOLE, 0),
    "palm": (lambda: detectors.blazeface(7, std=255), "blazeface", WHOLE, 0),
}
FRAMES = {
    "landscape": ((640, 360), (305, 100, 490, 240)),
    "portrait": ((360, 640), (100, 350, 240, 520)),
    "odd": ((333, 251), (201, 77, 290, 170)),
}


@cache
def content(case):
    built = CASES[case][0]()
    return built if isinstance(built, bytes) else model_file(built)


def model_pixel(detector, size):
    """The size of one pixel of the network's input, in the frame."""
    steps = np.divide(size, detector._finder.model.variants.size_for(*size))
    return (
        np.tile(steps, 2)
        if detector._finder.model.recognition.recipe.input.fit == "stretch"
        else steps.max()
    )


@pytest.mark.parametrize("as_exported", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_boxes_land_within_one_model_pixel(case, as_exported):
    _, family, cut, class_id = CASES[case]
    detector = tercel.Detector(content(case), score=0.7, as_exported=as_exported, threads=1)
    assert detector._finder.model.recognition.recipe.family == family
    assert str(detector._finder.model.variants).startswith(
        "cut" if cut and not as_exported else "as exported"
    )
    for size, box in FRAMES.values():
        found = detector(scene(*size, box))
        # This end-to-end model has not learnt to name an object only once.
        assert len(found) == 1 or (len(found) > 1 and case.startswith("end to end"))
        assert set(found.class_ids) == {class_id}
        assert found.scores.max() <= 1
        assert (np.abs(found.boxes - box) <= model_pixel(detector, size)).all(), (size, found)
    assert len(detector(np.full((90, 120, 3), 200, np.uint8))) == 0


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_ssd_outputs_may_come_in_any_order(order):
    model = model_file(detectors.ssd(order))
    found = tercel.Detector(model, as_exported=True)(scene(128, 128, (40, 30, 80, 66)))
    assert found.class_ids.tolist() == [2]
    np.testing.assert_allclose(found.boxes, [[40, 30, 80, 66]], atol=0.1)


def test_key_points_follow_the_frame():
    found = tercel.Detector(content("blazeface"))(scene(512, 256, (200, 60, 340, 200)))
    assert found.labels.tolist() == ["face"]
    np.testing.assert_allclose(found.keypoints, [[(270 + 4 * k, 130) for k in range(6)]], atol=0.5)


@pytest.mark.parametrize("as_exported", [False, True])
def test_yunet_has_five_points_and_scores_the_geometric_mean(as_exported):
    picture = scene(512, 256, (200, 60, 340, 200))
    # The threshold lies above the objectness, 0.64, and below its root.
    found = tercel.Detector(content("yunet"), score=0.75, as_exported=as_exported)(picture)
    assert found.labels.tolist() == ["face"]
    assert 0.75 < found.scores[0] <= 0.8
    np.testing.assert_allclose(found.keypoints, [[(270 + 4 * k, 130) for k in range(5)]], atol=0.5)


def test_model_makers_background_is_not_a_class():
    assert tercel.Detector(content("model maker")).labels == ("a", "b", "c")


def test_fomo_joins_cells_that_touch():
    picture = scene(256, 384, (32, 48, 80, 96)) | scene(256, 384, (80, 96, 96, 120))
    picture |= scene(256, 384, (192, 240, 208, 264))
    found = tercel.Detector(model_file(detectors.fomo()))(picture)
    assert found.class_ids.tolist() == [1, 1]
    assert sorted(found.boxes.tolist()) == [[32, 48, 96, 120], [192, 240, 208, 264]]


@pytest.mark.parametrize("case", ["yolov8", "yolov5", "end to end", "yolov8 NCHW oblong"])
@pytest.mark.parametrize(("long_side", "size"), [(96, (96, 64)), (200, (224, 128))])
def test_input_size_sets_the_long_side(case, long_side, size):
    detector = tercel.Detector(content(case), input_size=long_side, score=0.7)
    box = (300, 80, 450, 240)
    found = detector(scene(640, 360, box))
    assert list(detector._finder.model._engines)[-1] == size
    assert np.abs(found.boxes[0] - box).max() <= 640 / size[0]


def test_a_tail_that_decodes_differently_is_not_cut():
    """Its cells are counted from their corners, so its boxes lie half a cell from ours."""
    detector = tercel.Detector(model_file(detectors.yolov8(cell_offset=0.0)))
    assert str(detector._finder.model.variants).startswith("as exported")
    found = detector(scene(128, 128, (40, 30, 80, 66)))
    np.testing.assert_allclose(found.boxes, [[36, 26, 76, 62]], atol=0.2)
