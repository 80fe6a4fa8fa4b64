"""A camera on the network."""

from collections.abc import Iterator
from contextlib import contextmanager

from av.container import InputContainer

from tercel.preprocess import network
from tercel.preprocess.download import Download
from tercel.preprocess.live.connection import BRIEF_STUDY, EncodedCamera
from tercel.preprocess.live.replay import Replay
from tercel.preprocess.live.source import LiveSource
from tercel.preprocess.media_file import MediaFile
from tercel.preprocess.source import SourceError


class NotLiveError(SourceError):
    """The address turned out to be that of a file."""


class Stream(EncodedCamera):
    """With `watch`, a file at the address loops. Without, it is left to the caller."""

    def __init__(self, dialler: network.Dialler, threads: int, watch: bool) -> None:
        super().__init__(dialler.name, threads, dialler.timeout)
        self._dialler, self._watch = dialler, watch
        self._replay = Replay(self._open_file)
        self._download: Download | None = None
        self._is_file = False

    def play(self, source: LiveSource) -> None:
        try:
            (self._replay.play if self._is_file else super().play)(source)
        except NotLiveError:
            if not self._watch:
                raise
            self._is_file = True
        except SourceError:
            self._is_file = False  # a camera that is starting up may serve something else
            raise

    def interrupt(self) -> None:
        if download := self._download:
            download.interrupt()

    @contextmanager
    def connect(self) -> Iterator[InputContainer]:
        # RTSP describes its streams up front.
        study = BRIEF_STUDY | ({"analyzeduration": "1"} if self._dialler.address.is_rtsp else {})
        with self._dialler.open(study, self.deadlines.read) as container:
            if not self._dialler.address.is_rtsp and network.has_an_end(container):
                raise NotLiveError(f"{self.name} now gives a file, not a stream; check the camera.")
            yield container

    def _open_file(self, quiet: bool) -> MediaFile:
        self._download = Download(self._dialler)
        return MediaFile(self._download, self.name, threads=self._threads, quiet=quiet)
