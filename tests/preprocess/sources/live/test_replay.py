import os
import time
from itertools import islice

import numpy as np

from tercel.preprocess.frame import picture_of
from tercel.preprocess.sources.capture import is_path, open_source
from tercel.preprocess.sources.options import SourceOptions
from tests.support.clips import noise, write_clip
from tests.support.streams import wait_until


def test_a_watched_file_loops_in_real_time(tmp_path):
    start = time.monotonic()
    with open_source(write_clip(tmp_path / "a.mp4", 4), watch=True) as source:
        frames = list(islice(source, 10))
        assert source.is_live
        assert source.health.reconnects == 0
    assert 0.89 < frames[-1].time <= time.monotonic() - start
    assert np.all(np.diff([frame.time for frame in frames]) > 0.099)
    assert picture_of(frames[-1]).connection >= picture_of(frames[0]).connection + 2


def test_a_watched_file_may_come_late_and_is_warned_about_once(tmp_path, caplog):
    whole = write_clip(tmp_path / "whole.mkv", noise(40), rate=40).read_bytes()
    with open_source(tmp_path / "a.mkv", watch=True) as source:
        assert "does not exist" in wait_until(lambda: source.health.problem)
        (tmp_path / "part").write_bytes(whole[: len(whole) // 4])
        (tmp_path / "part").rename(tmp_path / "a.mkv")
        next(frame for frame in source if picture_of(frame).connection > 3)
    assert sum("cut off" in message for message in caplog.messages) == 1


def test_a_fifo_without_a_writer_is_a_problem_until_one_comes(tmp_path, caplog):
    clip = write_clip(tmp_path / "a.ts", 20).read_bytes()
    os.mkfifo(fifo := tmp_path / "fifo")
    with open_source(fifo, SourceOptions(timeout=0.2), watch=True) as source:
        assert "gave no picture for 0.2 s" in wait_until(lambda: source.health.problem)
        assert "gave no picture" in wait_until(lambda: caplog.text)
        fifo.write_bytes(clip)
        wait_until(lambda: source.health.online)
        assert source.health.problem is None


def test_a_number_is_a_camera_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1").mkdir()
    (tmp_path / "porch").symlink_to("/dev/video77")
    cameras = ["0", "porch", "/dev/video2", "/dev/v4l/by-id/usb-C920-video-index0", "picam"]
    assert not any(map(is_path, cameras))
    assert all(map(is_path, ["1", "0001", "./picam", "a\0b"]))
