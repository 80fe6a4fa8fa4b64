"""With `fps`, a camera gives the frames that it would have, for less decoding."""

import zlib
from types import SimpleNamespace

import av
import numpy as np
import pytest

import tercel
from tercel.preprocess.sources.capture import open_source
from tercel.preprocess.sources.live import connection
from tercel.preprocess.sources.live.backlog import Arrival
from tercel.preprocess.sources.live.source import LiveSource
from tercel.preprocess.sources.options import SourceOptions
from tercel.preprocess.sources.selection import Selection, chosen_frames
from tests.support.skipping import moving_clip, x264, x265
from tests.support.stamps import age
from tests.support.streams import RtspServer
from tests.support.web_cameras import WebCamera


@pytest.fixture
def decoded(monkeypatch):
    """The packets that cameras' decoders are given."""
    packets, pictures = [], connection._pictures

    def counting(decoder, arrivals):
        packets.extend(arrivals)
        return pictures(decoder, arrivals)

    monkeypatch.setattr(connection, "_pictures", counting)
    return packets


class Unconnected(connection.EncodedCamera):
    connect = None

    def play(self, source):
        source.stopping.wait()


def play(clip, fps, skips):
    """Feeds a clip to a camera's decoder on a made-up clock, for a reader that is never late.

    Returns the frames that are taken, each with the number of the packet that completed it.
    """
    camera = Unconnected("clip", SourceOptions(fps=fps if skips else None))
    selection, taken = Selection(fps), []

    def arrivals(packets):
        for number, packet in enumerate(packet for packet in packets if packet.size):
            yield Arrival(packet, 100 + number / 10, follows_gap=False)
            if source._newest and selection.take((frame := next(iter(source))).time):
                picture = zlib.crc32(frame.image.tobytes())
                taken.append((round(frame.time, 3), picture, frame.index, number))

    class Backlog(SimpleNamespace):
        def __len__(self):
            return 0

    with av.open(str(clip)) as file, LiveSource(camera, "clip", True, fps) as source:
        source.begin(10)
        coming = arrivals(file.demux(video=0))
        backlog = Backlog(take=lambda only_newest: next(coming, None))
        camera._decode(file, file.streams.video[0], backlog, source)
        assert source.health.dropped == 0
    return taken


# Two groups are decoded whole to learn their length, and the others up to their last wanted frame.
@pytest.mark.parametrize(("fps", "count"), [(1, 20 + 8), (0.4, 20 + 6 + 1 + 6), (3, 20 + 8 * 8)])
@pytest.mark.parametrize(
    "settings", [x264(), x265("open-gop=0", bframes=0), {"codec": "mjpeg", "pixels": "yuvj420p"}]
)
def test_the_same_frames_come_as_soon(tmp_path, decoded, settings, fps, count):
    clip = moving_clip(tmp_path / "a.mkv", 100, **settings)
    expected = play(clip, fps, skips=False)
    decoded.clear()
    assert play(clip, fps, skips=True) == expected
    assert len(decoded) == (len(expected) if "pixels" in settings else count)


@pytest.mark.parametrize("settings", [x264(bframes=3), x265()])
def test_b_frames_that_nothing_refers_to_are_left_out(tmp_path, decoded, settings):
    clip = moving_clip(tmp_path / "a.mkv", 100, **settings)
    expected = play(clip, 0.8, skips=False)
    decoded.clear()
    given = play(clip, 0.8, skips=True)
    assert [frame[:2] for frame in given] == [frame[:2] for frame in expected]
    # Packets are counted as they come, which is not in the order of showing.
    assert np.abs(np.subtract([f[2:] for f in given], [f[2:] for f in expected])).max() <= 4
    assert len(decoded) <= 70


def test_what_was_held_is_decoded_if_the_key_frame_does_not_come(tmp_path, decoded):
    regular = moving_clip(tmp_path / "1.ts", 50, **x264()).read_bytes()
    late = moving_clip(tmp_path / "2.ts", 40, start=5, **x264(keyint=250)).read_bytes()
    (clip := tmp_path / "a.ts").write_bytes(regular + late)
    expected = play(clip, 0.5, skips=False)
    decoded.clear()
    assert play(clip, 0.5, skips=True) == expected
    assert len(expected) == 5
    assert len(decoded) < 90


def test_a_real_stream_gives_whole_pictures(tmp_path, decoded):
    options = SourceOptions(fps=1, max_frames=4)
    with RtspServer(tmp_path) as server:
        url = server.publish("gate", fps=20, key_seconds=0.2).url
        with open_source(url, options) as source:
            frames = list(chosen_frames(source, options))
    assert all(age(frame.image) < 60 for frame in frames)
    assert frames[-1].index >= 20
    assert len(decoded) < 0.8 * source.health.frames


def test_a_camera_that_is_skipped_for_long_is_not_given_up(monkeypatch, impatient, decoded):
    monkeypatch.setattr(connection, "PICTURE_SECONDS", 0)
    with WebCamera() as web:
        first, second = tercel.frames(web.url(), fps=0.4, max_frames=2)
    assert web.requests == 1
    assert second.time - first.time > 2.49
    assert len(decoded) < second.index
