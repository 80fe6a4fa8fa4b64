"""A damaged picture is noted or refused, and a whole one is not, whatever else its file holds."""

import numpy as np
import pytest
from PIL import Image

import tercel
from tests.support.clips import noise, write_clip
from tests.support.footage import photo_bytes, write_mjpeg


def with_thumbnail(jpeg):
    segment = b"Photoshop 3.0\0" + photo_bytes("JPEG", (16, 16)) + bytes(500)
    return jpeg[:2] + b"\xff\xed" + (len(segment) + 2).to_bytes(2) + segment + jpeg[2:]


JPEGS = {
    "baseline": photo_bytes("JPEG"),
    "progressive": photo_bytes("JPEG", progressive=True),
    "restarts": photo_bytes("JPEG", restart_marker_rows=1),
    "thumbnail": with_thumbnail(photo_bytes("JPEG")),
}
OTHERS = {kind: photo_bytes(kind) for kind in ("png", "webp", "bmp", "tiff", "ppm", "gif", "avif")}
PHOTOS = [
    *(pytest.param("jpg", data, id=name) for name, data in JPEGS.items()),
    pytest.param("png", JPEGS["thumbnail"], id="misnamed"),
    *(pytest.param(kind, data, id=kind) for kind, data in OTHERS.items()),
]


def complaints(path, data, caplog):
    path.write_bytes(data)
    caplog.clear()
    try:
        list(tercel.frames(path))
    except tercel.TercelError as error:
        return [*caplog.messages, str(error)]
    return caplog.messages


@pytest.mark.parametrize(("suffix", "data"), PHOTOS)
def test_no_cut_goes_without_a_word(tmp_path, caplog, suffix, data):
    for length in range(600, len(data) - 20, len(data) // 30):
        (complaint,) = complaints(tmp_path / f"a.{suffix}", data[:length], caplog)
        assert "damaged" in complaint
        assert f"a.{suffix}" in complaint


@pytest.mark.parametrize(("suffix", "data"), PHOTOS)
def test_what_follows_a_whole_photo_is_no_damage(tmp_path, caplog, suffix, data):
    video = write_clip(tmp_path / "motion.mp4", noise(3)).read_bytes()
    boxed = (len(video) + 8).to_bytes(4) + b"mpvd" + video
    tails = [b"", bytes(999), boxed]
    if data.startswith(b"\xff\xd8"):
        tails += [video, b"\xff" * 99, JPEGS["baseline"], JPEGS["baseline"][:900]]
    for tail in tails:
        assert not complaints(tmp_path / f"a.{suffix}", data + tail, caplog)


def test_a_cut_jpeg_gives_its_top_with_its_time_and_turn(tmp_path, caplog):
    exif = Image.Exif()
    exif.update({0x0112: 3, 0x0132: "2024:05:06 07:08:09"})  # upside down
    data, path = photo_bytes("JPEG", (96, 160), exif=exif), tmp_path / "a.jpg"
    path.write_bytes(data)
    (whole,) = tercel.frames(path)
    path.write_bytes(data[: len(data) // 3])
    (cut,) = tercel.frames(path)
    np.testing.assert_array_equal(cut.image[-16:], whole.image[-16:])
    assert cut.timestamp == whole.timestamp is not None
    assert caplog.messages == [f"{path} is damaged; using all that can be decoded."]


def test_a_progressive_jpeg_cut_between_scans(tmp_path, caplog):
    data = JPEGS["progressive"]
    (warning,) = complaints(tmp_path / "a.jpg", data[: data.rindex(b"\xff\xc4")], caplog)
    assert "is damaged; using" in warning


@pytest.mark.parametrize("name", JPEGS)
def test_a_jpeg_that_lost_its_middle_but_kept_its_end(tmp_path, caplog, name):
    data = JPEGS[name]
    (warning,) = complaints(tmp_path / "a.jpg", data[: len(data) * 2 // 3] + data[-2:], caplog)
    assert "is damaged; using" in warning


def test_a_png_with_a_wrong_checksum(tmp_path, caplog):
    data = bytearray(OTHERS["png"])
    data[-13] ^= 1
    (warning,) = complaints(tmp_path / "a.png", data, caplog)
    assert "is damaged; using" in warning


def test_a_folder_names_its_cut_photo_and_keeps_it(tmp_path, caplog):
    data = JPEGS["baseline"]
    for index, length in enumerate([None, len(data) // 3, None]):
        (tmp_path / f"{index}.jpg").write_bytes(data[:length])
    assert [frame.index for frame in tercel.frames(tmp_path)] == [0, 1, 2]
    (warning,) = caplog.messages
    assert "1.jpg is damaged" in warning


def test_a_run_of_jpegs_says_which_is_cut(tmp_path, caplog):
    path = write_mjpeg(tmp_path / "a.mjpeg", 5)
    path.write_bytes(path.read_bytes()[:-2000])
    assert [frame.time for frame in tercel.frames(path, source_fps=2)] == [0, 0.5, 1, 1.5, 2]
    (warning,) = caplog.messages
    assert "damaged near frame 4 (2.00 s)" in warning


def test_an_animated_gif_is_damaged_only_if_cut(tmp_path, caplog):
    more = [Image.fromarray(picture) for picture in noise(4, seed=1)]
    data = photo_bytes("GIF", save_all=True, append_images=more, duration=100, loop=0)
    assert not complaints(tmp_path / "a.gif", data, caplog)
    (warning,) = complaints(tmp_path / "a.gif", data[: len(data) // 2], caplog)
    assert "damaged near frame" in warning
