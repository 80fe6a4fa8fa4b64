"""Opening an address with FFmpeg, and saying what went wrong without repeating the address.

FFmpeg's errors carry the whole address, so none may leave the thread that met it, not even as
the context of another.
"""

import errno
import time
import warnings
from io import BytesIO
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from tercel.preprocess.sources.address import Address
from tercel.preprocess.sources.ffmpeg.container import SEGMENTED_FORMATS, is_photo, pixel_limit
from tercel.preprocess.sources.ffmpeg.pyav_quirks import ANY_METADATA
from tercel.preprocess.sources.options import SourceOptions
from tercel.preprocess.sources.source import SourceError
from tercel.preprocess.sources.web import refusals
from tercel.preprocess.sources.web.body import AS_BYTES, NO_PROBE, WebBody

# A camera that returns should give frames within ten seconds. That must cover one hung attempt
# and the wait for a key frame.
OPEN_SECONDS = 6.0
READ_SECONDS = 5.0

_PROTOCOLS = "http,https,httpproxy,tcp,tls,rtp,udp,crypto,data"  # a playlist must not name files
_UNREACHABLE = {errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EHOSTDOWN, errno.ENETDOWN}
_OF_A_SEGMENT = {"offset", "end_offset", "key", "iv"}  # its range of bytes, and its encryption
_ONE_AT_A_TIME = {"http_persistent": "0", "http_multiple": "0"}

# Some options are there only in case of a redirect to https://. PyAV 19 warns if none comes.
if _unused_option := getattr(av, "UnusedOptionWarning", None):
    warnings.filterwarnings("ignore", category=_unused_option, module=__name__)


class NoVideoError(SourceError):
    """The server answered, but with nothing that FFmpeg can read."""


class Deadlines(NamedTuple):
    """Seconds that a camera may take, in the order of `av.open`'s `timeout`."""

    open: float
    read: float

    @classmethod
    def of(cls, options: SourceOptions) -> "Deadlines":
        return cls(options.timeout or OPEN_SECONDS, options.timeout or READ_SECONDS)


