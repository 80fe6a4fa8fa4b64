"""Fetching a file into the cache, where it appears whole and checked or not at all."""

import hashlib
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from tercel.common.atomic import replacing
from tercel.common.cache_dir import cache_dir, make_folder
from tercel.common.errors import TercelError
from tercel.inference.formats import suffix_of

log = logging.getLogger(__name__)

MAX_BYTES = 2 << 30  # as much as a flatbuffer or a protobuf can hold
CHUNK_BYTES = 1 << 16
_HEAD_BYTES = 8  # enough to tell the format
_CONNECT_SECONDS, _READ_SECONDS = 5, 30
_SCRATCH_PREFIX = ".download-"
_SECONDS_TO_LOCK = 60  # a younger scratch folder may be about to be locked


class DownloadError(TercelError):
    """A file cannot be fetched, or is not the one expected."""


class Expected(NamedTuple):
    """A file that is to be fetched. Without a checksum it must at least be a model."""

    what: str
    sha256: str | None = None
    size: int | None = None


def is_intact(path: Path, sha256: str | None) -> bool:
    try:
        with path.open("rb") as file:
            return sha256 is None or hashlib.file_digest(file, "sha256").hexdigest() == sha256
    except OSError:
        return False


def download(url: str, destination: Path, expected: Expected) -> Path:
    """Returns where the file is, as `store` does. An unwritable cache fails before any request."""
    with scratch_folder(destination.parent) as scratch:
        return _download(url, scratch, destination, expected)


def _download(url: str, scratch: Path, destination: Path, expected: Expected) -> Path:
    import requests

    address = public_address(url)
    log.info("Downloading %s from %s", expected.what, address)
    try:
        with requests.get(url, stream=True, timeout=(_CONNECT_SECONDS, _READ_SECONDS)) as reply:
            if not reply.ok:
                raise DownloadError(f"{address} answered {reply.status_code} {reply.reason}")
            stated = reply.headers.get("Content-Length", "")
            if stated.isdecimal() and int(stated) > MAX_BYTES:
                raise DownloadError(f"{address} is over the limit of {MAX_BYTES >> 30} GB")
            return store(reply.iter_content(CHUNK_BYTES), scratch, destination, expected, address)
    except (requests.RequestException, ValueError) as error:
        # The messages of requests are long, and repeat any secret in the address.
        causes = {
            requests.exceptions.SSLError: "has a certificate that cannot be verified",
            requests.exceptions.ChunkedEncodingError: "broke off",
            requests.Timeout: "did not answer in time",
            ValueError: "is not a valid address",
        }
        cause = next((c for kind, c in causes.items() if isinstance(error, kind)), None)
        raise DownloadError(f"{address} {cause or 'cannot be reached'}") from None


def store(
    chunks: Iterable[bytes], scratch: Path, destination: Path, expected: Expected, origin: str
) -> Path:
    """Returns `destination`, but for a model with the suffix of the format that it is in."""
    digest, head, size = hashlib.sha256(), b"", 0
    partial = scratch / "partial"
    with partial.open("wb") as file:
        for chunk in chunks:
            size += len(chunk)
            if size > (expected.size or MAX_BYTES):
                raise DownloadError(f"{origin} gave a larger file than is expected")
            head += chunk[: _HEAD_BYTES - len(head)]
            if expected.sha256 is None and len(head) == _HEAD_BYTES and not suffix_of(head):
                break
            digest.update(chunk)
            file.write(chunk)
    if expected.sha256 is None and not suffix_of(head):
        raise DownloadError(
            f"{origin} is not an .onnx or .tflite file, but perhaps a page about one"
        )
    if expected.sha256 not in (None, digest.hexdigest()):
        raise DownloadError(f"{origin} gave a file with the wrong SHA-256")
    path = destination.with_suffix(suffix_of(head) or destination.suffix)
    with replacing(path, partial):
        return path


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder in the cache, from which a file can be renamed into place."""
    from tempfile import TemporaryDirectory

    from filelock import FileLock

    try:
        make_folder(parent)
        _remove_abandoned_scratch()
        with (
            TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=parent) as name,
            FileLock(Path(name, "lock")),
        ):
            yield Path(name)
    except OSError as error:
        if error.errno is None:  # an error of the network, not of the disk
            raise
        raise unwritable(parent, error) from error


def _remove_abandoned_scratch() -> None:
    """Remove what killed downloads left behind. A download under way holds its folder's lock."""
    import shutil

    from filelock import FileLock

    for place in ("demo", "models", "models/*"):
        with suppress(OSError):  # another process may be removing them as well
            for folder in list(cache_dir().glob(f"{place}/{_SCRATCH_PREFIX}*")):
                with suppress(OSError):  # includes Timeout, if the lock is held
                    if abs(time.time() - folder.stat().st_mtime) > _SECONDS_TO_LOCK:
                        with FileLock(folder / "lock", timeout=0):
                            pass
                        shutil.rmtree(folder)


def unwritable(folder: Path, error: OSError) -> TercelError:
    return TercelError(
        f"Cannot write to the cache in {folder} ({error.strerror}); set TERCEL_CACHE_DIR to"
        " a folder that can be written."
    )


def public_address(url: str) -> str:
    """The URL without its login and query, which may hold a password or a token."""
    try:
        parts = urlsplit(url)
        _ = parts.port  # raises where a / in a password makes the login look like a host
    except ValueError:
        return "the address"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
