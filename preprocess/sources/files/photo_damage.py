"""Finding the damage in pictures that FFmpeg would decode without an error."""

import os
import re
from pathlib import Path
from typing import Any, BinaryIO

import av

from tercel.preprocess.sources.ffmpeg.container import pixel_limit

# Told to be strict, these decoders fail where they would leave part of a picture blank. The TIFF
# decoder cannot be asked: it would also fail at any tag that it does not know.
STRICT_CODECS = {"mjpeg", "png"}
# In compressed data, 0xFF is followed by 0 or a restart marker. Neither starts a segment.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_JPEG_END = b"\xff\xd9"
_GIF_EXTENSION, _GIF_IMAGE, _GIF_END = b"!", b",", b";"


class StrictDecoder:
    """Decodes packets that each hold a whole picture, and salvages what it can of damaged ones.

    `found_damage` says whether the latest packet was damaged.
    """

    def __init__(self, decoder: av.VideoCodecContext) -> None:
        """`decoder` must not have been opened, and must have one thread."""
        self._decoder, self.found_damage = decoder, False
        decoder.options = {**decoder.options, "err_detect": "crccheck+explode"}

    def decode(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        try:
            pictures = self._decoder.decode(packet)
        except av.FFmpegError:
            self.found_damage = True
            lenient = av.CodecContext.create(self._decoder.codec)
            assert isinstance(lenient, av.VideoCodecContext)
            lenient.options, lenient.thread_count = pixel_limit(), 1
            return lenient.decode(packet)
        is_jpeg = self._decoder.name == "mjpeg"
        self.found_damage = is_jpeg and packet is not None and jpeg_is_cut(memoryview(packet))
        return pictures


def jpeg_is_cut(data: bytes | memoryview) -> bool:
    """Whether a JPEG stops before its end marker.

    A decoder misses a cut between two scans of a progressive picture, and after a cut in the header
    it takes the thumbnail for the photo. Skipping each segment by its length passes over a
    thumbnail's own end marker, and whatever a phone appends is never reached.
    """
    position = 0
    while marker := _JPEG_MARKER.search(data, position):
        if marker[0] == _JPEG_END:
            return False
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    return True


def gif_is_cut(path: Path) -> bool:
    """Whether a GIF stops before its end block."""
    with path.open("rb") as file:
        _skip_palette(file, file.read(13)[10:11])
        while (kind := file.read(1)) in (_GIF_EXTENSION, _GIF_IMAGE):
            if kind == _GIF_IMAGE:
                _skip_palette(file, file.read(9)[8:])
            file.read(1)  # an extension's label, or an image's code size
            while size := int.from_bytes(file.read(1)):
                file.seek(size, os.SEEK_CUR)
        return kind != _GIF_END


def _skip_palette(file: BinaryIO, flags: bytes) -> None:
    """The top bit of `flags` says that a palette follows, and the low three give its size."""
    if flags and flags[0] & 0x80:
        file.seek(3 * 2 ** ((flags[0] & 7) + 1), os.SEEK_CUR)
