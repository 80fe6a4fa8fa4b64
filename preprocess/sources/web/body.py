"""The bytes that a web server sends, as a file that PyAV can read."""

from collections.abc import Iterator
from contextlib import suppress

import av
from av.container import InputContainer

# FFmpeg's "data" format passes bytes on as they come. With these options it holds none back.
AS_BYTES, UNSTUDIED = "data", {"probesize": "32"}


class ChunkReader:
    """Reads from `chunks`, and never waits for a second one to fill a read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def read(self, size: int) -> bytes:
        rest = self._rest or memoryview(next(self._chunks, b""))
        self._rest = rest[size:]
        return bytes(rest[:size])


class WebBody(ChunkReader):
    """`container` was opened `AS_BYTES`, and is closed with this."""

    def __init__(self, container: InputContainer) -> None:
        super().__init__(chunks_of(container))
        self.close = container.close


def chunks_of(container: InputContainer) -> Iterator[bytes]:
    """Until the end, or the first error."""
    with suppress(av.FFmpegError):
        yield from (bytes(packet) for packet in container.demux() if packet.size)
