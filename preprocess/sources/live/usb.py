"""USB and built-in cameras, through the device that FFmpeg has for each system."""

import errno
import logging
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from tercel.preprocess.frame import Frame
from tercel.preprocess.sources.live.connection import BRIEF_PROBE, EncodedCamera
from tercel.preprocess.sources.options import SourceOptions
from tercel.preprocess.sources.source import SourceError

log = logging.getLogger(__name__)

SYSTEM = sys.platform
SYSFS = Path("/sys/class/video4linux")
_DRIVERS = {"darwin": "avfoundation", "win32": "dshow"}
# AVFMT_FLAG_NONBLOCK, which has no name as an option. A blocking read has no deadline.
_WITHOUT_BLOCKING = {"fflags": "4"}


class FoundCamera(NamedTuple):
    source: str  # what to give as the source
    description: str
    problem: str | None = None


def usb_cameras() -> list[FoundCamera]:
    if SYSTEM in _DRIVERS:
        return [FoundCamera(str(i), device.description) for i, device in enumerate(_enumerate())]
    found = []
    for node in sorted(SYSFS.glob("video*"), key=lambda node: (len(node.name), node.name)):
        # A camera has a second node for metadata, and a board has many for its codecs.
        is_camera = re.search(r"/usb[0-9]|/virtual/", str(node.resolve()))
        try:
            if is_camera and (node / "index").read_text().strip() == "0":
                device, name = f"/dev/{node.name}", (node / "name").read_text(errors="replace")
                usable = os.access(device, os.R_OK | os.W_OK)
                found.append(FoundCamera(device, name.strip(), None if usable else _barred(device)))
        except OSError:  # the camera has just been unplugged
            continue
    return found


class UsbCamera(EncodedCamera):
    advice = "lower --camera-size or --camera-fps"

    def __init__(self, source: str, name: str, options: SourceOptions, threads: int) -> None:
        super().__init__(f"Camera {name}" if name.isdigit() else name, options, threads)
        self._source = source

    def connect(self) -> InputContainer:
        if _DRIVERS.get(SYSTEM, "video4linux2,v4l2") not in av.formats_available:
            raise SourceError(
                f"This build of PyAV cannot open cameras on {SYSTEM}; pipe the camera in from"
                " ffmpeg and give - as the source."
            )
        driver, device, choices = self._ways_to_open()
        for choice in choices:
            options = BRIEF_PROBE | _WITHOUT_BLOCKING | choice | self._size_and_rate()
            try:
                return av.open(
                    device, "r", driver, container_options=options, timeout=self.deadlines
                )
            except av.FFmpegError as error:
                problem = self._explain(error, device)
                if error.errno != errno.EINVAL:
                    break
        raise SourceError(problem)

    def demux(self, container: InputContainer) -> Iterator["av.Packet[Any]"]:
        """Copy V4L2's packets. They and their raw frames point into the driver's buffers, which
        closing the device unmaps."""
        if container.format.name != "v4l2":
            yield from container.demux()
            return
        # A suspended `demux` would keep its last packet, so each packet gets a new `demux`.
        while True:
            yield _copy(next(container.demux()))

    def check_first(self, frame: Frame) -> None:
        if self.options.camera_size not in (None, (frame.width, frame.height)):
            message = "%s does not offer the size asked for, and gives %dx%d instead."
            log.warning(message, self.name, frame.width, frame.height)

    def _size_and_rate(self) -> dict[str, str]:
        """As every one of FFmpeg's cameras spells them."""
        size, fps = self.options.camera_size, self.options.camera_fps
        options = {"video_size": "{}x{}".format(*size)} if size else {}
        return options | ({"framerate": f"{fps:g}"} if fps else {})

    def _ways_to_open(self) -> tuple[str, str, list[dict[str, str]]]:
        is_number = self._source.isdigit()
        if SYSTEM not in _DRIVERS:
            # Raw pictures fill USB 2 at about 640x480 and 30 a second, so MJPEG comes first.
            device = f"/dev/video{int(self._source)}" if is_number else self._source
            return "v4l2", device, [{"input_format": "mjpeg"}, {}]
        if not is_number:
            raise SourceError(
                f"There is no {self._source} on this system; give a number, such as 0."
            )
        number = int(self._source)
        if SYSTEM == "darwin":  # where few cameras offer FFmpeg's default of 29.97
            return _DRIVERS[SYSTEM], f"{number}:none", [{"framerate": "30"}]
        devices = _enumerate()
        if number >= len(devices):
            raise SourceError(self._missing(self._source))
        return _DRIVERS[SYSTEM], f"video={devices[number].name}", [{}]

    def _explain(self, error: av.FFmpegError, device: str) -> str:
        if SYSTEM in _DRIVERS:
            return (
                f"Cannot open {self.name} ({error.strerror}); check that it is free, that"
                " the privacy settings allow it, and that it offers that size and frame rate."
            )
        if error.errno == errno.ENOENT:
            return self._missing(device)
        if error.errno in (errno.EACCES, errno.EPERM):
            return _barred(device)
        if error.errno == errno.EBUSY:
            return f"{device} is in use by another program; close that (fuser {device} names it)."
        if error.errno == errno.ENOSPC:
            return f"The USB bus has no room for {device}; {self.advice}, or use another port."
        if error.errno in (errno.ENODEV, errno.ENOTTY, errno.EINVAL):
            return (
                f"{device} gives no pictures that FFmpeg can read; {_alternatives()}, or picam for"
                " a Raspberry Pi camera."
            )
        return f"Cannot open {device} ({error.strerror}); plug the camera in again."

    def _missing(self, device: str) -> str:
        return f"There is no camera {device}; {_alternatives()}."


def _copy(packet: "av.Packet[Any]") -> "av.Packet[Any]":
    copy: av.Packet[Any] = av.Packet(packet.size)  # with the padding that decoders need
    if packet.size:
        copy.update(bytes(packet))
    copy.stream, copy.time_base = packet.stream, packet.time_base
    copy.pts, copy.dts, copy.duration = packet.pts, packet.dts, packet.duration
    copy.is_keyframe, copy.is_corrupt = packet.is_keyframe, packet.is_corrupt
    return copy


def _alternatives() -> str:
    found = " or ".join(f"{camera.source} ({camera.description})" for camera in usb_cameras())
    return f"try {found}" if found else "plug in a USB camera"


def _barred(device: str) -> str:
    return (
        f"This user may not open {device}; join its group with `sudo usermod -aG video $USER`"
        " and log in again."
    )


def _enumerate() -> list[av.device.DeviceInfo]:
    try:
        devices = av.enumerate_input_devices(_DRIVERS[SYSTEM])
    except (av.FFmpegError, OSError, ValueError):
        return []
    return [device for device in devices if "video" in device.media_types]
