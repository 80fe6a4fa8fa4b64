import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tercel
from tercel.app.detection.finder import Finder
from tercel.app.detection.variants import ModelVariants
from tercel.app.options.detector import FilterOptions
from tercel.common.errors import UsageError
from tercel.models.recognise import evidence
from tercel.postprocess.decode.decoder import Decoder
from tercel.postprocess.decode.native import NativeDecoder
from tercel.preprocess.frame import Frame
from tests.models.recognise.test_families import content
from tests.support import detectors
from tests.support.detectors import Body, scene
from tests.support.forking import exit_code_of_child, hold_until_a_fork
from tests.support.metadata import model_file


def car_park():
    """An SSD that sees 12 sure cars, and a less sure person on the spot of the first."""
    g = tercel.GraphBuilder()
    nothing = g.mul(g.mean(g.input("image", [1, 32, 32, 3]), [0, 1, 2, 3]), 0.0)
    anchors = np.float32([[0.5, (spot + 0.5) / 12, 0.2, 0.05] for spot in (*range(12), 0)])
    scores = np.zeros((1, 13, 91), np.float32)
    scores[0, :12, 3], scores[0, 12, 1] = np.linspace(0.95, 0.8, 12), 0.6
    codes = g.add(nothing, np.zeros((1, 13, 4), np.float32))
    outputs = g.tflite_detection_postprocess(codes, g.add(nothing, scores), anchors, num_classes=90)
    return model_file(g.build(**{f"o{i}": tensor for i, tensor in enumerate(outputs)}))


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({}, ["car"] * 12),
        ({"classes": ["person"]}, ["person"]),
        ({"iou": 1}, ["car"] * 12 + ["person"]),
        ({"max_detections": 3}, ["car"] * 3),
        ({"score": 0.94}, ["car"]),
        ({"as_exported": True}, ["car"] * 10),
        ({"as_exported": True, "classes": "person"}, []),
    ],
)
def test_an_ssds_own_cap_does_not_crowd_out_a_wanted_class(options, labels):
    found = tercel.Detector(car_park(), **options)(np.zeros((100, 240, 3), np.uint8))
    assert found.labels.tolist() == labels
    assert (np.diff(found.scores) <= 0).all()


@pytest.mark.parametrize("as_exported", [False, True])
def test_a_cat_is_a_cat_with_80_and_with_90_classes(as_exported):
    graphs = detectors.yolov8(Body(classes=80, target=15)), detectors.ssd(classes=90, target=16)
    for graph in graphs:
        detector = tercel.Detector(model_file(graph), as_exported=as_exported, classes="cat")
        assert detector(scene(128, 128, (40, 30, 80, 66))).labels.tolist() == ["cat"]


def test_the_twins_decode_only_what_the_kernel_gives_up(monkeypatch):
    detector = tercel.Detector(model_file(detectors.yolov8(Body(classes=80, target=15))))
    picture = scene(128, 128, (40, 30, 80, 66))
    detector(picture)  # a new kernel is checked against the twins
    with monkeypatch.context() as patch:
        patch.delattr(Decoder, "__call__")
        found = detector(picture)
    monkeypatch.setattr(NativeDecoder, "__call__", lambda *_: None)
    assert found.labels.tolist() == ["cat"]
    assert detector(picture) == found


def test_guesses_are_stated_once_with_their_remedy(caplog):
    with caplog.at_level(logging.WARNING):
        detector = tercel.Detector(car_park())
        detector(np.zeros((50, 50, 3), np.uint8))
        detector(np.zeros((90, 50, 3), np.uint8))
    labels, scaling = caplog.messages
    assert "COCO" in labels
    assert "--labels" in labels
    assert "input.mean [127.5]" in scaling
    assert "--recipe" in scaling


def test_results_have_the_documented_types_even_when_empty():
    detector = tercel.Detector(content("blazeface"))
    for picture, count in ((scene(128, 128, (40, 30, 80, 66)), 1), (scene(9, 1, (0, 0, 0, 0)), 0)):
        found = detector(picture)
        assert (found.boxes.dtype, found.boxes.shape) == ("f4", (count, 4))
        assert (found.keypoints.dtype, found.keypoints.shape) == ("f4", (count, 6, 2))
        assert (found.scores.dtype, found.class_ids.dtype) == ("f4", "i8")


