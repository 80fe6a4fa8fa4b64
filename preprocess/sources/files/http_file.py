"""A file on a web server, read by a thread of its own.

Python runs no signal handler in a thread that FFmpeg keeps waiting, so the thread that must answer
Ctrl-C leaves the network to another.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import av
from av.container import InputContainer

from tercel.preprocess.sources.ffmpeg.pyav_quirks import LateStreamError
from tercel.preprocess.sources.ffmpeg.reading_thread import ReadingThread
from tercel.preprocess.sources.source import SourceError
from tercel.preprocess.sources.web.connect import Dialler

READ_SECONDS = 20.0
_PACKETS_AHEAD = 64
# Running a model makes us a slow reader, on which a server may hang up.
_RESUME = {"reconnect": "1", "reconnect_delay_max": "1"}


class HttpFile:
    """Opens and demuxes an address on behalf of a `MediaFile`."""

    def __init__(self, dialler: Dialler) -> None:
        self._dialler = dialler
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._container: InputContainer | None = None
        self._packets: deque[av.Packet[Any]] = deque()
        self._problem: str | None = None
        self.interrupted = self._ended = self._closed = False
        self._thread = ReadingThread("tercel-download", self._run, self.close)

    def open(self) -> InputContainer:
        self._thread.start()
        self._wait_for(lambda: self._container or self._ended or self.interrupted)
        if self._container is None:
            raise SourceError(self._problem or f"Opening {self._dialler.name} was interrupted.")
        return self._container

    def demux(self) -> Iterator["av.Packet[Any]"]:
        while True:
            self._wait_for(lambda: self._packets or self._ended or self.interrupted)
            with self._lock:
                if self.interrupted or not self._packets:
                    return
                packet = self._packets.popleft()
                self._changed.notify_all()
            yield packet

    def raise_if_broken(self) -> None:
        if self._problem and not self.interrupted:
            raise SourceError(self._problem)

    def interrupt(self) -> None:
        with self._lock:
            self.interrupted = True
            self._changed.notify_all()
        self._thread.cancel()

    def close(self) -> None:
        self._closed = True
        self.interrupt()
        self._thread.wait()

    def _wait_for(self, condition: Callable[[], object]) -> None:
        with self._lock:
            self._changed.wait_for(condition)

    def _run(self) -> None:
        read_seconds = self._dialler.options.timeout or READ_SECONDS
        with av.logging.Capture() as messages:  # FFmpeg's messages may quote the password
            try:
                container = self._dialler.open(_RESUME, read_seconds)
            except SourceError as error:
                self._end(str(error))
                return
            with container:
                self._end(self._read(container, messages))
                self._wait_for(lambda: self._closed)  # the decoder uses its streams until then

    def _read(self, container: InputContainer, messages: list[Any]) -> str | None:
        with self._lock:
            self._container = container
            self._changed.notify_all()
        try:
            for packet in container.demux():
                messages.clear()
                self._wait_for(lambda: len(self._packets) < _PACKETS_AHEAD or self.interrupted)
                with self._lock:
                    if self.interrupted:
                        break
                    self._packets.append(packet)
                    self._changed.notify_all()
        except LateStreamError:
            pass
        except av.FFmpegError:
            return (
                f"{self._dialler.name} broke off before its end; try again, or download it and"
                " give its path."
            )
        return None

    def _end(self, problem: str | None) -> None:
        with self._lock:
            self._ended, self._problem = True, problem
            self._changed.notify_all()
