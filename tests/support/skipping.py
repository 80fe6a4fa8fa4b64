"""Clips whose every frame differs, and what a selection of their frames must come to."""

import math
import zlib
from contextlib import contextmanager
from unittest.mock import patch

import av
import numpy as np

from tercel.preprocess.sources.capture import open_source
from tercel.preprocess.sources.files.decoder import FileDecoder
from tercel.preprocess.sources.options import SourceOptions
from tests.support.clips import write_clip


def panning(count, size=(64, 64)):
    """A texture that slides, so that each frame leans on others and a wrong reference shows."""
    blocks = np.random.default_rng(0).integers(0, 256, (size[1] // 8, 64, 3), np.uint8)
    texture = blocks.repeat(8, 0).repeat(8, 1)
    return [np.roll(texture, -n, 1)[:, : size[0]].copy() for n in range(count)]


def x264(settings="", keyint=10, bframes=0):
    fixed = f"keyint={keyint}:min-keyint={keyint}:scenecut=0:bframes={bframes}:b-adapt=0"
    return {"options": {"preset": "veryfast", "x264-params": f"{fixed}:{settings}"}}


def x265(settings="", keyint=10, bframes=3):
    fixed = f"keyint={keyint}:min-keyint={keyint}:scenecut=0:bframes={bframes}:b-adapt=0"
    quiet = "log-level=none:pools=none:frame-threads=1"
    options = {"preset": "ultrafast", "x265-params": f"{quiet}:{fixed}:{settings}"}
    return {"codec": "libx265", "options": options}


def moving_clip(path, count=60, size=(64, 64), **keywords):
    return write_clip(path, panning(count, size), **keywords)


def remux(clip, path, change=lambda packets: packets):
    with av.open(str(clip)) as source, av.open(str(path), "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in change([packet for packet in source.demux(video=0) if packet.size]):
            packet.stream = stream
            copy.mux(packet)
    return path


def facts(path, threads=1, **options):
    """All that a record could depend on, for each frame, starting with its number and time."""
    with open_source(path, SourceOptions.given(options), threads=threads) as source:
        return [
            (
                *(frame.index, frame.time, frame.timestamp, frame.duration, frame.pixel_aspect),
                *(frame.image.shape, zlib.crc32(frame.image.tobytes())),
            )
            for frame in source
        ]


def selected(whole, fps=None, start=0, end=math.inf):
    """The documented choice among the `facts` of every frame."""
    firsts = {}
    for frame in whole:
        firsts.setdefault(math.floor((frame[1] + 0.001) * fps) if fps else frame[0], frame)
    return [frame for frame in firsts.values() if start <= round(frame[1], 6) < end]


@contextmanager
def decoded_packets():
    """Yields a list of the sizes of the packets that files' decoders are given."""
    sizes, decode = [], FileDecoder.decode

    def counting(decoder, packet):
        if packet is not None:
            sizes.append(packet.size)
        return decode(decoder, packet)

    with patch.object(FileDecoder, "decode", counting):
        yield sizes
