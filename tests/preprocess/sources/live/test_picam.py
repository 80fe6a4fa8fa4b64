import json
import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

import tercel
from tercel.preprocess.sources.capture import list_cameras, open_source
from tercel.preprocess.sources.live import picam
from tercel.preprocess.sources.options import SourceOptions
from tests.support.stamps import age
from tests.support.streams import ROOT, wait_until


@pytest.fixture(autouse=True)
def stand_in(tmp_path, monkeypatch):
    program = tmp_path / "rpicam-vid"
    python = shlex.quote(sys.executable)
    program.write_text(f'#!/bin/sh\nexec {python} -m tests.support.rpicam_vid "$@"\n')
    program.chmod(0o755)
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("RPICAM", str(tmp_path))
    yield
    wait_until(lambda: not any(is_running(run["pid"]) for run in runs(tmp_path)))


def runs(folder):
    file = folder / "runs"
    return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("size", "shape", "codec"), [(None, (720, 1280), "yuv420"), ("800x600", (600, 800), "mjpeg")]
)
def test_pictures_come_raw_unless_their_rows_would_be_padded(tmp_path, size, shape, codec):
    for frame in tercel.frames("picam", camera_size=size, camera_fps=15, max_frames=3):
        assert frame.image.shape[:2] == shape
        assert age(frame.image) < 60
        assert frame.image[0, 8].tolist() == pytest.approx([32] * 3, abs=6)
    (run,) = runs(tmp_path)
    assert (run["codec"], run["framerate"], run["timeout"]) == (codec, 15, 0)
    assert run["nopreview"]
    assert run["flush"]
    wait_until(lambda: not psutil.pid_exists(run["pid"]))


@pytest.mark.parametrize(("mode", "flag"), [(None, None), ("1640x1232", "1640:1232")])
def test_the_sensor_mode_is_apart_from_the_size(tmp_path, mode, flag):
    (frame,) = tercel.frames("picam", camera_size="640x480", camera_mode=mode, max_frames=1)
    (run,) = runs(tmp_path)
    assert (frame.width, frame.height, run["mode"]) == (640, 480, flag)


def test_a_child_that_dies_or_stalls_is_replaced(tmp_path):
    with open_source("picam", SourceOptions(camera_size=(128, 96))) as camera:
        os.kill(runs(tmp_path)[0]["pid"], signal.SIGKILL)
        wait_until(lambda: camera.health.reconnects == 1)
        (tmp_path / "stall").touch()
        assert "sent no picture" in wait_until(lambda: camera.health.problem)
        (tmp_path / "stall").unlink()
        wait_until(lambda: camera.health.reconnects == 2)
        assert not any(psutil.pid_exists(run["pid"]) for run in runs(tmp_path)[:-1])


def test_the_child_does_not_outlive_a_parent_that_is_killed(tmp_path):
    script = "import tercel; frames = tercel.frames('picam'); print(flush=True); all(frames)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (run,) = runs(tmp_path)
        parent.kill()
    wait_until(lambda: not is_running(run["pid"]))


def test_the_programs_own_complaint_is_passed_on(tmp_path):
    (tmp_path / "absent").touch()
    for size in ("640x480", "800x600"):
        with pytest.raises(tercel.TercelError, match='failed with "no cameras available"'):
            tercel.frames("picam", camera_size=size)


def test_the_camera_is_listed_and_a_missing_program_is_named(monkeypatch):
    assert list_cameras()[-1] == ("picam", "imx708", None)
    monkeypatch.setenv("PATH", "")
    assert picam.pi_cameras() == []
    with pytest.raises(tercel.TercelError, match="apt install rpicam-apps"):
        tercel.frames("picam")
