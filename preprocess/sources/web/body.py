"""The bytes that a web server sends, as a file that PyAV can read."""

from collections.abc import Iterator
from contextlib import suppress

import av
from av.container import InputContainer

# FFmpeg's "data" format passes bytes on as they come. With NO_PROBE, it holds none back.
AS_BYTES, NO_PROBE = "data", {"probesize": "32"}


class ChunkReader:
    """A file made of `chunks`. A read returns short rather than wait for another chunk."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def read(self, size: int) -> bytes:
        rest = self._rest or memoryview(next(self._chunks, b""))
        self._rest = rest[size:]
        return bytes(rest[:size])


class WebBody(ChunkReader):
    """The bytes of a container that was opened `AS_BYTES`. Closing this closes the container."""

    def __init__(self, container: InputContainer) -> None:
        super().__init__(chunks_of(container))
        self.close = container.close


def chunks_of(container: InputContainer) -> Iterator[bytes]:
    """The bytes as they come, until the end or the first error."""
    with suppress(av.FFmpegError):
        yield from (bytes(packet) for packet in container.demux() if packet.size)
