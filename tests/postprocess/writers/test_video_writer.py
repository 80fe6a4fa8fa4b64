"""Annotated video: its form, colours, timing and sound."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import Interpolation

import tercel
from tercel.postprocess.draw.detections import class_colour
from tests.support.clips import FULL_RANGE, corners_of, quarters, read_clip, sound_of, write_clip
from tests.support.runs import run_pipeline

both_containers = pytest.mark.parametrize("out", ["out.mp4", "out.mkv"])


def colour_error(frame, expected):
    exact = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
    picture = frame.to_ndarray(format="bgr24", interpolation=exact)
    return np.abs(corners_of(picture) - corners_of(expected)).max()


@both_containers
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"matrix": "bt601", "colour_range": FULL_RANGE},
        {"matrix": "bt709", "pixels": "yuv444p10le"},
    ],
)
def test_any_source_becomes_tagged_yuv420p_in_the_same_colours(tmp_path, out, form):
    run_pipeline(write_clip(tmp_path / "in.mkv", **form), tmp_path / out)
    with av.open(str(tmp_path / out)) as file:
        (stream,) = file.streams
        codec = stream.codec_context
        assert (codec.name, codec.profile, codec.pix_fmt) == ("h264", "High", "yuv420p")
        assert (stream.average_rate, file.duration) == (10, 1_000_000)
    frames = read_clip(tmp_path / out)
    assert len(frames) == 10
    last = frames[-1]
    assert (last.colorspace, last.color_primaries, last.color_trc, last.color_range) == (1, 1, 1, 1)
    assert colour_error(last, quarters()) <= 7


def test_a_finished_mp4_is_an_ordinary_one(tmp_path):
    run_pipeline(write_clip(tmp_path / "in.mp4", 35), tmp_path / "out.mp4")
    data, boxes = (tmp_path / "out.mp4").read_bytes(), []
    while data:
        size = int.from_bytes(data[:4])
        boxes.append(data[4:8])
        data = data[int.from_bytes(data[8:16]) if size == 1 else size :]
    assert [box for box in boxes if box != b"free"] == [b"ftyp", b"mdat", b"moov"]
    with av.open(str(tmp_path / "out.mp4")) as file:
        assert file.streams.video[0].frames == 35


def test_the_boxes_are_in_the_video(tmp_path):
    found = tercel.Detections([[100, 200, 600, 500]], [0.9], [0], ["cat"])
    clip = write_clip(tmp_path / "in.mp4", 2, size=(1280, 720))
    run_pipeline(clip, tmp_path / "out.mp4", detect=lambda frame: found)
    picture = read_clip(tmp_path / "out.mp4")[1].to_ndarray(format="bgr24").astype(int)
    assert np.abs(picture[175:198, 100:104].mean(axis=(0, 1)) - class_colour(0)).max() < 40


@both_containers
def test_variable_timing_is_kept(tmp_path, out):
    times = [0, 0.04, 0.08, 0.5, 0.52, 2.0, 2.1, 5.0, 5.001]
    run_pipeline(write_clip(tmp_path / "in.mkv", len(times), times=times, start=7), tmp_path / out)
    assert [frame.time for frame in read_clip(tmp_path / out)] == pytest.approx(times, abs=5e-5)


def test_a_fractional_rate_stays_exact(tmp_path):
    rate = Fraction(24000, 1001)
    run_pipeline(write_clip(tmp_path / "in.mp4", 60, rate=rate), tmp_path / "out.mp4")
    times = [frame.pts * frame.time_base for frame in read_clip(tmp_path / "out.mp4")]
    assert times == [i / rate for i in range(60)]


@both_containers
def test_fps_neither_hurries_the_video_nor_drops_sound(tmp_path, out):
    clip = write_clip(tmp_path / "in.mp4", 30, sound={"codec": "aac", "beep": 1.25})
    run_pipeline(clip, tmp_path / out, fps=2)
    frames = read_clip(tmp_path / out)
    assert [frame.time - frames[0].time for frame in frames] == pytest.approx(np.arange(6) / 2)
    assert sound_of(tmp_path / out)[1:] == pytest.approx((1.25, 3), abs=0.03)


@both_containers
def test_a_turned_anamorphic_video_is_upright_and_keeps_its_shape(tmp_path, out):
    clip = write_clip(tmp_path / "in.mp4", 2, rotation=(90, False), pixel_aspect=Fraction(4, 3))
    run_pipeline(clip, tmp_path / out)
    with av.open(str(tmp_path / out)) as file:
        assert file.streams.video[0].sample_aspect_ratio == Fraction(3, 4)
    frame = read_clip(tmp_path / out)[0]
    assert (frame.width, frame.height, frame.rotation) == (48, 64, 0)
    assert colour_error(frame, np.rot90(quarters())) <= 7


@pytest.mark.parametrize("size", [(65, 47), (1, 1)])
def test_odd_sides_gain_a_pixel(tmp_path, size):
    cv2.imwrite(str(tmp_path / "in.png"), quarters(*size))
    run_pipeline(tmp_path / "in.png", tmp_path / "out.mp4")
    (frame,) = read_clip(tmp_path / "out.mp4")
    assert (frame.width, frame.height) == (size[0] + 1, size[1] + 1)
    assert colour_error(frame, quarters(*size)) <= 7


def test_a_change_of_size_is_fitted_into_the_first(tmp_path):
    parts = [write_clip(tmp_path / "1.ts", 5), write_clip(tmp_path / "2.ts", 5, size=(128, 48))]
    (tmp_path / "in.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    run_pipeline(tmp_path / "in.ts", tmp_path / "out.mp4")
    frames = read_clip(tmp_path / "out.mp4")
    assert [(frame.width, frame.height) for frame in frames] == [(64, 48)] * 10
    picture = frames[-1].to_ndarray(format="bgr24")
    assert picture[:8].max() < 16
    assert np.abs(corners_of(picture[12:36]) - corners_of(quarters())).max() <= 12


@pytest.mark.parametrize(
    ("name", "sound", "in_mp4", "in_mkv"),
    [
        ("in.mp4", {"codec": "aac", "layout": "stereo"}, "aac", "aac"),
        ("in.mp4", {"codec": "aac", "delay": 0.3}, "aac", "aac"),
        ("in.ts", {"codec": "aac"}, "aac", "aac"),
        ("in.ts", {"codec": "mp2", "delay": -0.4}, "aac", "aac"),
        ("in.mkv", {"codec": "libopus"}, "aac", "opus"),
        ("in.mkv", {"codec": "flac", "delay": 0.3}, "aac", "flac"),
        ("in.mkv", {"codec": "ac3", "layout": "5.1(side)"}, "aac", "ac3"),
        ("in.mkv", {"codec": "mp3", "rate": 8000}, "aac", "aac"),
        ("in.avi", {"codec": "mp3", "rate": 44100}, "mp3", "mp3"),
        ("in.avi", {"codec": "pcm_alaw", "rate": 8000}, "aac", "aac"),
        ("in.avi", {"codec": "adpcm_ima_wav", "rate": 16000}, "aac", "aac"),
        ("in.mov", {"codec": "pcm_s16le", "rate": 22050}, "aac", "aac"),
    ],
)
def test_sound_stays_in_sync(tmp_path, caplog, name, sound, in_mp4, in_mkv):
    start = 10 if name.endswith(("ts", "mkv")) else 0
    clip = write_clip(tmp_path / name, 30, start=start, sound=sound | {"beep": 2}, codec="mpeg4")
    _, beep, end = sound_of(clip)
    run_pipeline(clip, tmp_path / "out.mp4", tmp_path / "out.mkv")
    for out, codec in (("out.mp4", in_mp4), ("out.mkv", in_mkv)):
        assert sound_of(tmp_path / out) == (
            codec,
            pytest.approx(beep, abs=0.005),
            pytest.approx(end, abs=0.05),
        )
    assert read_clip(tmp_path / "out.mp4")[0].time == 0
    assert not caplog.messages


def test_sound_follows_the_picture_across_a_restart_of_the_clock(tmp_path):
    quiet = write_clip(tmp_path / "1.ts", 30, start=50, sound={"codec": "mp2", "beep": 99})
    beeping = write_clip(
        tmp_path / "2.ts", 30, start=1, sound={"codec": "mp2", "beep": 1, "rate": 32000}
    )
    (tmp_path / "in.ts").write_bytes(quiet.read_bytes() + beeping.read_bytes())
    run_pipeline(tmp_path / "in.ts", tmp_path / "out.mp4")
    assert sound_of(tmp_path / "out.mp4")[1:] == pytest.approx((4, 6), abs=0.06)


@both_containers
@pytest.mark.parametrize(("max_frames", "seconds"), [(None, 4), (12, 1.2)])
def test_sound_runs_to_its_end_unless_the_video_is_stopped(tmp_path, out, max_frames, seconds):
    clip = write_clip(tmp_path / "in.mp4", 30, sound={"codec": "aac", "seconds": 4})
    run_pipeline(clip, tmp_path / out, max_frames=max_frames)
    assert sound_of(tmp_path / out)[2] == pytest.approx(seconds, abs=0.03)


@both_containers
def test_stopping_before_the_sound_begins_leaves_a_valid_file(tmp_path, out):
    clip = write_clip(tmp_path / "in.mp4", 30, sound={"codec": "aac", "delay": 2})
    run_pipeline(clip, tmp_path / out, max_frames=3)
    assert len(read_clip(tmp_path / out)) == 3


def test_the_recording_time_is_kept(tmp_path):
    clip = write_clip(tmp_path / "in.mp4", 1, metadata={"creation_time": "2024-05-06T07:08:09Z"})
    (result,) = run_pipeline(clip, tmp_path / "out.mp4")
    assert next(tercel.frames(tmp_path / "out.mp4")).timestamp == result.frame.timestamp is not None


def retimed(clip, shift):
    """A copy in which each packet is `shift(kind, seconds)` later."""
    copy = clip.with_name("retimed.mkv")
    with av.open(str(clip)) as old, av.open(str(copy), "w") as new:
        streams = [new.add_stream_from_template(stream, opaque=True) for stream in old.streams]
        for packet in old.demux():
            if packet.size:
                later = shift(packet.stream.type, packet.pts * packet.time_base) / packet.time_base
                packet.pts, packet.stream = packet.pts + int(later), streams[packet.stream_index]
                packet.dts = packet.pts
                new.mux(packet)
    return copy


@both_containers
def test_hours_between_recordings_are_not_filled_with_silence(tmp_path, out):
    clip = write_clip(
        tmp_path / "in.mkv", 20, codec="mpeg4", sound={"codec": "pcm_s16le", "beep": 1.5}
    )
    run_pipeline(retimed(clip, lambda kind, seconds: 7200 * (seconds >= 1)), tmp_path / out)
    assert sound_of(tmp_path / out)[1:] == pytest.approx((7201.5, 7202), abs=0.05)
    assert (tmp_path / out).stat().st_size < 100_000


def test_a_gap_longer_than_an_mp4_packet_can_last_keeps_copied_sound(tmp_path):
    clip = write_clip(tmp_path / "in.mkv", 20, codec="mpeg4", sound={"codec": "mp3", "beep": 1.5})
    run_pipeline(retimed(clip, lambda kind, seconds: 50000 * (seconds >= 1)), tmp_path / "out.mp4")
    codec, beep, _ = sound_of(tmp_path / "out.mp4")
    assert (codec, beep) == ("mp3", pytest.approx(50001.5, abs=0.05))


def test_one_wild_timestamp_does_not_cost_the_rest_of_the_sound(tmp_path):
    clip = write_clip(
        tmp_path / "in.flv", 30, sound={"codec": "aac", "beep": 2}, options={"bf": "0"}
    )
    _, beep, end = sound_of(clip)
    with av.open(str(clip)) as file:
        tag = [packet.pos for packet in file.demux(audio=0)][20]
    data = bytearray(clip.read_bytes())
    data[tag + 4] = 0x40  # the high byte of its milliseconds
    clip.write_bytes(data)
    run_pipeline(clip, tmp_path / "out.mp4")
    assert sound_of(tmp_path / "out.mp4")[1:] == pytest.approx((beep, end), abs=0.03)
