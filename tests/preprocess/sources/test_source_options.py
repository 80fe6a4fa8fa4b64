"""Turning a source, giving it its true rate, and refusing the options that cannot apply to it."""

from itertools import product

import av
import cv2
import numpy as np
import pytest

import tercel
from tercel.app.serve.config.service import read_config
from tercel.common.errors import UsageError
from tercel.preprocess.frame import picture_of
from tercel.preprocess.pixels.orientation import Orientation
from tercel.preprocess.sources.capture import check_source, open_source
from tercel.preprocess.sources.options import SourceOptions
from tests.preprocess.sources.files.test_pictures_and_times import assert_shows, times_of
from tests.support.clips import noise, quarters, read_clip, write_clip
from tests.support.detectors import scene, yolov8
from tests.support.models import to_tflite
from tests.support.runs import read_records, run_pipeline, run_tercel

EIGHT = [Orientation(*flags) for flags in product([False, True], repeat=3)]


@pytest.fixture
def red(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "red.tflite").write_bytes(to_tflite(yolov8()))
    return "red.tflite"


def test_two_orientations_make_one():
    (picture,) = noise(1, (5, 3))
    for first, second in product(EIGHT, EIGHT):
        expected = second.upright(first.upright(picture))
        np.testing.assert_array_equal(first.then(second).upright(picture), expected)


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize("tag", [(0, False), (90, False), (0, True), (270, True)])
def test_rotate_turns_clockwise_after_the_tag_and_keeps_the_yuv_path(tmp_path, tag, rotate):
    clip = write_clip(tmp_path / "a.mp4", 2, rotation=tag)
    upright = np.rot90(quarters(), tag[0] // 90)[:, :: -1 if tag[1] else 1]
    for frame in tercel.frames(clip, rotate=rotate):
        picture_of(frame).scaled((8, 8))
        assert picture_of(frame)._image is None
        assert_shows(frame, np.rot90(upright, -rotate // 90))


def test_rotate_turns_photos_folders_and_live_sources(tmp_path):
    cv2.imwrite(str(tmp_path / "1.png"), quarters())
    cv2.imwrite(str(tmp_path / "2.jpg"), quarters())
    clip = write_clip(tmp_path / "a.mp4", 2)
    with open_source(clip, SourceOptions(rotate=90), watch=True) as live:
        turned = [next(live.frames())]
    turned += [*tercel.frames(tmp_path, rotate=90), *tercel.frames(tmp_path / "1.png", rotate=90)]
    assert len(turned) == 4
    for frame in turned:
        assert_shows(frame, np.rot90(quarters(), -1))


def test_rotate_turns_the_shape_of_a_pixel(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", 1, pixel_aspect=2)
    assert [next(tercel.frames(clip, rotate=r)).pixel_aspect for r in (90, 180)] == [0.5, 2]


def test_records_scenes_and_videos_use_the_turned_picture(tmp_path, red):
    pictures = [scene(256, 160, [left, 20, left + 60, 80]) for left in range(10, 190, 6)]
    write_clip(tmp_path / "a.mp4", pictures, options={"crf": "5"})
    (tmp_path / "s.yaml").write_text("lines: {across: [[0, 0.5], [1, 0.5]]}")
    options = ["--rotate", "90", "--source-fps", "20", "--score", "0.1", "--scene", "s.yaml"]
    run = run_tercel("detect", "a.mp4", "-m", red, *options, "-o", "a.jsonl", "-o", "b.mp4")
    assert run.returncode == 0, run.stderr
    records = read_records(tmp_path / "a.jsonl")
    assert (records[1]["width"], records[1]["height"], records[1]["time"]) == (160, 256, 0.05)
    np.testing.assert_allclose(records[0]["detections"][0]["box"], [80, 10, 140, 70], atol=3)
    assert sum(len(record["events"]) for record in records) == 1
    written = read_clip(tmp_path / "b.mp4")
    assert (written[1].width, written[1].height, written[1].time) == (160, 256, 0.05)


@pytest.mark.parametrize("name", ["a.h264", "a.mp4", "a.avi", "a.mkv"])
def test_source_fps_spaces_the_frames_evenly(tmp_path, name, caplog):
    clip = write_clip(tmp_path / name, 6)
    frames = list(tercel.frames(clip, source_fps=2))
    assert [(frame.time, frame.duration) for frame in frames] == [(i / 2, 0.5) for i in range(6)]
    assert times_of(clip, source_fps=2, fps=1) == [0, 1, 2]
    assert not caplog.messages


def test_source_fps_times_a_folder_and_standard_input(tmp_path, red):
    for index in range(3):
        cv2.imwrite(f"{index}.jpg", quarters())
    assert [(f.time, f.duration) for f in tercel.frames(tmp_path, source_fps=0.1)] == [
        (0, 10),
        (10, 10),
        (20, 10),
    ]
    with write_clip(tmp_path / "a.ts", 3).open("rb") as piped:
        run = run_tercel("detect", "-", "-m", red, "--source-fps", 4, "-o", "a.jsonl", stdin=piped)
    assert run.returncode == 0, run.stderr
    assert [record["time"] for record in read_records(tmp_path / "a.jsonl")] == [0, 0.25, 0.5]


def test_source_fps_moves_clock_times_and_leaves_sound_out(tmp_path, caplog):
    created = {"creation_time": "2031-05-04T10:00:00Z"}
    clip = write_clip(tmp_path / "a.mp4", 4, sound={"codec": "aac"}, metadata=created)
    results = run_pipeline(clip, tmp_path / "b.mp4", source_fps=0.5)
    assert results[-1].frame.timestamp.isoformat() == "2031-05-04T10:00:06+00:00"
    with av.open(tmp_path / "b.mp4") as written:
        assert (len(written.streams.audio), written.duration) == (0, 8 * av.time_base)
    (warning,) = caplog.messages
    assert "sound" in warning


def test_a_watched_recording_plays_at_source_fps(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", 50, rate=1)
    with open_source(clip, SourceOptions(source_fps=40), watch=True) as source:
        frames = source.frames()
        first, second = next(frames), next(frames)
    assert first.duration == 1 / 40
    assert second.time < 0.99


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("a.mp4", {"rotate": 45}, "90, 180 or 270"),
        ("a.mp4", {"rotate": "left"}, "90, 180 or 270"),
        ("a.mp4", {"rotate": [90]}, "90, 180 or 270"),
        ("a.mp4", {"source_fps": 0}, "from 0.0001 to 1000"),
        ("a.mp4", {"source_fps": "2/1"}, "from 0.0001 to 1000"),
        ("a.mp4", {"timeout": 3}, "only for a camera or an address"),
        ("a.mp4", {"verify_tls": True}, "only for an rtsps"),
        ("rtsp://cam/live", {"verify_tls": True}, "only for an rtsps"),
        ("rtsp://cam/live", {"timeout": 1e9}, "at most 600"),
        ("rtsp://cam/live", {"source_fps": 2}, "timed by the clock"),
        ("rtsp://cam/live", {"camera_fps": 10}, "only for a USB camera or picam"),
        ("0", {"source_fps": 2}, "timed by the clock"),
        ("0", {"camera_mode": "1640x1232"}, "only for picam"),
        ("0", {"camera_size": "640"}, "such as 1280x720"),
        ("0", {"camera_size": (0, 480)}, "such as 1280x720"),
        ("picam", {"camera_fps": float("nan")}, "above 0"),
        (None, {}, "The source must be"),
        (-1, {}, "The source must be"),
    ],
)
def test_what_cannot_apply_is_refused(source, options, message):
    with pytest.raises(UsageError, match=message):
        check_source(source, SourceOptions.given(options))


def test_standard_input_cannot_be_watched():
    with pytest.raises(UsageError, match="cannot be watched"):
        check_source("-", watch=True)


def test_a_photo_has_no_rate(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), quarters())
    with pytest.raises(UsageError, match="--source-fps cannot apply to a single picture"):
        run_pipeline(tmp_path / "a.png", source_fps=2)


def test_a_config_shares_source_options_among_the_cameras_that_they_fit(tmp_path):
    write_clip(tmp_path / "a.mp4", 1)
    path = tmp_path / "serve.yaml"
    path.write_text("""
        rotate: 180
        timeout: 30
        verify_tls: true
        source_fps: 2
        camera_mode: 1640x1232
        cameras:
          file: {source: a.mp4, rotate: 0}
          secure: {source: "rtsps://127.0.0.1:1/a", rotate: 90}
          pi: {source: picam}
    """)
    assert [camera.options.only(SourceOptions) for camera in read_config(path).cameras] == [
        SourceOptions(timeout=30, source_fps=2),
        SourceOptions(timeout=30, rotate=90, verify_tls=True),
        SourceOptions(timeout=30, rotate=180, camera_mode=(1640, 1232)),
    ]
    path.write_text("cameras: {a: {source: 0, verify_tls: true}, b: {source: 1, rotate: -90}}")
    with pytest.raises(UsageError, match=r"(?s)cameras.a: --verify-tls.*b.rotate is '-90'"):
        read_config(path)
