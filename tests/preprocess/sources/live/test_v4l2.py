"""FFmpeg's own v4l2 demuxer, on a stand-in driver that lends it memory-mapped buffers."""

import json
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

from tests.support.streams import ROOT, program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="V4L2 is Linux's")

GREYS = np.arange(10) * 20 + 30
# Pictures are looked at only once the camera is closed.
SCRIPT = """
import json, sys, tercel
frames = list(tercel.frames("/dev/video63", max_frames=int(sys.argv[1])))
print(json.dumps([[f.index, int(f.image.min()), int(f.image.max())] for f in frames]))
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    library = tmp_path_factory.mktemp("driver") / "camera.so"
    source = ROOT / "tests" / "support" / "v4l2_camera.c"
    subprocess.run([program("cc"), "-shared", "-fPIC", source, "-o", library], check=True)
    return library


def encoded(grey, code):
    if code == "MJPG":
        return cv2.imencode(".jpg", np.full((96, 128, 3), grey, np.uint8))[1].tobytes()
    return bytes([round(16 + grey * 219 / 255), 128]) * 96 * 128


def watch(driver, folder, code, frames, unplugged_after=-1):
    for number, grey in enumerate(GREYS):
        (folder / str(number)).write_bytes(encoded(grey, code))
    camera = {"CAMERA_FORMAT": code, "CAMERA_PICTURES": str(folder)}
    camera |= {"CAMERA_FRAMES": str(unplugged_after), "LD_PRELOAD": str(driver)}
    command = [sys.executable, "-c", SCRIPT, str(frames)]
    run = subprocess.run(command, env=os.environ | camera, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "is lent" not in run.stderr
    indices, darkest, brightest = np.transpose(json.loads(run.stdout))
    assert len(indices) == frames
    shown = np.abs(darkest[:, None] - GREYS).argmin(axis=1)
    np.testing.assert_allclose([darkest, brightest], [GREYS[shown]] * 2, atol=2)  # YUV's rounding
    return indices, shown, run.stderr


@pytest.mark.parametrize("code", ["YUYV", "MJPG"])
def test_frames_outlive_the_drivers_buffers(driver, tmp_path, code):
    indices, shown, _ = watch(driver, tmp_path, code, frames=40)
    np.testing.assert_array_equal((shown - shown[0]) % 10, indices % 10)


@pytest.mark.parametrize("code", ["YUYV", "MJPG"])
def test_a_camera_that_is_unplugged_comes_back_with_whole_frames(driver, tmp_path, code):
    *_, log = watch(driver, tmp_path, code, frames=20, unplugged_after=8)
    assert "stopped sending" in log
