"""The cameras' options reach the camera from the command and from both Python functions."""

import os
from functools import partial

import pytest

import tercel
from tests.support.detectors import yolov8
from tests.support.models import to_tflite
from tests.support.runs import run_tercel
from tests.support.streams import self_signed
from tests.support.web_cameras import WebCamera


def by_command(model, source, **options):
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
    ]
    run = run_tercel("detect", source, "-m", model, "--max-frames", 1, *flags)
    if run.returncode:
        raise tercel.TercelError(run.stderr)


def by_detect(model, source, **options):
    (_,) = tercel.detect(source, model=model, max_frames=1, **options)


def by_frames(model, source, **options):
    (_,) = tercel.frames(source, max_frames=1, **options)


@pytest.fixture(params=[by_command, by_detect, by_frames])
def read_one(request, tmp_path):
    (model := tmp_path / "red.tflite").write_bytes(to_tflite(yolov8()))
    return partial(request.param, model)


def test_timeout(read_one):
    with WebCamera() as camera:
        camera.flowing.clear()
        with pytest.raises(tercel.TercelError, match=r" 0\.3 s"):
            read_one(camera.url(), timeout=0.3)


def test_verify_tls(read_one, tmp_path):
    with WebCamera(certificate=self_signed(tmp_path / "camera.pem")) as camera:
        read_one(camera.url())
        with pytest.raises(tercel.TercelError, match="not trusted"):
            read_one(camera.url(), verify_tls=True)


def test_camera_mode(read_one, tmp_path, monkeypatch):
    program = tmp_path / "rpicam-vid"
    program.write_text('#!/bin/sh\necho "$@" >> "$0.arguments"\nexit 1\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(tercel.TercelError):
        read_one("picam", camera_mode="1640x1232")
    assert "--mode 1640:1232" in program.with_suffix(".arguments").read_text()
