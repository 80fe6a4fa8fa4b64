"""The codecs whose headers can be read. Every packet of any other is decoded."""

from collections.abc import Callable
from typing import Any

import av

from tercel.preprocess.sources.bitstream.h264 import H264Reader
from tercel.preprocess.sources.bitstream.h265 import H265Reader
from tercel.preprocess.sources.bitstream.header import STANDS_ALONE, Header

Read = Callable[[bytes], Header | None]

_JPEG_START, _JPEG_TABLES, _JPEG_END = b"\xff\xd8", b"\xff\xdb", b"\xff\xd9"


def _read_jpeg(packet: bytes) -> Header | None:
    """A JPEG without tables relies on the one before, and one without an end is cut off."""
    is_whole = packet.startswith(_JPEG_START) and packet.rfind(_JPEG_END) > 0
    return STANDS_ALONE if is_whole and _JPEG_TABLES in packet else None


# Each takes a stream's extradata.
_READERS: dict[str, Callable[[bytes], Read]] = {
    "h264": H264Reader,
    "hevc": H265Reader,
    "mjpeg": lambda _: _read_jpeg,
    "prores": lambda _: lambda _: STANDS_ALONE,
}


def has_headers(decoder: av.VideoCodecContext) -> bool:
    return decoder.name in _READERS


class HeaderReader:
    """Call it with each packet in turn. None means that the packet must be decoded."""

    def __init__(self, decoder: av.VideoCodecContext) -> None:
        self._reader_for = _READERS.get(decoder.name, lambda _: lambda _: None)
        self._read = self._reader_for(decoder.extradata or b"")

    def __call__(self, packet: "av.Packet[Any]") -> Header | None:
        is_reset = packet.has_sidedata("new_extradata")
        if is_reset:
            self._read = self._reader_for(bytes(packet.get_sidedata("new_extradata")))
        header = self._read(bytes(packet))
        is_turned = packet.has_sidedata("display_matrix")
        return None if is_reset or is_turned or packet.is_corrupt else header
