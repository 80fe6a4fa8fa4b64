"""`tercel run` on a photo, which is what the refusal of a classifier advises."""

import re

import cv2
import numpy as np
import pytest

import tercel
from tercel.app.tools.tensors.photos import read_photo
from tests.support import detectors
from tests.support.metadata import model_file, tflite_metadata
from tests.support.runs import run_tercel

RGB = np.array([255, 51, 0])


@pytest.fixture
def photo(tmp_path):
    cv2.imwrite(str(tmp_path / "photo.png"), np.full((50, 70, 3), RGB[::-1], np.uint8))
    return tmp_path / "photo.png"


def classifier(folder, shape=(1, 32, 32, 3), metadata=None, files=None, **quantisation):
    """Its three classes score the mean red, green and blue."""
    g = tercel.GraphBuilder()
    picture = g.input("image", list(shape), **quantisation)
    picture = g.dequantize(picture) if quantisation else picture
    graph = g.build(scores=g.mean(picture, [1, 2] if shape[-1] == 3 else [2, 3]))
    (folder / "m.tflite").write_bytes(model_file(graph, metadata, files))
    return str(folder / "m.tflite")


def test_the_advice_for_a_classifier_works(tmp_path, photo):
    model = classifier(tmp_path)
    cv2.imwrite(str(tmp_path / "photo.jpg"), cv2.imread(str(photo)))
    refusal = run_tercel("detect", "photo.jpg", "-m", model, cwd=tmp_path).stderr
    advice = re.search("`tercel (run .*)`", refusal)[1].split()
    run = run_tercel(*(model if word == "MODEL" else word for word in advice), cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert "Guessed for m.tflite: input.mean [0], input.std [255]" in run.stderr
    np.testing.assert_allclose(np.load(tmp_path / "results/scores.npy"), [RGB / 255], atol=0.02)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"dtype": "uint8", "scale": 1 / 128, "zero_point": 128}, RGB),
        ({"dtype": "int8", "scale": 1 / 255, "zero_point": -128}, RGB - 128),
        ({"metadata": tflite_metadata(mean=127.5, std=127.5)}, RGB / 127.5 - 1),
        ({"files": {"meta.txt": str({"task": "classify", "names": ["a", "b", "c"]})}}, RGB / 255),
    ],
)
def test_the_file_tells_how_to_scale(tmp_path, photo, options, expected, caplog):
    array = read_photo(photo, classifier(tmp_path, **options))
    np.testing.assert_allclose(array, np.broadcast_to(expected, (1, 32, 32, 3)), atol=1e-6)
    assert not caplog.text


def test_a_recipe_corrects_the_guess(tmp_path, photo, caplog):
    classifier(tmp_path, (1, 3, 32, 48))
    (tmp_path / "m.yaml").write_text("model: m.tflite\ninput: {mean: 0, std: 1, colour: bgr}")
    array = read_photo(photo, str(tmp_path / "m.yaml"))
    assert array.shape == (1, 3, 32, 48)
    assert array[0, :, 0, 0].tolist() == RGB[::-1].tolist()
    assert not caplog.text


def test_a_detector_is_fed_as_detect_feeds_it(tmp_path, photo):
    (tmp_path / "m.tflite").write_bytes(model_file(detectors.yolox()))
    array = read_photo(photo, str(tmp_path / "m.tflite"))
    assert array[0, :, 0, 0].tolist() == RGB[::-1].tolist()
    assert array[0, :, -1, -1].tolist() == [114] * 3


def test_a_model_that_takes_no_picture_says_so(tmp_path, photo):
    with pytest.raises(tercel.TercelError, match="is a photo, but the model does not take"):
        read_photo(photo, classifier(tmp_path, (1, 4, 4, 3)))