class Dialler:
    """Opens one address, as often as asked."""

    def __init__(self, address: Address, name: str, options: SourceOptions) -> None:
        self.address, self.name, self.options = address, name, options
        self._open_seconds = Deadlines.of(options).open
        self._urls = address.secret_urls()

    def open(
        self, extra: dict[str, str], read_seconds: float, kind: str | None = None
    ) -> InputContainer:
        """`extra` adds to FFmpeg's options. `kind` names the format, or None has it detected."""
        for url in list(self._urls):
            start = time.monotonic()
            try:
                container = self._open_any(url, extra, read_seconds, kind)
            except av.FFmpegError as error:
                problem = self._explain(error, time.monotonic() - start)
                is_unreadable = isinstance(error, av.InvalidDataError | EOFError)
                if not isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
                    break
            else:
                self._urls = [url]  # cameras lock an account after a few wrong passwords
                return container
        raise (NoVideoError if is_unreadable else SourceError)(problem)

    def _open_any(
        self, url: str, extra: dict[str, str], read_seconds: float, kind: str | None
    ) -> InputContainer:
        """FFmpeg does not pass its TLS options on to the segments of HLS: version 8 checks no
        certificate there, and version 9 checks all. So a playlist that is refused here is opened
        again by `_open_playlist`, which fetches the segments with our options."""
        own = self._ffmpeg_options(read_seconds) | extra
        if self.options.verify_tls:
            own["format_whitelist"] = ",".join(av.formats_available - SEGMENTED_FORMATS)
        try:
            return self._open(url, kind, own, read_seconds)
        except (av.InvalidDataError, av.ArgumentError):
            if kind or self.address.is_rtsp:
                raise
        return self._open_playlist(url, extra, read_seconds)

    def _open_playlist(
        self, url: str, extra: dict[str, str], read_seconds: float
    ) -> InputContainer:
        failure: av.FFmpegError | None = None

        def fetch(part: str, flags: int, asked: dict[str, str]) -> WebBody | BytesIO:
            nonlocal failure
            own = {key: asked[key] for key in asked.keys() & _OF_A_SEGMENT}
            own |= self._ffmpeg_options(read_seconds) | NO_PROBE
            try:
                return WebBody(self._open(part, AS_BYTES, own, read_seconds))
            except av.FFmpegError as error:
                failure = error.with_traceback(None)
                return BytesIO()  # skip the segment, as FFmpeg itself would

        try:
            return self._open(url, "hls", extra | _ONE_AT_A_TIME, read_seconds, io_open=fetch)
        except av.FFmpegError as error:
            raise failure or error from None

    def _open(
        self, url: str, kind: str | None, options: dict[str, str], read_seconds: float, **more: Any
    ) -> InputContainer:
        container: InputContainer = av.open(
            url,
            "r",
            kind,
            container_options=options,
            options={} if kind == AS_BYTES else pixel_limit(),
            timeout=(self._open_seconds, read_seconds),
            **ANY_METADATA,
            **more,
        )
        return container

    def _ffmpeg_options(self, read_seconds: float) -> dict[str, str]:
        options = {
            "protocol_whitelist": _PROTOCOLS,
            "timeout": str(round(max(self._open_seconds, read_seconds) * 1e6)),
            "tls_verify": str(int(self.options.verify_tls)),
        }
        if self.options.verify_tls:
            options["ca_file"] = refusals.trusted_certificates()
        if self.address.is_rtsp:
            options["rtsp_transport"] = "udp" if self.address.scheme == "rtsp+udp" else "tcp"
            options["allowed_media_types"] = "video"
        return options

    def _explain(self, error: av.FFmpegError, seconds: float) -> str:
        name = self.name
        if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
            if self.address.has_login:
                refused = f"{name} refused the user name or password; check them."
                return self._explain_digest() or refused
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
                " network, or give it a longer timeout."
            )
        if isinstance(error, ConnectionRefusedError):
            return f"{name} refused the connection; check the port, and that the camera is on."
        if error.errno in _UNREACHABLE:
            return f"{name} cannot be reached ({error.strerror}); check the host and the network."
        if isinstance(error, av.InvalidDataError | EOFError):
            return no_video(name)
        if error.errno == errno.EPROTONOSUPPORT:
            other = "rtsp" if self.address.scheme == "rtsp+udp" else "rtsp+udp"
            return f"{name} does not send its pictures that way; start the address with {other}://."
        if error.errno == errno.EIO:  # FFmpeg's only sign of a failed look-up or handshake
            return self._explain_certificate(error.filename or self._urls[0]) or (
                f"Cannot connect to {name}; check the host's name, the port and the scheme."
            )
        return f"Cannot open {name} ({error.strerror}); check the address."

    def _explain_digest(self) -> str | None:
        offered = refusals.offered_digests(
            self._urls[0], self._open_seconds, self.options.verify_tls
        )
        if not offered or offered[-1] in refusals.KNOWN_DIGESTS:  # FFmpeg answers only the last
            return None
        return (
            f"{self.name} asks for the password as a {offered[-1]} digest, which the FFmpeg in PyAV"
            f" {av.__version__} cannot make; set the camera's digest algorithm to MD5 alone, or for"
            " SHA-256 use PyAV 19.1 or later."
        )

    def _explain_certificate(self, url: str) -> str | None:
        url = url.removeprefix("crypto+")
        fault = self.options.verify_tls and refusals.certificate_fault(url, self._open_seconds)
        if not fault:
            return None
        return (
            f"The certificate of {self.name} is not trusted ({fault}); set SSL_CERT_FILE to a file"
            " that holds it or its issuer's and use the host's name that is in it, or do not ask"
            " for it to be verified."
        )


def no_video(name: str) -> str:
    return f"{name} sent no video that FFmpeg can read; give the stream's own address."


def has_an_end(container: InputContainer) -> bool:
    """Whether what a web server sends is a file, rather than a stream that goes on."""
    kind = container.format.name.split(",")[0]
    if kind in ("mpjpeg", "rtsp"):
        return False
    if kind in SEGMENTED_FORMATS:
        return bool(container.duration)
    if container.size or is_photo(container, None):
        return True
    # The length of an endless MP4 is that of the fragments so far, but it counts no frames.
    if kind == "mov":
        return any(stream.frames for stream in container.streams.video)
    return kind in ("matroska", "flv") and bool(container.duration)
