"""A file's video packets, read on past errors, with its sound set aside on the way."""

from collections.abc import Callable, Iterator
from typing import Any

import av

from tercel.preprocess.sources.ffmpeg.pipe import Pipe
from tercel.preprocess.sources.ffmpeg.pyav_quirks import LateStreamError
from tercel.preprocess.sources.soundtrack import Soundtrack

_MAX_READ_ERRORS = 100  # in a row


class PacketReader:
    """Reading may run ahead of decoding, so an error is passed on as the next packet's damage.

    Attributes:
        owes_error: No packet has come since an error.
        ends: Where the latest packet of each stream ends, in the ticks of that stream.
    """

    def __init__(self, demux: Callable[[], Iterator["av.Packet[Any]"]], pipe: Pipe | None) -> None:
        self._demux, self._pipe = demux, pipe
        self.owes_error = False
        self.ends: dict[int, int] = {}

    def read(self, stream: av.VideoStream, sound: Soundtrack | None) -> Iterator["av.Packet[Any]"]:
        picture, heard = stream.index, sound.stream.index if sound else None
        errors = 0
        while errors < _MAX_READ_ERRORS:
            try:
                for packet in self._demux():
                    if self._pipe and self._pipe.interrupted:
                        break
                    if not packet.size:
                        continue
                    errors, index = 0, packet.stream_index
                    self.ends[index] = (packet.pts or 0) + (packet.duration or 0)
                    if index == picture:
                        if self.owes_error:
                            packet.is_corrupt, self.owes_error = True, False
                        yield packet
                    elif sound and index == heard:
                        sound.add(packet)
                break
            except LateStreamError:
                break
            except (av.FFmpegError, OSError):
                errors += 1
                self.owes_error = True
        if self._pipe:
            self._pipe.raise_if_signalled()
