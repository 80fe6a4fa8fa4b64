"""A tiny YOLO in the forms that ONNX exporters write, through everything that takes a model."""

import json
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

import tercel
from tercel.app.serve.cameras.shared_models import load_models
from tercel.app.serve.config.service import read_config
from tercel.app.tools.inspection import recipe_text
from tercel.app.tools.tensors.photos import read_photo
from tests.support.detectors import scene
from tests.support.downloads import serving
from tests.support.onnx_zoo import onnx_model
from tests.support.runs import read_records, run_tercel

# One level. A red cell scores for the last of three classes, with a box three cells wide.
TABLES = """
    cells = Conv<strides=[8,8]>(picture, redness)
    sides = Conv(cells, nothing, reach)
    logits = Conv(cells, weights, bias)
    side_rows = Reshape(sides, four_rows)
    near, far = Split<axis=1>(side_rows)
    low = Sub(centres, near)
    high = Add(centres, far)
    in_cells = Concat<axis=1>(low, high)
    corners = Mul(in_cells, stride)
    logit_rows = Reshape(logits, three_rows)
    scores = Sigmoid(logit_rows)
"""
RAW = "table = Concat<axis=1>(corners, scores)"
# As YOLOv7 ends: a row of image, box, class and score for each object.
WITH_NMS = """
    boxes = Transpose<perm=[0,2,1]>(corners)
    kept = NonMaxSuppression(boxes, scores, most, iou, lowest)
    places = Gather<axis=1>(kept, image_and_box)
    kept_boxes = GatherND(boxes, places)
    kept_scores = GatherND(scores, kept)
    score_column = Unsqueeze(kept_scores, second)
    numbers = Cast<to=1>(kept)
    image, label, box = Split<axis=1>(numbers)
    table = Concat<axis=1>(image, kept_boxes, label, score_column)
"""
ULTRALYTICS = {"stride": "8", "task": "detect", "imgsz": "[64, 64]", "description": "1st try"}
NAMES = "{0: 'a', 1: \"b's\", 2: 'brick'}"
PICTURE = scene(64, 64, (16, 24, 24, 32))


def yolo(tail=RAW, kind="float", shape="1,3,64,64", **metadata):
    to = onnx.TensorProto.FLOAT16 if kind == "float16" else onnx.TensorProto.FLOAT
    body = f"picture = Cast<to=1>(x) {TABLES} {tail} y = Cast<to={to}>(table)"
    model = onnx_model(
        f"({kind}[{shape}] x) => ({kind}[] y) {{ {body} }}",
        redness=np.ones((1, 3, 8, 8)) * np.reshape([1, -1, 0], (3, 1, 1)) / 64,
        nothing=np.zeros((4, 1, 1, 1)),
        reach=np.full(4, 1.5),
        weights=np.reshape([0.0, 0, 12], (3, 1, 1, 1)),
        bias=np.full(3, -9.0),
        four_rows=[1, 4, -1],
        three_rows=[1, 3, -1],
        centres=np.mgrid[:8, :8][::-1].reshape(1, 2, -1) + 0.5,
        stride=8.0,
        most=[100],
        iou=[0.55],
        lowest=[0.25],
        image_and_box=[0, 2],
        second=[1],
    )
    onnx.helper.set_model_props(model, {"names": NAMES} | (metadata or ULTRALYTICS))
    return model


def assert_finds_the_brick(detector):
    found = detector(PICTURE)
    assert (found.labels.tolist(), found.boxes.tolist()) == (["brick"], [[8, 16, 32, 40]])


@pytest.mark.parametrize(
    "form",
    [{}, {"kind": "float16"}, {"shape": "N,3,H,W"}, {"tail": WITH_NMS}, {"stride": "8"}],
    ids=["plain", "float16", "dynamic", "built-in NMS", "only stride and names"],
)
def test_each_form_is_cut_and_takes_the_frames_shape(form, caplog):
    content = yolo(**form).SerializeToString()
    assert_finds_the_brick(tercel.Detector(content, as_exported=True))
    assert_finds_the_brick(detector := tercel.Detector(content))
    assert detector.labels == ("a", "b's", "brick")
    assert detector._finder.model.variants.size_for(16, 9) == (64, 40)
    assert not caplog.messages


def test_the_cut_before_built_in_nms_keeps_its_iou_and_lifts_its_lowest_score():
    detector = tercel.Detector(yolo(WITH_NMS).SerializeToString(), score=0.1)
    assert detector._finder.model.variants.nms.iou == 0.55
    (score,) = detector((PICTURE * 0.62).astype(np.uint8)).scores
    assert 0.1 < score < 0.25


@pytest.mark.parametrize("names", ["{0: 'a'", "__import__('os')", "'abc'", "{'x': 1}", "[" * 500])
def test_damaged_names_give_a_warning(names, caplog):
    detector = tercel.Detector(yolo(names=names, stride="8").SerializeToString())
    assert detector(PICTURE).labels.tolist() == ["2"]
    assert "metadata is damaged" in caplog.text


def test_the_metadata_tells_another_task():
    with pytest.raises(tercel.TercelError, match="oriented-box model"):
        tercel.Detector(yolo(stride="8", task="obb").SerializeToString())


def test_a_photo_is_fed_to_a_float16_input(tmp_path):
    onnx.save(yolo(kind="float16"), tmp_path / "m.onnx")
    cv2.imwrite(str(tmp_path / "a.png"), PICTURE // 5)
    fed = read_photo(tmp_path / "a.png", str(tmp_path / "m.onnx"))
    assert (fed.dtype, fed[0, :, 24, 16].tolist()) == (np.float16, [np.float16(0.2), 0, 0])


def test_weights_beside_the_file_reach_a_recipe_the_service_and_batch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(yolo(), "m.onnx", save_as_external_data=True, location="m.data", size_threshold=99)
    assert Path("m.data").stat().st_size
    Path("r.yaml").write_text(recipe_text("m.onnx"))
    assert_finds_the_brick(tercel.Detector("r.yaml"))

    Path("serve.yaml").write_text("model: m.onnx\ncameras: {gate: {source: 0}}")
    assert load_models(read_config(Path("serve.yaml")), 1)["gate"].labels[2] == "brick"

    cv2.imwrite("a.png", PICTURE)
    run = run_tercel("batch", "a.png", "--out", "out", "-m", "r.yaml")
    assert run.returncode == 0, run.stderr
    (record,) = read_records(Path("out/a.png.jsonl"))
    assert [each["box"] for each in record["detections"]] == [[8, 16, 32, 40]]


def test_a_url_is_run_and_inspected(tmp_path, monkeypatch):
    monkeypatch.setattr("tercel.models.fetch.sources.cache_dir", lambda: tmp_path)
    with serving() as server:
        server.files["/latest"] = yolo().SerializeToString()
        assert_finds_the_brick(tercel.Detector(f"{server.address}/latest"))
    (path,) = tmp_path.rglob("latest.onnx")
    report = json.loads(run_tercel("inspect", path, "--json").stdout)
    assert report["recipe"]["family"]["value"] == "yolov8"
