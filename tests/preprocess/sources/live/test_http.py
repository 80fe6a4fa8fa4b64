import gc
import subprocess
import sys
import threading
import time
from itertools import islice
from urllib.parse import quote

import numpy as np
import psutil
import pytest

import tercel
from tercel.preprocess.frame import picture_of
from tercel.preprocess.sources.capture import open_source
from tercel.preprocess.sources.files import http_file
from tercel.preprocess.sources.live import source as live
from tercel.preprocess.sources.options import SourceOptions
from tercel.preprocess.sources.web import connect
from tests.support.clips import noise, read_clip, sound_of, write_clip
from tests.support.runs import run_pipeline
from tests.support.stamps import age
from tests.support.streams import wait_until
from tests.support.web_cameras import WebCamera

PASSWORD = "h@u:n/t?e#r %2&=é"


@pytest.fixture
def web(tmp_path):
    with WebCamera(tmp_path) as web:
        yield web


def test_mjpeg_is_timed_by_its_arrival(web):
    web.fps = 5  # FFmpeg takes it for 25
    frames = list(tercel.frames(web.url(), max_frames=6))
    elapsed = (frames[-1].timestamp - frames[0].timestamp).total_seconds()
    assert frames[-1].time == pytest.approx(elapsed, abs=0.2)
    assert frames[-1].time > 0.6
    assert web.requests == 1


@pytest.mark.parametrize("typed", [PASSWORD, quote(PASSWORD, safe="")])
def test_basic_authentication(web, typed):
    web.login = f"admin:{PASSWORD}"
    with open_source(web.url(login=f"admin:{typed}")) as source:
        assert source.name == web.url()
    with pytest.raises(tercel.TercelError, match="refused the user name or password"):
        tercel.frames(web.url(login=f"admin:{typed}x"))


def test_a_password_in_the_query_arrives_and_is_not_shown(web):
    with open_source(web.url("mjpeg?user=a&pwd=h@u/n#t er%&channel=2")) as source:
        assert source.name == web.url("mjpeg?channel=2")
    assert web.query == {"user": ["a"], "pwd": ["h@u/n#t er%"], "channel": ["2"]}


@pytest.mark.parametrize(("path", "message"), [("no", "no stream at"), ("a.html", "sent no video")])
def test_what_is_no_stream_is_refused(web, tmp_path, path, message):
    (tmp_path / "a.html").write_text("<html>Welcome to your camera</html>")
    with pytest.raises(tercel.TercelError, match=message):
        tercel.frames(web.url(path))


def test_opening_has_a_deadline(web):
    web.flowing.clear()
    with pytest.raises(tercel.TercelError, match="did not answer in 1 s"):
        tercel.frames(web.url(), timeout=1)


def test_a_longer_timeout_lets_a_slow_camera_in(web, impatient):
    web.fps = 0.7
    with open_source(web.url(), SourceOptions(timeout=60)) as source:
        assert len(list(islice(source, 2))) == 2
    assert web.requests == 1


@pytest.mark.parametrize("stalled_in", ["open", "read"])
def test_closing_cancels_the_wait_for_a_stalled_camera(web, stalled_in, monkeypatch):
    monkeypatch.setattr(connect, "OPEN_SECONDS", 600)
    monkeypatch.setattr(connect, "READ_SECONDS", 600)
    if stalled_in == "open":
        web.flowing.clear()
    with open_source(web.url(), watch=True) as source:
        reader = threading.Thread(target=list, args=[source])
        reader.start()
        wait_until(lambda: web.requests if stalled_in == "open" else source.health.online)
        web.flowing.clear()
        time.sleep(0.3)
    reader.join()
    wait_until(lambda: not source._thread.is_alive())


