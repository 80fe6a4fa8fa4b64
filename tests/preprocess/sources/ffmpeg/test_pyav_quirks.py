"""What we assume of PyAV's insides still holds, and a change there does no harm."""

import gc
import threading
import time

import av

import tercel
from tercel.preprocess.sources.ffmpeg import pyav_quirks
from tercel.preprocess.sources.ffmpeg.reading_thread import ReadingThread
from tests.support.clips import write_clip
from tests.support.streams import wait_until
from tests.support.web_cameras import WebCamera


def test_cancelling_a_thread_ends_its_wait_and_no_other():
    outcomes = {}

    def open_camera():
        try:
            av.open(web.url(), timeout=600).close()
            outcomes[threading.current_thread().name] = "opened"
        except av.FFmpegError:
            outcomes[threading.current_thread().name] = "gave up"

    with WebCamera() as web:
        web.flowing.clear()
        web.fps = 1000
        threads = [ReadingThread(name, open_camera, web.hang_up) for name in ("first", "second")]
        for thread in threads:
            thread.start()
        wait_until(lambda: web.requests == 2)
        threads[0].cancel()
        wait_until(lambda: outcomes)
        web.flowing.set()
        wait_until(lambda: len(outcomes) == 2)
    assert outcomes == {"first": "gave up", "second": "opened"}


def test_a_pyav_that_tells_the_time_in_another_way_is_left_alone(monkeypatch):
    monkeypatch.setattr(av.container.core, "time", time.time)
    pyav_quirks.replace_timeout_clock()
    assert av.container.core.time is time.time

    monkeypatch.delattr(av.container.core, "time")
    pyav_quirks.replace_timeout_clock()
    assert not hasattr(av.container.core, "time")


def test_reading_the_rotation_leaves_no_picture_for_the_collector(tmp_path):
    def pictures_alive():
        return sum(type(each) is av.VideoFrame for each in gc.get_objects())

    path = write_clip(tmp_path / "clip.mp4", 10)
    gc.collect()
    gc.disable()
    try:
        before = pictures_alive()
        frames = list(tercel.frames(path))
        assert pictures_alive() == before + 10
        del frames
        assert pictures_alive() == before
    finally:
        gc.enable()