def test_boxes_are_clipped_to_the_frame():
    detector = tercel.Detector(model_file(detectors.yolov8(cell_offset=0.0)))
    np.testing.assert_allclose(
        detector(scene(128, 64, (0, 0, 40, 40))).boxes, [[0, 0, 36, 36]], atol=0.2
    )


def test_anamorphic_frames_are_seen_as_they_are_shown():
    detector = tercel.Detector(content("yolov8"))
    found = detector(Frame(scene(256, 256, (100, 60, 170, 200)), pixel_aspect=2))
    assert list(detector._finder.model._engines)[-1] == (128, 64)
    np.testing.assert_allclose(found.boxes, [[100, 60, 170, 200]], atol=2)


def test_threads_share_a_detector_across_more_shapes_than_it_keeps():
    detector = tercel.Detector(content("yolov8"), input_size=192, threads=1)
    sizes = [(192, side) for side in range(32, 193, 32)]
    sizes += [size[::-1] for size in sizes]
    jobs = [(size, (n % 5, n % 3, 28 + n % 4, 30)) for n, size in enumerate(sizes * 3)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda job: detector(scene(*job[0], job[1])), jobs))
    for (_, box), found in zip(jobs, results, strict=True):
        np.testing.assert_allclose(found.boxes, [box], atol=1)
    assert len(detector._finder.model._engines) == 8


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize(
    "step", [(ModelVariants, "build"), (evidence, "tail_of")], ids=["plan", "read"]
)
def test_a_child_forked_while_another_thread_prepares_can_detect(monkeypatch, step):
    shared, box = tercel.Detector(content("yolov8")), (4, 8, 28, 30)

    def detect(size):
        for detector in (shared, tercel.Detector(content("yolov8"))):
            assert detector(scene(*size, box)).boxes.tolist() == [pytest.approx(box, abs=1)]

    inside = hold_until_a_fork(monkeypatch, *step)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(detect, (64, 128))
        assert inside.wait(60)
        assert exit_code_of_child(lambda: detect((128, 32))) == 0
        other.result()


def test_tiles_find_a_small_object_and_report_a_large_one_once():
    small, large = (308, 26, 326, 46), (60, 120, 160, 215)
    picture = scene(416, 240, small) | scene(416, 240, large)
    assert len(tercel.Detector(content("blazeface"), score=0.7)(picture)) == 1
    found = tercel.Detector(content("blazeface"), score=0.7, tiles=True)(picture)
    np.testing.assert_allclose(sorted(found.boxes.tolist()), [large, small], atol=3.25)
    assert found.keypoints.shape == (2, 6, 2)


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        ("yolov8", {"score": 40}, "from 0 to 1"),
        ("yolov8", {"iou": float("nan")}, "from 0 to 1"),
        ("yolov8", {"max_detections": 0}, "above 0"),
        ("yolov8", {"input_size": "640x480"}, "whole number"),
        ("yolov8", {"input_size": 10}, "give 32 to 4096"),
        ("yolov8", {"input_size": 100_000}, "give 32 to 4096"),
        ("yolov8", {"input_size": 256, "as_exported": True}, "runs only at 128x128"),
        ("yolov8", {"labels": 3}, "no class names"),
        ("ssd", {"input_size": 256}, "runs only at 128x128"),
        ("ssd", {"iou": 0.5, "as_exported": True}, "--iou cannot apply"),
        ("end to end", {"iou": 0.5}, "--iou cannot apply"),
        ("blazeface", {"classes": ["faec"]}, "did you mean 'face'"),
    ],
)
def test_an_option_that_cannot_apply_is_an_error(case, options, message):
    with pytest.raises(UsageError, match=message):
        tercel.Detector(content(case), **options)


def test_finders_share_one_model_and_equal_detectors_of_their_own():
    model, picture = car_park(), np.zeros((100, 240, 3), np.uint8)
    first = tercel.Detector(model, score=0.94)
    choices = [{}, {"classes": ["person"]}, {"iou": 1}, {"max_detections": 3}, {"score": 0.9}]
    for options in choices:
        shared = Finder(first._finder.model, FilterOptions.given(options))(tercel.Frame(picture))
        own = tercel.Detector(model, **options)(picture)
        assert shared.labels.tolist() == own.labels.tolist()
        assert np.array_equal(shared.boxes, own.boxes)
    assert first(picture).labels.tolist() == ["car"]
    (engine,) = first._finder.model._engines.values()
    assert len(engine.idle) == 1
