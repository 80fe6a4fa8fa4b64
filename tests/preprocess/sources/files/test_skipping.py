"""`fps`, `start` and `end` give the very frames that decoding everything does, and decode less."""

import struct
from fractions import Fraction
from itertools import accumulate

import av
import numpy as np
import pytest

import tercel
from tercel.preprocess.sources.files import groups, media_file
from tests.support.skipping import decoded_packets, facts, moving_clip, remux, selected, x264, x265

SELECTIONS = [
    {"fps": 1},
    {"fps": 0.37},
    {"fps": 1.1},
    {"fps": 4},
    {"start": 2.85, "end": 4.2},
    {"start": 1.5, "fps": 0.7},
]
UNEVEN = [Fraction(ms, 1000) for ms in accumulate([0, *[33, 250, 8, 100, 41] * 12])][:60]
DATED = {"creation_time": "2024-05-01T12:00:00Z"}
OPEN_264 = x264("open-gop=1", keyint=12, bframes=3)
OPEN_265 = x265(keyint=12)


def assert_same_frames(clip, **constant):
    """Returns the share of the packets that were decoded, for the selection that decodes least."""
    with decoded_packets() as everything:
        whole = facts(clip, **constant)
    counts = []
    for selection in SELECTIONS:
        for threads in (1, 3):
            with decoded_packets() as decoded:
                given = facts(clip, threads, **selection, **constant)
            assert given == selected(whole, **selection), (selection, threads)
            counts += [] if "end" in selection else [len(decoded)]
    return min(counts) / len(everything)


SKIPPED = {
    "plain.mp4": x264() | {"metadata": DATED, "rotation": (90, False)},
    "plain.avi": x264(),
    "plain.h264": x264(),
    "b_frames.mp4": x264(bframes=3),
    "b_frames.mkv": x264(bframes=3),
    "b_frames.flv": x264(bframes=2),
    "b_frames.ts": x264(bframes=3) | {"start": 100},
    "b_frames.h264": x264(bframes=3),
    "fragments.mp4": x264(bframes=3) | {"container_options": {"movflags": "frag_keyframe"}},
    "slices.mp4": x264("slices=3:ref=4:cqm=jvt:direct=temporal:weightp=2", bframes=5),
    "deep.mp4": x264(bframes=2) | {"pixels": "yuv444p10le"},
    "colours.mp4": x264() | {"matrix": "bt709", "colour_range": 2, "size": (70, 56)},
    "intra_refresh.mp4": x264("intra-refresh=1", bframes=3),
    "one_group.mp4": x264(keyint=250, bframes=3),
    "all_keys.mp4": x264(keyint=1),
    "open.mp4": OPEN_264,
    "open.ts": OPEN_264,
    "ntsc.mkv": x264(bframes=2) | {"rate": Fraction(12000, 1001)},
    "uneven.mp4": x264(bframes=3) | {"times": UNEVEN},
    "uneven.mkv": x265() | {"times": UNEVEN},
    "edit_list.mp4": x264(bframes=3) | {"start": Fraction(-13, 10)},
    "edit_list_265.mp4": OPEN_265 | {"start": Fraction(-13, 10)},
    "closed_265.mp4": x265("open-gop=0"),
    "closed_265.ts": x265("open-gop=0:radl=2", keyint=12),
    "no_b_265.mkv": x265(bframes=0),
    "open_265.mp4": OPEN_265,
    "open_265.ts": OPEN_265,
    "open_265.hevc": OPEN_265,
    "sub_layers_265.mp4": x265("temporal-layers=3", keyint=12),
    "fields_265.ts": x265("interlace=tff"),
    "jpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
    "jpeg.mjpeg": {"codec": "mjpeg", "pixels": "yuvj420p", "count": 130},
    "prores.mov": {"codec": "prores", "pixels": "yuv422p10le"},
}
DECODED = {
    "interlaced.mp4": x264("interlaced=1", bframes=2),
    "interlaced.ts": x264("interlaced=1"),
    "b_frames.avi": x264(bframes=2),
    "mpeg2.mpg": {"codec": "mpeg2video", "rate": 25, "count": 130, "options": {"bf": "2"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"deadline": "realtime", "g": "10"}},
}


