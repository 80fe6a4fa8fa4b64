"""Opening each kind of live source. Reading a file imports none of this."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tercel.preprocess.sources.address import Address
from tercel.preprocess.sources.files.http_file import HttpFile
from tercel.preprocess.sources.files.media_file import MediaFile
from tercel.preprocess.sources.live.mode import Mode
from tercel.preprocess.sources.live.picam import PiCamera
from tercel.preprocess.sources.live.replay import Replay
from tercel.preprocess.sources.live.source import LiveSource
from tercel.preprocess.sources.live.stream import NetworkCamera, NotLiveError
from tercel.preprocess.sources.live.usb import UsbCamera
from tercel.preprocess.sources.source import Source
from tercel.preprocess.sources.web.connect import Deadlines, Dialler


def open_picam(name: str, mode: Mode, watch: bool, timeout: float | None = None) -> Source:
    return LiveSource(PiCamera(name, mode, timeout), name, watch)


def open_usb(
    device: str, name: str, mode: Mode, threads: int, watch: bool, timeout: float | None = None
) -> Source:
    in_messages = f"Camera {name}" if name.isdigit() else name
    camera = LiveSource(UsbCamera(device, in_messages, mode, threads, timeout), in_messages, watch)
    camera.name = name
    return camera


def open_address(
    address: str,
    name: str,
    sound: bool,
    threads: int,
    watch: bool,
    timeout: float | None = None,
    verify_tls: bool = False,
) -> Source:
    """A stream, or a file if that is what the address gives."""
    dialler = Dialler(Address.parse(address), name, timeout, verify_tls)
    with suppress(NotLiveError):
        return LiveSource(NetworkCamera(dialler, threads, watch), name, watch)
    return MediaFile(HttpFile(dialler), name, sound=sound, threads=threads)


def open_looping(
    path: Path, name: str, open_recording: Callable[[bool], Source], timeout: float | None = None
) -> Source:
    looping = LiveSource(Replay(open_recording, Deadlines.of(timeout).open), name, watch=True)
    looping.files = [path]
    return looping
