"""Clock times that only a recorder's framing or a maker's note gives."""

import struct
from datetime import datetime, timedelta

import av
import pytest
from PIL import Image

import tercel
from tests.support.clips import quarters, read_clip
from tests.support.footage import write_dav
from tests.support.runs import run_pipeline

START = datetime(2024, 5, 4, 15, 37)
TAKEN = datetime(2021, 3, 9, 22, 41, 7)
NOTES = {
    "hyperfire": b"\x01\xf1\x03".ljust(22, b"\0") + struct.pack("<6H", 7, 41, 22, 3, 9, 2021),
    "ultrafire": b"RECONYXUF".ljust(59, b"\0") + struct.pack("<5BH", 7, 41, 22, 9, 3, 2021),
    "hyperfire2": b"RECONYXH2".ljust(62, b"\0") + struct.pack("<6H", 7, 41, 22, 9, 3, 2021),
}


def taken(folder, note, original=None, saved=None):
    exif = Image.Exif()
    exif.update({0x0132: saved} if saved else {})
    exif.get_ifd(0x8769).update({0x927C: note} | ({0x9003: original} if original else {}))
    Image.fromarray(quarters()).save(folder / "a.jpg", exif=exif)
    return next(tercel.frames(folder / "a.jpg")).timestamp


@pytest.mark.parametrize("camera", NOTES)
def test_a_makers_note_gives_the_time_where_exif_does_not(tmp_path, caplog, camera):
    note = NOTES[camera] + bytes(700)
    assert taken(tmp_path, note) == TAKEN
    assert taken(tmp_path, note, saved="2025:01:01 00:00:00") == TAKEN
    assert taken(tmp_path, note, original="0000:00:00 00:00:00") == TAKEN
    assert taken(tmp_path, note, original="2024:05:04 15:37:00") == START
    assert not caplog.messages


@pytest.mark.parametrize(
    "note", [NOTES["hyperfire"][:30], b"\x01\xf1" + bytes(99), b"Other" + NOTES["hyperfire"][5:]]
)
def test_a_short_blank_or_foreign_note_gives_none(tmp_path, caplog, note):
    assert taken(tmp_path, note) is None
    assert not caplog.messages


@pytest.mark.parametrize(
    ("jump", "time"), [(45, 45), (14 * 3600, 14 * 3600), (-3600, 1.2), (400 * 86400, 1.2)]
)
def test_a_recorders_pause_is_kept_and_the_setting_of_its_clock_is_not(tmp_path, jump, time):
    starts = [START, START + timedelta(seconds=jump)]
    frames = list(tercel.frames(write_dav(tmp_path / "a.dav", starts)))
    times = [start + index / 10 for start in (0, time) for index in range(12)]
    assert [frame.time for frame in frames] == pytest.approx(times, abs=1e-4, rel=0)
    stamps = [start + timedelta(seconds=index / 10) for start in starts for index in range(12)]
    assert [frame.timestamp for frame in frames] == stamps
    assert {frame.duration for frame in frames} == {0.1}


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("pause", [45, 14 * 3600])
def test_a_written_video_keeps_the_pause(tmp_path, suffix, pause):
    starts = [START, START + timedelta(seconds=pause)]
    run_pipeline(write_dav(tmp_path / "a.dav", starts, sound=True), out := tmp_path / f"b.{suffix}")
    times = [frame.time for frame in read_clip(out)]
    assert times[-12] - times[0] == pytest.approx(pause, abs=0.002)
    with av.open(out) as written:
        heard = [sound.time for sound in written.decode(audio=0)]
    assert heard[-1] == pytest.approx(pause + 1.2, abs=0.15)


def test_the_corpus_cases(corpus):
    frames = list(tercel.frames(corpus / "cases/two_recordings.dav"))
    assert (len(frames), frames[0].timestamp) == (40, START)
    assert (frames[20].time, frames[20].timestamp) == (45, START + timedelta(seconds=45))
    (photo,) = tercel.frames(corpus / "cases/reconyx_note.jpg")
    assert photo.timestamp == datetime(2020, 3, 16, 10)