@pytest.mark.parametrize("name", SKIPPED)
def test_frames_are_the_same_with_less_decoding(tmp_path, caplog, name):
    assert assert_same_frames(moving_clip(tmp_path / name, **SKIPPED[name])) < 0.6
    assert all("states no frame rate" in message for message in caplog.messages)


@pytest.mark.parametrize("name", DECODED)
def test_a_stream_that_promises_nothing_is_decoded_whole(tmp_path, name):
    assert assert_same_frames(moving_clip(tmp_path / name, **DECODED[name])) == 1


@pytest.mark.parametrize(
    ("settings", "selection", "count"),
    [
        (x264(), {"fps": 1}, 6),  # the key frames
        (x264(bframes=3), {"fps": 1}, 6),
        (x265(), {"fps": 1}, 6),
        (x264(), {"fps": 2}, 6 * 6),  # each group as far as its middle
        (x264(), {"start": 3.2, "end": 3.5}, 1 + 5),  # the first frame, and frames 30 to 34
        (x265(bframes=0), {"start": 5}, 1 + 10),
        (x264(), {"end": 0.3}, 3),
    ],
)
def test_nothing_needless_is_decoded(tmp_path, settings, selection, count):
    clip = moving_clip(tmp_path / "a.mp4", **settings)
    with decoded_packets() as decoded:
        facts(clip, **selection)
    assert len(decoded) == count


def test_a_true_rate_decides_what_is_wanted(tmp_path):
    clip = moving_clip(tmp_path / "a.h264", **x264(bframes=3))
    assert assert_same_frames(clip, source_fps=7) < 0.6


def test_times_in_the_order_of_decoding_are_not_believed(tmp_path):
    """As when a raw stream with B-frames is copied into an MP4."""

    def in_decoding_order(packets):
        for number, packet in enumerate(packets):
            packet.pts = packet.dts = number * packet.duration
        return packets

    clip = moving_clip(tmp_path / "a.mp4", **x264(bframes=3))
    assert assert_same_frames(remux(clip, tmp_path / "b.mp4", in_decoding_order)) == 1


@pytest.mark.parametrize("settings", [x264(bframes=3), OPEN_264, OPEN_265])
@pytest.mark.parametrize("late_by", [0, 3])
def test_a_recording_that_starts_in_mid_stream(tmp_path, settings, late_by):
    """What refers to pictures before the cut never comes out, and so is not counted."""

    def from_second_group(packets):
        return packets[[n for n, p in enumerate(packets) if p.is_keyframe][1] + late_by :]

    clip = moving_clip(tmp_path / "a.ts", 100, **settings)
    assert assert_same_frames(remux(clip, tmp_path / "b.ts", from_second_group)) < 0.8


@pytest.mark.parametrize("suffix", ["ts", "raw"])
@pytest.mark.parametrize("settings", [x264(bframes=2), OPEN_265])
def test_joined_files_of_several_sizes(tmp_path, settings, suffix):
    suffix = suffix.replace("raw", "hevc" if "codec" in settings else "h264")
    wide = {"size": (96, 64), "pixel_aspect": Fraction(4, 3)}
    parts = [
        moving_clip(tmp_path / f"part.{suffix}", 45, **settings, **more).read_bytes()
        for more in ({}, wide)
    ]
    (clip := tmp_path / f"a.{suffix}").write_bytes(parts[0] + parts[0] + parts[1] + parts[0])
    assert assert_same_frames(clip) < 0.8


