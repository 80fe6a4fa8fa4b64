"""A pipe for FFmpeg to read. Unlike FFmpeg's own, it can be interrupted while it waits."""

import os
import select
from collections.abc import Generator
from typing import BinaryIO

_POLL_SECONDS = 0.1


class Pipe:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.interrupted = False
        self._signalled: KeyboardInterrupt | None = None
        # KeyboardInterrupt cannot pass through FFmpeg, so `read` must catch it. In a method it
        # could strike before the `try`; a generator resumes inside its `try`.
        reads = self._serve()
        next(reads)
        self.read = reads.send

    def interrupt(self) -> None:
        self.interrupted = True

    def raise_if_signalled(self) -> None:
        signalled, self._signalled = self._signalled, None
        if signalled:
            raise signalled

    def _serve(self) -> Generator[bytes, int, None]:
        data = b""
        try:
            while True:
                data = self._wait_for((yield data))
        except KeyboardInterrupt as signalled:
            self.interrupted, self._signalled = True, signalled
        while True:
            yield b""

    def _wait_for(self, size: int) -> bytes:
        while not self.interrupted:
            if os.name != "posix" or select.select([self._file], [], [], _POLL_SECONDS)[0]:
                return self._file.read(size)
        return b""
