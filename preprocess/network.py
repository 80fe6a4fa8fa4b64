"""Opening an address with FFmpeg, and saying what went wrong without repeating the address.

FFmpeg's errors carry the whole address, so none may leave the thread that met it, not even as
the context of another.
"""

import errno
import time
from typing import NamedTuple

import av
from av.container import InputContainer

from tercel.preprocess.address import Address
from tercel.preprocess.container import ANY_METADATA, MAX_PIXELS, is_photo
from tercel.preprocess.source import SourceError

# A hung attempt, the wait for a key frame and a little more must fit in the ten seconds within
# which a camera is to be back.
OPEN_SECONDS = 6.0
READ_SECONDS = 5.0

_PROTOCOLS = "http,https,httpproxy,tcp,tls,rtp,udp,crypto,data"  # a playlist must not name files
_UNREACHABLE = {errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EHOSTDOWN, errno.ENETDOWN}


class Deadlines(NamedTuple):
    """Seconds that a camera may take, in the order of `av.open`'s `timeout`."""

    open: float
    read: float

    @classmethod
    def of(cls, timeout: float | None) -> "Deadlines":
        return cls(timeout or OPEN_SECONDS, timeout or READ_SECONDS)


class Dialler:
    """Opens one address, as often as asked."""

    def __init__(
        self, address: Address, name: str, timeout: float | None = None, verify_tls: bool = False
    ) -> None:
        self.address, self.name, self.timeout = address, name, timeout
        self._verify_tls = verify_tls
        self._open_seconds = Deadlines.of(timeout).open
        self._urls = address.secret_urls()

    def open(self, options: dict[str, str], read_seconds: float) -> InputContainer:
        options = self._options(read_seconds) | options
        for url in list(self._urls):
            start = time.monotonic()
            try:
                container = av.open(
                    url,
                    "r",
                    container_options=options,
                    options={"max_pixels": str(MAX_PIXELS)},
                    timeout=(self._open_seconds, read_seconds),
                    **ANY_METADATA,
                )
            except av.FFmpegError as error:
                problem = self._explain(error, time.monotonic() - start)
                if not isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
                    break
            else:
                self._urls = [url]  # cameras lock an account after a few wrong passwords
                return container
        raise SourceError(problem)

    def _options(self, read_seconds: float) -> dict[str, str]:
        options = {
            "protocol_whitelist": _PROTOCOLS,
            "timeout": str(round(max(self._open_seconds, read_seconds) * 1e6)),
            "tls_verify": str(int(self._verify_tls)),
        }
        if self.address.is_rtsp:
            options["rtsp_transport"] = "udp" if self.address.scheme == "rtsp+udp" else "tcp"
            options["allowed_media_types"] = "video"
        return options

    def _explain(self, error: av.FFmpegError, seconds: float) -> str:
        name = self.name
        if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
            if self.address.has_login:
                return f"{name} refused the user name or password; check them."
            return (
                f"{name} wants a user name and password; give them as"
                f" {self.address.scheme}://USER:PASSWORD@HOST/PATH."
            )
        if isinstance(error, av.HTTPNotFoundError):
            return f"{name} has no stream at that path; check it, and that the camera is sending."
        if isinstance(error, av.HTTPError | av.HTTPClientError):
            return f"{name} refused the request ({error.strerror}); check the address."
        if isinstance(error, av.ExitError | TimeoutError) or seconds >= self._open_seconds:
            return (
                f"{name} did not answer in {self._open_seconds:g} s; check the host and the"
                " network, or allow longer with --timeout."
            )
        if isinstance(error, ConnectionRefusedError):
            return f"{name} refused the connection; check the port, and that the camera is on."
        if error.errno in _UNREACHABLE:
            return f"{name} cannot be reached ({error.strerror}); check the host and the network."
        if isinstance(error, av.InvalidDataError | EOFError):
            return f"{name} sent no video that FFmpeg can read; give the stream's own address."
        if error.errno == errno.EPROTONOSUPPORT:
            other = "rtsp" if self.address.scheme == "rtsp+udp" else "rtsp+udp"
            return f"{name} does not send its pictures that way; start the address with {other}://."
        if error.errno == errno.EIO:  # all that FFmpeg tells of a failed look-up or handshake
            return f"Cannot connect to {name}; check the host's name, the port and the scheme."
        return f"Cannot open {name} ({error.strerror}); check the address."


def has_an_end(container: InputContainer) -> bool:
    """Whether what a web server sends is a file, rather than a stream that goes on."""
    kind = container.format.name.split(",")[0]
    if kind in ("mpjpeg", "rtsp"):
        return False
    if kind in ("hls", "dash"):
        return bool(container.duration)
    if container.size or is_photo(container, None):
        return True
    # The length of an endless MP4 is that of the fragments so far, but it counts no frames.
    if kind == "mov":
        return any(stream.frames for stream in container.streams.video)
    return kind in ("matroska", "flv") and bool(container.duration)