@pytest.mark.parametrize("settings", [x264(bframes=3), OPEN_264, OPEN_265])
def test_an_edit_list_that_cuts_and_repeats(tmp_path, settings):
    clip = moving_clip(tmp_path / "a.mp4", 90, **settings)
    data = clip.read_bytes()
    with av.open(str(clip)) as file:
        ticks = file.streams.video[0].time_base.denominator
    movie_ticks = int.from_bytes(data[data.rindex(b"mvhd") + 16 :][:4])
    parts = [(0.5, 2.3), (5.4, 3.0), (1.1, 2.5)]  # from, and for how long
    edits = b"".join(
        struct.pack(">IIi", round(length * movie_ticks), round(start * ticks), 1 << 16)
        for start, length in parts
    )
    entries = data.rindex(b"elst") + 8
    data = bytearray(data[:entries] + struct.pack(">I", 3) + edits + data[entries + 16 :])
    for box in (b"moov", b"trak", b"edts", b"elst"):
        place = data.rindex(box) - 4
        struct.pack_into(">I", data, place, int.from_bytes(data[place : place + 4]) + 24)
    clip.write_bytes(data)
    assert 70 <= len(facts(clip)) <= 78
    assert assert_same_frames(clip) < 1


def test_a_group_too_long_to_hold_is_decoded_as_it_comes(tmp_path, monkeypatch):
    monkeypatch.setattr(groups, "MOST_PACKETS", 15)
    assert assert_same_frames(moving_clip(tmp_path / "a.mp4", **x264(keyint=20, bframes=3))) == 1


def break_packet(clip, number):
    """Make the packet's first unit claim more bytes than it has."""
    with av.open(str(clip)) as file:
        place = [packet.pos for packet in file.demux(video=0)][number]
    data = clip.read_bytes()
    clip.write_bytes(data[:place] + b"\x7f\xff\xff\xff" + data[place + 4 :])


@pytest.mark.parametrize("number", [0, 20, 24])
def test_a_broken_packet_is_told_of_and_skipping_resumes(tmp_path, caplog, number):
    clip = moving_clip(tmp_path / "a.mp4", 120, **x264())
    break_packet(clip, number)
    whole, warnings = facts(clip), caplog.messages[:]
    caplog.clear()
    with decoded_packets() as decoded:
        given = facts(clip, fps=1)
    assert [frame[:2] for frame in given] == [frame[:2] for frame in selected(whole, fps=1)]
    assert given[-1] == selected(whole, fps=1)[-1]
    assert caplog.messages == warnings != []
    assert len(decoded) < 60


def test_an_error_in_reading_is_placed_where_it_was(tmp_path, caplog, monkeypatch):
    """Though reading runs a group ahead."""
    make_reader = media_file.PacketReader

    def failing_once(demux, pipe):
        packets = enumerate(demux())

        def resume():
            for number, packet in packets:
                yield packet
                if number == 47:
                    raise OSError

        return make_reader(resume, pipe)

    monkeypatch.setattr(media_file, "PacketReader", failing_once)
    assert len(facts(moving_clip(tmp_path / "a.mp4", **x264(keyint=20)), fps=0.5)) == 3
    assert "damaged near frame 48 (4.80 s)" in caplog.text


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv"])
def test_a_cut_off_file_is_told_of(tmp_path, caplog, suffix):
    index_first = {"movflags": "faststart"} if suffix == "mp4" else None
    clip = moving_clip(tmp_path / f"a.{suffix}", **x264(), container_options=index_first)
    with av.open(str(clip)) as file:
        cut = [packet.pos + packet.size // 2 for packet in file.demux(video=0) if packet.size][37]
    clip.write_bytes(clip.read_bytes()[:cut])
    whole, warnings = facts(clip), caplog.messages[:]
    caplog.clear()
    assert facts(clip, fps=1) == selected(whole, fps=1)
    assert caplog.messages == warnings != []


@pytest.mark.parametrize("name", ["b_frames.mp4", "b_frames.ts", "open_265.mp4", "open_265.hevc"])
def test_random_damage_ends_in_rising_frames_or_our_error(tmp_path, name):
    clip = moving_clip(tmp_path / name, 40, **SKIPPED[name])
    original, rng, read = np.frombuffer(clip.read_bytes(), np.uint8), np.random.default_rng(0), 0
    for count in [1, 4, 16, 64] * 6:
        data = original.copy()
        data[rng.integers(0, len(data), count)] = rng.integers(0, 256, count)
        clip.write_bytes(data)
        try:
            given = facts(clip, fps=1.3)
        except tercel.TercelError:
            continue
        assert (np.diff([frame[:2] for frame in given], axis=0) > 0).all()
        read += 1
    assert read
