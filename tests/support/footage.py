"""Files as particular cameras and recorders write them."""

import io
import struct
from datetime import timedelta

import av
import numpy as np
from PIL import Image

from tests.support.clips import noise, quarters, write_clip


def photo_bytes(kind, size=(96, 64), **options):
    file = io.BytesIO()
    Image.fromarray(noise(1, size)[0]).save(file, kind, **options)
    return file.getvalue()


def write_thermal(path, low=7000, high=8530):
    values = np.linspace(low, high, 64 * 48).round().astype(np.uint16).reshape(48, 64)
    Image.fromarray(values).save(path)
    return path


def write_mjpeg(path, count=4):
    path.write_bytes(photo_bytes("JPEG") * count)
    return path


def write_h264_without_rate(path, count=4):
    """x264 always states a rate, so its sequence parameters are cut short before they do."""
    data = write_clip(path, count, options={"profile": "baseline"}).read_bytes()
    start = data.index(b"\0\0\1\x67") + 7  # past the profile and the level
    end = data.index(b"\0\0\0\1", start)
    bits, position = "".join(f"{byte:08b}" for byte in data[start:end]), 0
    # Each "e" is an Exp-Golomb number and each "b" one bit, up to the flag for further parameters.
    for field in "eeeebeebbb":
        position += 2 * (bits.index("1", position) - position) + 1 if field == "e" else 1
    assert bits[position] == "1"
    kept = (bits[:position] + "01").ljust((position + 9) // 8 * 8, "0")
    path.write_bytes(data[:start] + int(kept, 2).to_bytes(len(kept) // 8) + data[end:])
    return path


def write_dav(path, starts, count=12, sound=False):
    """Dahua's framing: a recording of `count` frames, ten a second, from each of `starts`."""
    plain = write_clip(path.with_suffix(".h264"), count, options={"bf": "0"})
    with av.open(plain) as file:
        packets = [(bytes(p), p.is_keyframe) for p in file.demux() if p.size]
    picture = bytes([0x80, 0, 64 // 8, 48 // 8, 0x81, 0, 8, 10])  # the size, H.264, the rate
    a_law = bytes([0x83, 1, 0x0E, 2])  # mono at 8 kHz
    chunks = []
    for start in starts:
        for index, (data, is_key) in enumerate(packets):
            time = start + timedelta(seconds=index / 10)
            chunks.append(_dav_chunk(0xFD if is_key else 0xFC, index, time, picture, data))
            if sound:
                chunks.append(_dav_chunk(0xF0, index, time, a_law, b"\xd5" * 800))
    path.write_bytes(b"".join(chunks))
    return path


def _dav_chunk(kind, index, time, extension, data):
    date = (time.year - 2000) << 26 | time.month << 22 | time.day << 17
    date |= time.hour << 12 | time.minute << 6 | time.second
    size = 24 + len(extension) + len(data) + 8
    head = struct.pack(
        "<4sB3xIIIHBx", b"DHAV", kind, index, size, date, 100 * index, len(extension)
    )
    return head + extension + data + struct.pack("<4sI", b"dhav", size)


def write_tracks(path, counts):
    """A video track for each of `counts`, with that many frames."""
    with av.open(path, "w") as file:
        streams = [file.add_stream("mpeg4", 10, width=64, height=48) for _ in counts]
        for stream, count in zip(streams, counts, strict=True):
            for _ in range(count):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(quarters(), "bgr24")))
            file.mux(stream.encode(None))
    return path
