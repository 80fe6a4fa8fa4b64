"""What is read from a packet's headers, against what the decoder then does."""

import av
import numpy as np
import pytest

from tercel.preprocess.sources.bitstream.codecs import HeaderReader
from tercel.preprocess.sources.bitstream.h265 import H265Reader
from tests.support.skipping import moving_clip, x264, x265

START = b"\0\0\1"


def opened(path):
    """A new reader of the clip's headers, and its packets."""
    with av.open(str(path)) as file:
        read = HeaderReader(file.streams.video[0].codec_context)
        return read, [packet for packet in file.demux(video=0) if packet.size]


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
@pytest.mark.parametrize(
    "settings",
    [x264(keyint=300), x264("cqm4=" + ",".join(map(str, range(6, 22))), 300, 3), x265(keyint=40)],
)
def test_the_order_is_that_of_showing_though_its_count_wraps(tmp_path, settings, suffix):
    read, packets = opened(moving_clip(tmp_path / f"a.{suffix}", 280, **settings))
    orders = [read(packet).order for packet in packets]
    assert np.array_equal(np.argsort(orders), np.argsort([packet.pts for packet in packets]))


def test_a_picture_below_the_top_sub_layer_may_be_a_reference(tmp_path):
    clip = moving_clip(tmp_path / "a.mp4", 20, **x265("temporal-layers=3"))
    _, packets = opened(clip)
    with av.open(str(clip)) as file:
        read = H265Reader(file.streams.video[0].codec_context.extradata)
    top = next(data for data in map(bytes, packets) if data[5] == 3)  # its sub-layer, plus 1
    assert not read(top).is_reference
    assert read(top[:5] + b"\2" + top[6:]).is_reference


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("a.h264", lambda data: data + data),  # two pictures
        ("a.h264", lambda data: START + b"\x09\xf0"),  # none
        ("a.h264", lambda data: data[:6]),
        ("a.h264", lambda data: START + b"\x68\x53\x8f" + data),  # a new parameter set
        ("a.h264", lambda data: START + b"\x06\x2f\x03\x08\x00\x09\x80" + data),  # a rotation
        ("a.hevc", lambda data: data + START + b"\x48\x01"),  # the end of a sequence
        ("a.mjpeg", lambda data: data[:-2]),
    ],
)
def test_a_packet_that_is_not_just_one_frame_has_no_header(tmp_path, name, change):
    jpeg = {"codec": "mjpeg", "pixels": "yuvj420p"}
    settings = {"a.h264": x264(), "a.hevc": x265(), "a.mjpeg": jpeg}[name]
    read, packets = opened(moving_clip(tmp_path / name, 3, **settings))
    assert all(map(read, packets))
    assert read(av.Packet(change(bytes(packets[1])))) is None


@pytest.mark.parametrize(("name", "settings"), [("a.h264", x264(bframes=2)), ("a.hevc", x265())])
def test_damaged_headers_raise_nothing(tmp_path, name, settings):
    read, packets = opened(moving_clip(tmp_path / name, 12, **settings))
    rng, headers = np.random.default_rng(0), []
    for packet in packets * 200:
        data = np.frombuffer(packet, np.uint8)[: rng.integers(1, 200)].copy()
        data[rng.integers(0, len(data), 2)] = rng.integers(0, 256, 2)
        headers.append(read(av.Packet(data.tobytes())))
    assert any(headers)
    assert not all(headers)
