"""A pipe for FFmpeg to read, which unlike its own can be interrupted while it waits."""

import os
import select
from typing import BinaryIO

_POLL_SECONDS = 0.1


class Pipe:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.interrupted = False
        self._signalled: KeyboardInterrupt | None = None

    def read(self, size: int) -> bytes:
        try:
            while not self.interrupted:
                if os.name != "posix" or select.select([self._file], [], [], _POLL_SECONDS)[0]:
                    return self._file.read(size)
        except KeyboardInterrupt as signalled:
            # It cannot pass through FFmpeg, which therefore sees the end of the stream.
            self.interrupted, self._signalled = True, signalled
        return b""

    def raise_if_signalled(self) -> None:
        signalled, self._signalled = self._signalled, None
        if signalled:
            raise signalled
