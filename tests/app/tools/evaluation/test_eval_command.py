"""`tercel eval` on a YOLO-format data set, with tiny detectors that find a red rectangle."""

import json
import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import cv2
import PIL.Image
import pytest

from tercel.app.cli import main
from tercel.app.cli.output.names import model_name
from tercel.app.detection.finder import Finder
from tercel.app.tools.evaluation import accuracy
from tests.support import detectors
from tests.support.metadata import model_file

PHOTO = detectors.scene(128, 96, (40, 30, 80, 66))
BOX = f"{60 / 128} {48 / 96} {40 / 128} {36 / 96}"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Three photos of the rectangle. It is a fox in two, and one of them has an unseen cat too."""
    monkeypatch.chdir(tmp_path)
    Path("m.tflite").write_bytes(model_file(detectors.yolov8()))  # it gives its last class
    Path("fox.yaml").write_text("model: m.tflite\nlabels: [cat, dog, fox]")
    Path("dog.yaml").write_text("model: m.tflite\nlabels: [cat, fox, dog]")
    Path("data.yaml").write_text("val: ../valid/images\nnames: [Fox, cat, dog]")
    for folder in ("images", "labels"):
        Path("valid", folder).mkdir(parents=True)
    for name, text in {"a": f"0 {BOX}", "b": f"0 {BOX}\n1 0.1 0.1 0.1 0.1", "c": ""}.items():
        cv2.imwrite(f"valid/images/{name}.png", PHOTO)
        Path(f"valid/labels/{name}.txt").write_text(text)

    def run(*arguments, data=("--yolo", "data.yaml")):
        with pytest.raises(SystemExit) as ended:
            main(["eval", *arguments, *data, "--backend", "reference"])
        return ended.value.code, *capsys.readouterr()

    return run


def test_the_report(run):
    report = json.loads(run("fox.yaml", "--json")[1])
    fox, cat = report.pop("classes")
    assert fox == pytest.approx(
        {"label": "Fox", "objects": 2, "ap": 1, "ap50": 1, "precision": 2 / 3, "recall": 1}
    )
    assert cat == {"label": "cat", "objects": 1, "ap": 0, "ap50": 0, "precision": None, "recall": 0}
    best_score, _ = report.pop("best_score"), report.pop("ms")
    figures = {"ap": 0.5, "ap50": 0.5, "precision": 2 / 3, "recall": 2 / 3}
    assert report == pytest.approx({"model": "fox.yaml", "images": 3, "categories": 2, **figures})
    for score, recall in ((best_score, 2 / 3), (best_score + 0.001, 0)):
        assert json.loads(run("fox.yaml", "--json", f"--score={score}")[1])["recall"] == recall


def test_several_models_share_one_table(run):
    reports = json.loads(run("fox.yaml", "dog.yaml", "--json")[1])["models"]
    assert [(r["model"], round(r["ap"], 6)) for r in reports] == [
        ("fox.yaml", 0.5),
        ("dog.yaml", 0),
    ]
    status, text, errors = run("fox.yaml", "dog.yaml")
    rows = {words[0]: words[1:] for words in map(str.split, text.splitlines()) if words}
    assert (status, "different classes" in errors) == (0, False)
    assert rows["Fox"] == ["2", "1.000", "0.000"]
    best_score = f"{reports[0]['best_score']:.3f}"
    assert rows["fox.yaml"][:-1] == ["2", "0.500", "0.500", best_score, "0.667", "0.667"]
    assert rows["dog.yaml"][:-1] == ["2", "0.000", "0.000", "-", "-", "0.000"]


def test_models_with_different_classes_are_not_compared_in_silence(run):
    Path("few.yaml").write_text("model: m.tflite\nlabels: [ant, bee, fox]")
    _, text, errors = run("fox.yaml", "few.yaml")
    assert "has no such class: cat." in errors
    assert "different classes" in errors
    assert ["cat", "1", "0.000", "-"] in map(str.split, text.splitlines())
    assert "different classes" not in run("fox.yaml", "few.yaml", "--classes=fox")[2]


def test_the_time_is_the_median_of_the_scored_calls_without_the_first_at_a_size(run, monkeypatch):
    clock, costs, call = [0.0], (n * n for n in count(1)), Finder.__call__

    def costly(finder, frame):
        clock[0] += next(costs) / 1e3
        return call(finder, frame)

    monkeypatch.setattr(Finder, "__call__", costly)
    monkeypatch.setattr(accuracy, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    assert json.loads(run("fox.yaml", "--json")[1])["ms"] == pytest.approx(9)  # of 4, 9 and 16
    assert next(costs) == 25


def test_labels_are_of_the_photo_as_its_exif_tag_turns_it(run):
    tags = PIL.Image.Exif()
    tags[0x0112] = 6
    stored = PIL.Image.fromarray(PHOTO[..., ::-1]).rotate(90, expand=True)
    Path("valid/images/a.png").unlink()
    stored.save("valid/images/a.jpg", exif=tags, quality=100, subsampling=0)
    assert json.loads(run("fox.yaml", "--json")[1])["classes"][0]["recall"] == 1


@pytest.mark.parametrize(
    ("labels", "names"), [("[a, b, c]", "nc: 3"), ("[FOX, fox, Fox]", "names: [FOX, fox, Fox]")]
)
def test_classes_without_names_or_with_like_names_keep_their_order(run, labels, names):
    Path("fox.yaml").write_text(f"model: m.tflite\nlabels: {labels}")
    Path("data.yaml").write_text(f"val: valid/images\n{names}")
    Path("valid/labels/a.txt").write_text(f"2 {BOX}")
    classes = json.loads(run("fox.yaml", "--json")[1])["classes"]
    assert [each["recall"] for each in classes] == [0, 0, 1]


def test_the_plot_shows_names_as_they_are(run):
    Path("_$a$.yaml").write_text("model: m.tflite\nlabels: ['$\\frac$ <猫>', dog, fox]", "utf-8")
    Path("data.yaml").write_text("val: valid/images\nnames: [fox, '$\\frac$ <猫>']", "utf-8")
    status, _, errors = run("_$a$.yaml", "--plot", "curves.svg")
    texts = list(ElementTree.parse("curves.svg").getroot().itertext())
    assert (status, "font" in errors) == (0, False)
    assert {"$\\frac$ <猫>: AP 0.000", "fox: AP 1.000"} <= set(texts)
    assert any(text.startswith("_$a$.yaml: AP 0.500") for text in texts)

    assert "an .svg shows them" in run("_$a$.yaml", "--plot", "curves.PNG")[2]
    assert cv2.imread("curves.PNG").std() > 0


def test_a_model_that_finds_nothing_is_plotted_too(run):
    assert run("fox.yaml", "dog.yaml", "--classes=cat", "--plot", "curves.svg")[0] == 0
    assert "dog.yaml: AP 0.000" in Path("curves.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "give --yolo FILE, or --coco FILE and --images DIR"),
        ("--coco a.json", 2, "--images DIR"),
        ("--yolo data.yaml --images valid", 2, "leave out --coco and --images"),
        ("--yolo valid", 1, "is a folder"),
        ("--yolo data.yaml --plot a.doc", 2, ".svg"),
        ("--yolo data.yaml --plot gone/a.png", 1, "does not exist"),
        ("--yolo data.yaml --plot a.png", 1, "pip install matplotlib"),
        ("gone.onnx --yolo data.yaml", 1, "gone.onnx"),
    ],
)
def test_mistakes_are_refused_before_any_photo_is_run(run, monkeypatch, arguments, status, message):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delattr(Finder, "__call__")
    ended, text, errors = run("fox.yaml", *arguments.split(), data=())
    assert (ended, text) == (status, "")
    assert message in errors


def test_a_report_has_no_password():
    assert (
        model_name("https://me:secret@host.example/m.onnx?key=1") == "https://host.example/m.onnx"
    )