def test_python_exits_cleanly_while_cameras_are_stalled(web):
    web.flowing.clear()
    script = """
import atexit, sys, threading
atexit.register(lambda: print(threading.active_count()))
from tercel.preprocess.sources import capture
from tercel.preprocess.sources.ffmpeg import reading_thread
reading_thread._ENDING_SECONDS = 4
cameras = [capture.open_source(sys.argv[1], watch=True) for _ in range(8)]
sys.stdin.read()
"""
    command = [sys.executable, "-c", script, web.url()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as python:
        wait_until(lambda: web.requests >= 8)
        assert (python.communicate()[0], python.returncode) == (b"1\n", 0)


def test_options_that_ffmpeg_does_not_need_give_no_warning(web):
    script = "import sys, tercel; next(tercel.frames(sys.argv[1]))"
    python = subprocess.run([sys.executable, "-c", script, web.url()], capture_output=True)
    assert (python.stderr, python.returncode) == (b"", 0)


def test_frames_that_are_dropped_unread_close_the_camera(web):
    tercel.frames(web.url())
    wait_until(lambda: "tercel-camera" not in [thread.name for thread in threading.enumerate()])


def test_thousands_of_reconnects_leak_nothing(web, monkeypatch, caplog):
    monkeypatch.setattr(live, "FIRST_RETRY", 0)
    web.fps, web.frames_a_connection = 1e6, 2
    process = psutil.Process()

    def usage_after(reconnects):
        wait_until(lambda: source.health.reconnects >= reconnects, seconds=240)
        web.flowing.clear()
        time.sleep(0.3)
        usage = process.num_threads(), process.num_fds(), len(gc.get_objects())
        web.flowing.set()
        return np.array([*usage, process.memory_info().rss])

    gc.collect()
    gc.disable()  # a cycle that holds a picture is a leak too, for as long as it lasts
    try:
        with open_source(web.url()) as source:
            growth = -usage_after(300) + usage_after(2300)
    finally:
        gc.enable()
    assert np.all(growth < [4, 4, 1000, 3e6]), growth
    assert len(caplog.messages) < 10


@pytest.mark.parametrize(
    ("name", "chunked"),
    [("a.mp4", False), ("a.ts", False), ("a.avi", False), ("a.mkv", True), ("a.m3u8", False)],
)
def test_a_file_gives_every_frame_once_and_ends(web, tmp_path, name, chunked):
    web.chunked = chunked
    if name == "a.m3u8":
        write_clip(tmp_path / "a.ts", noise(100))
        (tmp_path / name).write_text(playlist(["a.ts"], 10) + "#EXT-X-ENDLIST\n")
    else:
        write_clip(tmp_path / name, noise(100))
    with open_source(web.url(name)) as source:
        assert not source.is_live
        assert [frame.time for frame in source] == pytest.approx(np.arange(100) / 10)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ts", None),
        ("a.mp4", {"movflags": "empty_moov+frag_every_frame"}),
        ("a.mkv", {"live": "1"}),
        ("a.flv", {"flvflags": "no_duration_filesize"}),
    ],
)
def test_a_stream_that_states_no_length_is_live(web, tmp_path, name, options):
    web.chunked = web.endless = True
    write_clip(tmp_path / name, noise(30), container_options=options, sound={"codec": "aac"})
    with open_source(web.url(name)) as source:
        assert source.is_live
        wait_until(lambda: source.health.frames > 20)


def playlist(segments, seconds):
    head = f"#EXTM3U\n#EXT-X-TARGETDURATION:{seconds}\n#EXT-X-MEDIA-SEQUENCE:0\n"
    return head + "".join(f"#EXTINF:{seconds},\n{segment}\n" for segment in segments)


def test_live_hls_is_spread_out_rather_than_dropped(web, tmp_path, impatient):
    write_clip(tmp_path / "a.ts", 30)
    (tmp_path / "a.m3u8").write_text(playlist(["a.ts"], 3))
    with open_source(web.url("a.m3u8")) as source:
        assert source.is_live
        frames = list(islice(source, 5))
    assert (frames[-1].timestamp - frames[0].timestamp).total_seconds() > 0.2


def test_a_playlist_cannot_name_a_local_file(web, tmp_path):
    clip = write_clip(tmp_path / "a.ts")
    (tmp_path / "a.m3u8").write_text(playlist([f"file://{clip}"], 1) + "#EXT-X-ENDLIST\n")
    with pytest.raises(tercel.TercelError):
        tercel.frames(web.url("a.m3u8"))


def test_a_file_keeps_its_sound(web, tmp_path):
    write_clip(tmp_path / "a.mp4", 20, sound={"codec": "aac"})
    run_pipeline(web.url("a.mp4"), tmp_path / "b.mp4")
    assert len(read_clip(tmp_path / "b.mp4")) == 20
    assert sound_of(tmp_path / "b.mp4")[1] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.mp4"])
def test_a_file_that_breaks_off_is_an_error_after_its_frames(web, tmp_path, name):
    early_index = {"movflags": "faststart"} if name == "a.mp4" else None
    clip = write_clip(tmp_path / name, noise(200), container_options=early_index)
    web.cut_at, web.ranges = clip.stat().st_size * 3 // 4, False
    frames = []
    with pytest.raises(tercel.TercelError, match="broke off"):
        frames.extend(tercel.frames(web.url(name)))
    assert 100 < len(frames) < 200


def test_an_index_out_of_reach_is_named(web, tmp_path):
    write_clip(tmp_path / "a.mp4", noise(200))
    web.ranges = False
    with pytest.raises(tercel.TercelError, match="index at the end"):
        tercel.frames(web.url("a.mp4"))


def test_a_stalled_file_can_be_interrupted(web, tmp_path, monkeypatch):
    monkeypatch.setattr(http_file, "READ_SECONDS", 600)
    web.stall_at = write_clip(tmp_path / "a.mkv", noise(200)).stat().st_size // 2
    with open_source(web.url("a.mkv")) as source:
        threading.Timer(0.5, source.interrupt).start()
        assert len(list(source)) < 200
    wait_until(lambda: "tercel-download" not in [thread.name for thread in threading.enumerate()])


def test_a_snapshot_is_a_photo_or_is_fetched_again_when_watched(web):
    assert len(list(tercel.frames(web.url("snapshot")))) == 1
    with open_source(web.url("snapshot"), watch=True) as source:
        first, second = islice(source, 2)
    assert age(first.image) - age(second.image) > 0.3
    assert picture_of(first).connection == picture_of(second).connection
