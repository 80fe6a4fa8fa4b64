"""The picture and the times that `tercel.frames` gives."""

import gc
import logging
import weakref
from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import tercel
from tercel.preprocess.frame import picture_of
from tests.support.clips import FULL_RANGE, corners_of, noise, quarters, write_clip


def assert_shows(frame, expected, tolerance=6):
    """Both the full picture and the one that a model gets."""
    assert (frame.height, frame.width) == frame.image.shape[:2] == expected.shape[:2]
    assert np.abs(corners_of(frame.image) - corners_of(expected)).max() <= tolerance
    small = picture_of(frame).scaled((24, 16), "rgb")
    assert small.shape == (16, 24, 3)
    assert np.abs(corners_of(small)[:, ::-1] - corners_of(expected)).max() <= tolerance


def times_of(path, **keywords):
    return [frame.time for frame in tercel.frames(path, **keywords)]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_turned_or_mirrored_video_stands_upright(tmp_path, degrees, mirrored):
    clip = write_clip(tmp_path / "phone.mp4", 3, rotation=(degrees, mirrored))
    expected = np.rot90(quarters(), degrees // 90)[:, :: -1 if mirrored else 1]
    frames = list(tercel.frames(clip))
    assert len(frames) == 3
    for frame in frames:
        assert_shows(frame, expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_follows_its_exif_orientation(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"photo.{suffix}"
    Image.fromarray(quarters()[..., ::-1]).save(path, exif=exif, quality=95)
    with Image.open(path) as photo:
        expected = np.asarray(ImageOps.exif_transpose(photo))[..., ::-1]
    (frame,) = tercel.frames(path)
    assert_shows(frame, expected)


@pytest.mark.parametrize("colour_range", [1, FULL_RANGE])
@pytest.mark.parametrize("matrix", [None, "bt601", "bt709", "bt2020"])
@pytest.mark.parametrize("pixels", ["yuv420p", "yuv422p", "yuv444p", "yuv420p10le"])
def test_colours_follow_the_matrix_and_range(tmp_path, pixels, matrix, colour_range):
    clip = tmp_path / "clip.mkv"
    write_clip(
        clip, 1, pixels=pixels, matrix=matrix, colour_range=colour_range, options={"qp": "0"}
    )
    assert_shows(next(tercel.frames(clip)), quarters(), tolerance=4)


@pytest.mark.parametrize("mode", ["L", "LA", "I;16", "RGBA", "P", "CMYK"])
def test_grey_alpha_palette_and_deep_photos(tmp_path, mode):
    colour = Image.fromarray(quarters()[..., ::-1])
    if mode == "I;16":
        expected = colour.convert("L")
        photo = Image.fromarray(np.asarray(expected).astype(np.uint16) * 257)
    else:
        expected = photo = colour.convert(mode, dither=Image.Dither.NONE)
    path = tmp_path / ("photo.jpg" if mode == "CMYK" else "photo.png")
    photo.save(path, quality=95)
    assert_shows(next(tercel.frames(path)), np.asarray(expected.convert("RGB"))[..., ::-1])


@pytest.mark.parametrize("pixels", ["yuv420p", "yuva420p", "gray"])
def test_odd_sizes_alpha_and_grey_in_video(tmp_path, pixels):
    clip = write_clip(tmp_path / "odd.mkv", 2, size=(65, 47), codec="ffv1", pixels=pixels)
    expected = quarters(65, 47)
    if pixels == "gray":
        expected = cv2.cvtColor(expected, cv2.COLOR_BGR2GRAY)[..., None].repeat(3, axis=2)
    assert_shows(next(tercel.frames(clip)), expected)


def test_pixel_shape_is_reported_and_turns_with_the_picture(tmp_path):
    wide = write_clip(tmp_path / "a.mp4", 1, pixel_aspect=Fraction(2))
    turned = write_clip(tmp_path / "b.mp4", 1, pixel_aspect=Fraction(2), rotation=(90, False))
    assert next(tercel.frames(wide)).pixel_aspect == 2
    assert next(tercel.frames(turned)).pixel_aspect == 0.5


@pytest.mark.parametrize("transfer", [16, 18])
def test_hdr_is_warned_about_once(tmp_path, caplog, transfer):
    clip = write_clip(
        tmp_path / "hdr.mp4", pixels="yuv420p10le", matrix="bt2020", transfer=transfer
    )
    assert len(times_of(clip)) == 10
    assert ["HDR" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_variable_rate_and_a_late_start(tmp_path, suffix):
    times = [0, 0.04, 0.08, 0.5, 0.52, 2.0, 2.1]
    clip = write_clip(tmp_path / f"clip.{suffix}", len(times), times=times, start=100)
    assert times_of(clip) == pytest.approx(times, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.ts", "libx264"),
        ("a.mpg", "mpeg2video"),
        ("a.flv", "libx264"),
        ("a.webm", "libvpx-vp9"),
        ("a.h264", "libx264"),
        ("a.hevc", "libx265"),
        ("a.m2v", "mpeg2video"),
    ],
)
def test_a_fractional_rate_does_not_drift_in_any_container(tmp_path, caplog, name, codec):
    rate = Fraction(30000, 1001)
    clip = write_clip(tmp_path / name, 90, rate=rate, codec=codec, options={"bf": "2"})
    assert times_of(clip) == pytest.approx([float(i / rate) for i in range(90)], abs=0.0011)
    assert not caplog.messages


@pytest.mark.parametrize("second_start", [0, 5000])
def test_joined_streams_change_size_while_time_keeps_rising(tmp_path, second_start):
    first = write_clip(tmp_path / "1.ts", 10, start=1).read_bytes()
    second = write_clip(tmp_path / "2.ts", 10, size=(96, 32), start=second_start).read_bytes()
    (tmp_path / "joined.ts").write_bytes(first + second)
    frames = list(tercel.frames(tmp_path / "joined.ts"))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(20) / 10)
    assert_shows(frames[9], quarters())
    assert_shows(frames[10], quarters(96, 32))


def test_a_wrong_frame_count_in_the_header_changes_nothing(tmp_path):
    clip = write_clip(tmp_path / "clip.avi", 10, codec="mpeg4")
    data = bytearray(clip.read_bytes())
    length = data.index(b"strh") + 8 + 32
    assert data[length] == 10
    data[length] = 3
    clip.write_bytes(data)
    assert len(times_of(clip)) == 10


def test_the_video_need_not_be_the_first_stream(tmp_path, caplog):
    clip = write_clip(tmp_path / "clip.mp4", sound={"codec": "aac", "seconds": 3})
    assert [frame.index for frame in tercel.frames(clip)] == list(range(10))
    assert not caplog.messages


@pytest.mark.parametrize("suffix", [".mp4", ".jpg", ".png"])
@pytest.mark.parametrize(
    "stem", ["12:30:45", "pipe:0", "50%d", "a%03d", "[x]*?", "-v", "кот 猫", "\udcff", "a\nb"]
)
def test_any_legal_name(tmp_path, monkeypatch, stem, suffix):
    monkeypatch.chdir(tmp_path)
    plain = tmp_path / f"plain{suffix}"
    write_clip(plain, 1) if suffix == ".mp4" else cv2.imwrite(str(plain), quarters())
    plain.rename(tmp_path / (stem + suffix))
    (frame,) = tercel.frames(stem + suffix)
    assert_shows(frame, quarters())


@pytest.mark.parametrize(("real", "named"), [("png", "jpg"), ("jpg", "png"), ("webp", "JPG")])
def test_a_photo_with_the_wrong_extension(tmp_path, real, named):
    (tmp_path / f"a.{named}").write_bytes(cv2.imencode(f".{real}", quarters())[1])
    (frame,) = tercel.frames(tmp_path / f"a.{named}")
    assert_shows(frame, quarters())


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_metadata_need_not_be_utf8(tmp_path, suffix):
    clip = write_clip(tmp_path / f"a.{suffix}", 3, metadata={"title": "Stra?e 7"})
    data = clip.read_bytes()
    assert b"Stra?e" in data
    data = data.replace(b"Stra?e", "Straße".encode("latin-1"))
    clip.write_bytes(data.replace(b"VideoHandler", b"Vid\xe9oHandler"))  # an MP4 track's own
    assert times_of(clip) == pytest.approx([0, 0.1, 0.2])


def test_a_preview_appended_to_a_photo_is_not_a_frame(tmp_path):
    photo, preview = (cv2.imencode(".jpg", quarters(s, s))[1].tobytes() for s in (64, 16))
    (tmp_path / "phone.jpg").write_bytes(photo + preview)
    assert [frame.width for frame in tercel.frames(tmp_path / "phone.jpg")] == [64]


def test_clock_times_come_from_the_container_or_exif(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", 3, metadata={"creation_time": "2024-05-06T07:08:09Z"})
    assert list(tercel.frames(clip))[2].timestamp == datetime(2024, 5, 6, 7, 8, 9, 200000, UTC)
    assert next(tercel.frames(write_clip(tmp_path / "b.mp4", 1))).timestamp is None

    def taken(tags):
        exif = Image.Exif()
        exif.get_ifd(0x8769).update(tags)
        Image.fromarray(quarters()).save(tmp_path / "a.jpg", exif=exif)
        return next(tercel.frames(tmp_path / "a.jpg")).timestamp

    local = datetime(2024, 5, 6, 7, 8, 9)
    assert taken({0x9003: "2024:05:06 07:08:09"}) == local
    zoned = taken({0x9003: "2024:05:06 07:08:09", 0x9011: "+02:00"})
    assert zoned == local.replace(tzinfo=timezone(timedelta(hours=2)))
    assert taken({0x9003: "0000:00:00 00:00:00"}) is None


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_fps_keeps_the_sources_indexes(tmp_path, suffix):
    clip = write_clip(tmp_path / f"clip.{suffix}", 60, rate=30)

    def indexes(**keywords):
        return [frame.index for frame in tercel.frames(clip, **keywords)]

    assert indexes(fps=10) == list(range(0, 60, 3))
    assert indexes(fps=30) == indexes(fps=100) == list(range(60))
    assert len(indexes(fps=20)) == 40
    assert indexes(fps=0.1) == [0]
    assert indexes(fps=10, max_frames=2) == [0, 3]


def test_a_folder_is_read_in_natural_order(tmp_path, caplog):
    for number in (1, 2, 10):
        cv2.imwrite(str(tmp_path / f"frame{number}.png"), np.full((8, 8, 3), number, np.uint8))
    (tmp_path / "frame3.png").write_bytes(b"not a photo")
    (tmp_path / "._frame1.png").write_bytes(b"from macOS")
    (tmp_path / "notes.txt").write_text("hello")
    frames = list(tercel.frames(tmp_path))
    assert [(f.index, f.time, f.image[0, 0, 0]) for f in frames] == [
        (0, 0, 1),
        (1, 0.04, 2),
        (3, 0.12, 10),
    ]
    (warning,) = caplog.get_records("call")
    assert warning.levelno == logging.WARNING
    assert "frame3.png" in warning.message


@pytest.mark.parametrize("name", ["clip.mp4", "."])
def test_frames_are_freed_without_the_garbage_collector(tmp_path, name):
    write_clip(tmp_path / "clip.mp4", noise(20), rotation=(90, False))
    for number in range(3):
        cv2.imwrite(str(tmp_path / f"{number}.jpg"), quarters())
    gc.collect()
    gc.disable()
    try:
        seen = [weakref.ref(frame) for frame in tercel.frames(tmp_path / name)]
        gc.set_debug(gc.DEBUG_SAVEALL)
        assert not any(reference() for reference in seen)
        gc.collect()
        assert not [item for item in gc.garbage if type(item).__module__.startswith("av.")]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()
