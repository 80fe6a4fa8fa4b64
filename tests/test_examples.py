"""Runs each program in examples/ as a user would."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name, *arguments):
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    run = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_many_threads():
    printed = example("many_threads")
    assert printed.startswith("4 threads, 1000 runs")
    assert float(printed.split()[-1]) < 1e-5


@pytest.mark.parametrize(("model", "accuracy"), [("fp32", "88%"), ("int8", "86%")])
def test_many_networks(corpus, model, accuracy):
    images = corpus / "cifar10" / "cifar10_test_100_lossless.npz"
    printed = example("many_networks", corpus / "models" / f"cifar10_resnet_{model}.tflite", images)
    assert printed == f"identical outputs: True\naccuracy: {accuracy}\n"


def test_cnn_in_code():
    runs, memory = example("cnn_in_code").splitlines()
    assert runs == "100 runs; probabilities sum to 1.000"
    arena, tensors = map(int, re.findall(r"\d+", memory.replace(",", "")))
    assert 0 < arena < tensors


def test_bert(corpus, tmp_path):
    model, out = corpus / "models" / "minilm_l6_dynamic_range.tflite", tmp_path / "out.txt"
    printed = example("bert", model, corpus / "text", "--length=20", "--threads=1", "--out", out)
    assert "sequence_output [1, 20, 384]; two runs equal: True" in printed
    assert "over 20 runs" in printed
    original = np.load(corpus / "text" / "minilm_sequence_output.npy").ravel()
    ours = np.loadtxt(out).ravel()[: original.size]  # the rest is for the padding
    assert ours @ original / np.linalg.norm(ours) / np.linalg.norm(original) >= 0.997


def test_detector_by_hand(corpus):
    model = corpus / "models" / "ssd_mobilenet_v1_uint8.tflite"
    printed = example("detector_by_hand", model, corpus / "video" / "face_signing_480p.mkv")
    source, _, classes, scores, _ = printed.splitlines()
    assert source == "input: 300x300 uint8, scale 0.0078125, zero 128"
    best_class, best_score = (float(line.split(": ")[1].split()[0]) for line in (classes, scores))
    assert best_class == 0  # a person
    assert best_score > 0.5
