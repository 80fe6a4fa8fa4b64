"""Asking a camera why it could not be opened, where FFmpeg does not tell. No login is sent."""

import os
import re
import socket
import ssl
import time
from contextlib import suppress
from urllib.parse import urlsplit

from tercel.preprocess.sources.ffmpeg.pyav_quirks import HAS_SHA_DIGESTS
from tercel.preprocess.sources.source import SourceError

_PORTS = {"http": 80, "https": 443, "rtsp": 554, "rtsps": 322}
_MOST_BYTES = 1 << 14  # of a reply's headers
_HASHES = ("MD5", "SHA-256", "SHA-512-256") if HAS_SHA_DIGESTS else ("MD5",)
KNOWN_DIGESTS = {name + ending for name in _HASHES for ending in ("", "-sess")}


def trusted_certificates() -> str:
    """The path of the CA bundle. FFmpeg's default is a path on the machine that built it."""
    import requests.utils

    if (named := os.environ.get("SSL_CERT_FILE")) and not os.path.isfile(named):  # noqa: PTH113
        raise SourceError(f"SSL_CERT_FILE is {named}, which is not a file; correct or unset it.")
    return ssl.get_default_verify_paths().cafile or requests.utils.DEFAULT_CA_BUNDLE_PATH


def certificate_fault(url: str, seconds: float) -> str | None:
    """Why the certificate at `url` is not trusted, if it is not."""
    try:
        _connect(url, seconds, verify_tls=True).close()
    except ssl.SSLCertVerificationError as error:
        return error.verify_message.rstrip(".")
    except (OSError, ValueError):
        pass
    return None


def offered_digests(url: str, seconds: float, verify_tls: bool) -> list[str]:
    """The algorithm of each of the camera's Digest challenges, in their order."""
    parts, deadline = urlsplit(url), time.monotonic() + seconds
    host = parts.netloc.rpartition("@")[2]
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    if parts.scheme.startswith("rtsp"):
        request = f"DESCRIBE {parts.scheme}://{host}{path} RTSP/1.0\r\nCSeq: 1\r\n\r\n"
    else:
        request = f"GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"
    reply = b""
    with suppress(OSError, ValueError), _connect(url, seconds, verify_tls) as connection:
        connection.sendall(request.encode())
        while time.monotonic() < deadline and (more := connection.recv(_MOST_BYTES - len(reply))):
            reply += more
            if re.search(rb"\n\r?\n", reply):
                break
    challenges = re.findall(r"(?im)^WWW-Authenticate:\s*Digest\b(.*)", reply.decode("latin-1"))
    named = [re.search(r'(?ia)[\s,]algorithm="?([\w-]{1,20})', each) for each in challenges]
    return [algorithm[1] if algorithm else "MD5" for algorithm in named]


def _connect(url: str, seconds: float, verify_tls: bool) -> socket.socket:
    parts = urlsplit(url)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if verify_tls:
        tls.load_verify_locations(trusted_certificates())
    else:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    port = parts.port or _PORTS.get(parts.scheme, 0)
    connection = socket.create_connection((parts.hostname, port), seconds)
    if parts.scheme.endswith("s"):
        return tls.wrap_socket(connection, server_hostname=parts.hostname)
    return connection
