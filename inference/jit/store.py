"""Object files on disk, each under a key of everything that went into it.

An entry is `kernels/EDITION/ISA/NAME-KEY.o`. An edition is one version of the kernels and their
compiler. The file holds a SHA-256 of its name and the rest, then a byte that says whether the
kernel has passed the self-check, then the object file. Nothing in a key depends on the machine,
the install's path or the process.
"""

import hashlib
import logging
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from tercel.common.atomic import replacing
from tercel.common.cache_dir import cache_dir, let_everyone_read, make_folder
from tercel.common.errors import TercelError
from tercel.inference.jit.trust import find_exposure
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import Spec

_log = logging.getLogger(__name__)

KEPT_EDITIONS = 3  # so that a few installs can share a cache, and an upgrade can be undone
_DIGEST_BYTES = 32
_DRAFT_PREFIX = ".draft-"
_DRAFT_SECONDS = 3600  # the writer of an older draft is surely gone


class CacheError(TercelError):
    """Compiled kernels cannot be kept."""


class Stored(NamedTuple):
    object_file: bytes
    checked: bool  # false if it was compiled on a CPU that cannot run it


def _digest_of(files: list[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def _edition() -> str:
    """A digest of the kernels, the compiler and the versions of numba and llvmlite.

    The versions are read from `_version.py`, since importing numba is slow. If those files go, the
    cache merely outlives an upgrade, and its kernels still run.
    """
    here = Path(__file__).parent
    files = sorted([*here.glob("*.py"), *(here.parent / "kernels").rglob("*.py")])
    files.append(here.parent / "arithmetic.py")  # kernels take constants from it
    if (llvmlite := find_spec("llvmlite")) and llvmlite.origin:
        packages = Path(llvmlite.origin).parents[1]  # numba is found without the import system
        versions = (packages / library / "_version.py" for library in ("llvmlite", "numba"))
        files += filter(Path.exists, versions)
    return _digest_of(files)[:16]


@cache
def _own_digest(*module_names: str) -> str:
    """A digest of the files of one kernel's spec and loops, which may lie in any package."""
    modules = map(find_spec, module_names)
    return _digest_of([Path(module.origin) for module in modules if module and module.origin])


def edition_folder() -> Path:
    return cache_dir() / "kernels" / _edition()


def _entry(spec: Spec, isa: Isa) -> Path:
    from llvmlite.binding import get_process_triple

    target = get_process_triple(), type(isa).__qualname__, isa.name, isa.features
    own = _own_digest(type(spec).__module__, f"{spec.package}.{spec.module}")
    key = hashlib.sha256(repr((_edition(), own, target, spec)).encode()).hexdigest()
    return edition_folder() / isa.name / f"{spec.name}-{key[:32]}.o"


def _checksum(path: Path, body: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + body).digest()


def read_object(spec: Spec, isa: Isa) -> Stored | None:
    return read_entry(_entry(spec, isa))


def read_entry(path: Path) -> Stored | None:
    """None if it is missing, damaged or not to be trusted."""
    try:
        if exposure := find_exposure(path):
            if exposure.place == path:  # an exposed folder is reported on trying to write there
                _warn_of_exposed_entries(path.parent, exposure.why)
            return None
        content = path.read_bytes() if path.is_file() else b""
    except OSError:
        return None
    digest, body = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return Stored(body[1:], bool(body[0])) if body and _checksum(path, body) == digest else None


@cache
def _warn_of_exposed_entries(folder: Path, why: str) -> None:
    _log.warning("A compiled kernel in %s %s, so it is compiled again.", folder, why)


def write_object(spec: Spec, isa: Isa, stored: Stored) -> None:
    """The entry appears whole or not at all. Raises `CacheError`."""
    path, body = _entry(spec, isa), bytes([stored.checked]) + stored.object_file
    with _explained():
        # Checked before, so that nothing is made in a stranger's folder, and after, since a
        # stranger can make a missing folder first.
        check_trusted(path.parent)
        make_folder(path.parent)
        check_trusted(path.parent)
        _tidy(edition_folder())
        with replacing(path, path.with_name(_DRAFT_PREFIX + os.urandom(8).hex())) as draft:
            draft.touch(0o600, exist_ok=False)
            draft.write_bytes(_checksum(path, body) + body)
            draft.chmod(0o644)


def share_object(spec: Spec, isa: Isa) -> None:
    """Let other users read an entry, whichever umask its folders were made with."""
    with _explained():
        let_everyone_read(_entry(spec, isa))


def check_trusted(folder: Path) -> None:
    """Raises `CacheError` if others control any part of a folder's path that exists."""
    with suppress(FileNotFoundError):
        if exposure := find_exposure(folder):
            raise CacheError(
                f"The kernel cache is not used, since it holds machine code and {exposure};"
                " let only yourself or root own and write it, or set TERCEL_CACHE_DIR to such a"
                " folder."
            )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CacheError(
            f"Compiled kernels cannot be saved in {cache_dir()} ({error.strerror}); run"
            " `tercel prepare` for this model as its owner, or set TERCEL_CACHE_DIR to a folder"
            " that you can write to."
        ) from None


def other_editions() -> list[Path]:
    """The other editions' folders, with the most recently written first."""
    own = edition_folder()
    others = [p for p in own.parent.iterdir() if re.fullmatch("[0-9a-f]{16}", p.name) and p != own]
    return sorted(others, key=_last_written, reverse=True)


def _last_written(edition: Path) -> float:
    return max(place.stat().st_mtime for place in (edition, *edition.glob("*")))


@cache
def _tidy(edition: Path) -> None:
    """Remove old editions, and the drafts of writers that lost power. Other processes may race."""
    with suppress(OSError):
        for old in other_editions()[KEPT_EDITIONS - 1 :]:
            shutil.rmtree(old, ignore_errors=True)
    for draft in edition.glob(f"*/{_DRAFT_PREFIX}*"):
        with suppress(OSError):
            if abs(time.time() - draft.stat().st_mtime) > _DRAFT_SECONDS:
                draft.unlink()
