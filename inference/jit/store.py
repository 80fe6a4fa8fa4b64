"""Object files on disk, each under a key of everything that went into it."""

import contextlib
import hashlib
import logging
import os
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tercel.inference.cache_dir import cache_dir
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import Spec

_log = logging.getLogger(__name__)

_DIGEST_BYTES = 32
_WRITABLE_BY_OTHERS = 0o022


@cache
def _source_digest() -> str:
    """Covers the kernels, the compiler and the versions of numba and llvmlite."""
    here = Path(__file__).parent
    files = sorted([*here.glob("*.py"), *(here.parent / "kernels").rglob("*.py")])
    for library in ("llvmlite", "numba"):
        found = find_spec(library)  # without importing it
        if found and found.origin:
            files.append(Path(found.origin).with_name("_version.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def _own_digest(*module_names: str) -> str:
    """Covers the files of one kernel's spec and loops, which may lie in any package."""
    modules = map(find_spec, module_names)
    files = [Path(module.origin) for module in modules if module and module.origin]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _entry(spec: Spec, isa: Isa) -> tuple[Path, bytes]:
    from llvmlite.binding import get_process_triple

    target = get_process_triple(), type(isa).__qualname__, isa.name, isa.features
    own = _own_digest(type(spec).__module__, f"{spec.package}.{spec.module}")
    key = repr((_source_digest(), own, target, spec)).encode()
    name = f"{spec.name}-{hashlib.sha256(key).hexdigest()[:16]}.o"
    return cache_dir() / "kernels" / isa.name / name, key


def _is_trusted(status: os.stat_result) -> bool:
    """The file is machine code, so nobody but this user or root may have been able to write it."""
    if sys.platform == "win32":
        return True
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & _WRITABLE_BY_OTHERS


def read_object(spec: Spec, isa: Isa) -> bytes | None:
    """None if it is missing, damaged or not to be trusted."""
    path, key = _entry(spec, isa)
    try:
        with path.open("rb") as file:
            content = file.read() if _is_trusted(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    digest, object_file = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return object_file if hashlib.sha256(key + object_file).digest() == digest else None


def write_object(spec: Spec, isa: Isa, object_file: bytes) -> None:
    path, key = _entry(spec, isa)
    draft = None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            draft = Path(file.name)
            file.write(hashlib.sha256(key + object_file).digest() + object_file)
        draft.chmod(0o644)
        draft.replace(path)
    except OSError as error:
        _warn_once(cache_dir(), error.strerror)
        if draft:
            with contextlib.suppress(OSError):
                draft.unlink()


@cache
def _warn_once(folder: Path, reason: str) -> None:
    _log.warning(
        "Compiled kernels cannot be saved in %s (%s), so every start will compile them again;"
        " set TERCEL_CACHE_DIR to a folder that you can write to.",
        folder,
        reason,
    )
