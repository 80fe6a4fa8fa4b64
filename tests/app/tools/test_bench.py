import json

import numpy as np
import pytest

import tercel
from tests.support.kernels import unpadded_layer_of_any_size
from tests.support.models import to_tflite
from tests.support.runs import assert_one_sentence, run_tercel


@pytest.fixture
def model(tmp_path):
    g = tercel.GraphBuilder()
    y = g.fully_connected(g.input("x", [-1, 8]), np.ones((4, 8), np.float32))
    (tmp_path / "m.tflite").write_bytes(to_tflite(g.build(y=g.softmax(y))))
    return tmp_path / "m.tflite"


def test_the_report_compares_with_litert_and_profiles_the_given_shape(model):
    options = "--against litert --threads 1 --runs 7 --profile --shape 5x8 --json"
    report = json.loads(run_tercel("bench", model, *options.split()).stdout)
    assert (report["runs"], report["threads"]) == (7, 1)
    assert report["speedup"] == report["litert"]["median_ms"] / report["tercel"]["median_ms"]
    product, softmax = report["layers"]
    assert (product["op"], product["shape"], product["macs"]) == ("FULLY_CONNECTED", [5, 4], 160)
    assert product["share_of_peak"] > 0
    assert (softmax["op"], softmax["share_of_peak"]) == ("SOFTMAX", None)


def test_an_input_file_sets_the_shape(model, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((3, 8), np.float32))
    run = run_tercel("bench", model, "--input", tmp_path / "x.npy", "--profile", "--runs", 1)
    assert "3x4" in run.stdout
    assert "ms  (median" in run.stdout


def test_inputs_that_are_declared_alike_follow_a_given_shape(tmp_path):
    g = tercel.GraphBuilder()
    ids, mask, gain = g.input("ids", [1, -1]), g.input("mask", [1, -1]), g.input("gain", [1])
    content = to_tflite(g.build(y=g.mul(g.mul(ids, mask), gain)), signature="serve")
    (tmp_path / "m.tflite").write_bytes(content)
    run = run_tercel("bench", tmp_path / "m.tflite", "--shape", "ids=1x9", "--runs", 1, "--json")
    assert json.loads(run.stdout)["shapes"] == {"ids": [1, 9], "mask": [1, 9], "gain": [1]}


def test_bad_requests_get_one_sentence(model):
    assert_one_sentence(run_tercel("bench", model, "--against", "onnx"), 2, "litert")
    assert_one_sentence(run_tercel("bench", model, "--backend", "gpu"), 2, "native, reference")
    assert_one_sentence(run_tercel("bench", model, "-q", "--shape", "5x9"), 2, "[-1, 8]")
    assert_one_sentence(run_tercel("bench", model, "--shape", "999999999x8"), 1, "limit")


def test_a_network_too_big_for_its_files_own_shape_is_timed_and_inspected(tmp_path):
    path = tmp_path / "m.tflite"
    path.write_bytes(to_tflite(unpadded_layer_of_any_size()))
    assert "1x30x30x4" in run_tercel("bench", path, "--profile", "--runs", 1).stdout
    report = json.loads(run_tercel("inspect", path, "--json").stdout)
    assert [row["op"] for row in report["operators"]] == ["CONV_2D"]
    assert "leaves the size of its input open" in report["note"]
