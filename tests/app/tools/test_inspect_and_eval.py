import json
import sys

import cv2
import numpy as np
import pytest

import tercel
from tercel.app.cli import main
from tercel.models.labels import coco
from tercel.preprocess.sources.ffmpeg import container
from tests.support import detectors
from tests.support.detectors import Body, scene
from tests.support.metadata import model_file

BOXES = [(40, 30, 80, 66), (20, 60, 60, 100)]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(graph, command, *arguments):
        (tmp_path / "m.tflite").write_bytes(model_file(graph))
        with pytest.raises(SystemExit) as ended:
            main([command, "m.tflite", *arguments])
        return ended.value.code, *capsys.readouterr()

    return run


def test_inspect_gives_reasons_and_marks_guesses(run):
    status, text, _ = run(detectors.ssd(classes=90), "inspect")
    assert status == 0
    lines = {line.split()[0]: line for line in text.splitlines() if line}
    assert "TFLite_Detection_PostProcess" in lines["family"]
    assert "GUESS" not in lines["family"]
    assert "GUESS" in lines["input.mean"]
    assert "16 cat" in text
    assert "cut before the post-process operator" in text


def test_inspect_as_json(run):
    status, text, _ = run(detectors.yolov8(), "inspect", "--json", "--backend", "reference")
    report = json.loads(text)
    assert status == 0
    assert report["outputs"][0]["shape"] == [1, 7, 336]
    assert report["recipe"]["output.units"]["value"] == "fractions"
    assert {row["backend"] for row in report["operators"]} == {"reference"}
    assert "SOFTMAX" not in {row["op"] for row in report["operators"]}
    assert "SOFTMAX" in run(detectors.yolov8(), "inspect", "--as-exported")[1]


def test_inspect_takes_any_network(run):
    g = tercel.GraphBuilder()
    graph = g.build(y=g.softmax(g.input("x", [1, 10], "int8", scale=0.5, zero_point=3)))
    status, text, _ = run(graph, "inspect")
    assert status == 0
    assert "scale 0.5, zero point 3" in text
    assert "not an object detector" in text
    assert run(graph, "inspect", "--recipe")[:2] == (1, "")


def test_inspect_writes_a_recipe_that_lacks_only_anchors(run, tmp_path):
    assert "anchors are not in the file" in " ".join(run(detectors.darknet(), "inspect")[1].split())
    status, text, _ = run(detectors.darknet(), "inspect", "--recipe")
    assert status == 0
    anchors = np.ravel(detectors.ANCHORS[:2]).tolist()
    (tmp_path / "my.yaml").write_text(text.replace("anchors: []", f"anchors: {anchors}"))
    found = tercel.Detector("my.yaml")(scene(128, 128, BOXES[0]))
    np.testing.assert_allclose(found.boxes, BOXES[:1], atol=0.5)


def dataset(folder, categories, category, shift=0):
    """Ids count from 0, and there is no `info`, `area` or `iscrowd`, as some tools write it."""
    document = {"images": [], "annotations": []}
    document["categories"] = [{"id": number, "name": name} for number, name in categories.items()]
    for n, (x1, y1, x2, y2) in enumerate(BOXES):
        cv2.imwrite(str(folder / f"{n}.png"), scene(128, 128, BOXES[n]))
        document["images"].append({"id": n, "file_name": f"{n}.png", "width": 128, "height": 128})
        box = [x1 + shift, y1, x2 - x1, y2 - y1]
        document["annotations"].append(
            {"id": n, "image_id": n, "category_id": category, "bbox": box}
        )
    (folder / "truth.json").write_text(json.dumps(document), encoding="utf-8-sig")
    return "--coco", "truth.json", "--images", ".", "--json"


def rewrite(folder, old, new):
    path = folder / "truth.json"
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


@pytest.mark.parametrize("crowd", ["0", "0.0", "false", '"0"'])
def test_eval_takes_any_spelling_of_no_crowd(run, tmp_path, crowd):
    arguments = dataset(tmp_path, {1: "face"}, 1)
    rewrite(tmp_path, '"bbox"', f'"iscrowd": {crowd}, "bbox"')
    assert json.loads(run(detectors.blazeface(), "eval", *arguments)[1])["ap"] == pytest.approx(1)


COCO = dict(zip(coco.IDS, coco.NAMES, strict=True))


@pytest.mark.parametrize(
    ("build", "categories", "category", "ap"),
    [
        (lambda: detectors.yolov8(Body(classes=80, target=15)), COCO, 17, 1),
        (lambda: detectors.ssd(classes=90, target=16), COCO, 17, 1),
        (lambda: detectors.yolov8(Body(classes=80, target=16)), COCO, 17, 0),
        (lambda: detectors.ssd(classes=90, target=62), {0: "Sofa", 1: "yeti"}, 0, 1),
        (detectors.yolov8, {9: "c", 4: "a", 5: "b"}, 9, 1),
    ],
)
def test_eval_maps_classes_to_categories(run, tmp_path, build, categories, category, ap):
    status, text, _ = run(build(), "eval", *dataset(tmp_path, categories, category))
    assert status == 0
    expected, report = {"ap": ap, "ap50": ap, "images": 2, "categories": 1}, json.loads(text)
    assert {key: report[key] for key in expected} == pytest.approx(expected)


def test_eval_counts_the_iou_thresholds_that_a_box_passes(run, tmp_path):
    # Shifted by 6 of 40 pixels, the IoU is 34 / 46: above five of the ten thresholds.
    arguments = dataset(tmp_path, {1: "face"}, 1, shift=6)
    report = json.loads(run(detectors.blazeface(), "eval", *arguments)[1])
    assert (report["ap"], report["ap50"]) == pytest.approx((0.5, 1))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder, _: (folder / "1.png").unlink(), "lacks 1 of the 2 photos"),
        (lambda folder, _: cv2.imwrite(str(folder / "1.png"), scene(64, 64, BOXES[0])), "is 64x64"),
        (lambda folder, _: (folder / "1.png").write_bytes(b""), "not a photo"),
        (lambda folder, _: (folder / "truth.json").write_text("[]"), "not a COCO annotation file"),
        (lambda folder, _: rewrite(folder, '"1.png"', '"night/0.png"'), "only 0.png for both"),
        (lambda folder, _: dataset(folder, {1: "a", 2: "b"}, 1), "--labels"),
        (
            lambda _, patch: patch.setitem(sys.modules, "pycocotools.cocoeval", None),
            "install pycocotools",
        ),
    ],
)
def test_eval_refuses_what_it_cannot_measure(run, tmp_path, monkeypatch, damage, message):
    arguments = dataset(tmp_path, {1: "face"}, 1)
    damage(tmp_path, monkeypatch)
    status, text, errors = run(detectors.blazeface(), "eval", *arguments)
    assert (status, text) == (1, "")
    assert message in errors


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".tif", ".bmp"])
def test_eval_keeps_to_the_limit_on_pixels(run, tmp_path, monkeypatch, suffix):
    arguments = dataset(tmp_path, {1: "face"}, 1)
    cv2.imwrite(str(tmp_path / f"large{suffix}"), scene(256, 256, BOXES[1]))
    rewrite(tmp_path, '"1.png", "width": 128, "height": 128', f'"large{suffix}"')
    monkeypatch.setattr(container, "MAX_PIXELS", 256 * 256)
    assert run(detectors.blazeface(), "eval", *arguments)[0] == 0

    decoded, imdecode = [], cv2.imdecode
    monkeypatch.setattr(cv2, "imdecode", lambda *a: decoded.append(len(a[0])) or imdecode(*a))
    monkeypatch.setattr(container, "MAX_PIXELS", 256 * 256 - 1)
    status, text, errors = run(detectors.blazeface(), "eval", *arguments)
    assert (status, text) == (1, "")
    assert f"large{suffix} is over the limit of" in errors
    if suffix != ".bmp":  # which takes no more memory than its file
        assert (tmp_path / f"large{suffix}").stat().st_size not in decoded


@pytest.mark.parametrize("option", ["--as-exported", "--input-size=320"])
def test_inspect_refuses_a_detectors_options_for_another_network(run, option):
    g = tercel.GraphBuilder()
    graph = g.build(y=g.softmax(g.input("x", [1, 4])))
    assert run(graph, "inspect")[0] == 0
    assert run(graph, "inspect", option)[:2] == (1, "")
