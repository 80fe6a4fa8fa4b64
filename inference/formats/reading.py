"""Opens a model file, and hands it to the reader of its format. The file's name plays no part."""

import os
import re
from pathlib import Path

from tercel.common.errors import ModelError, UsageError
from tercel.inference.formats.model import Model
from tercel.inference.formats.others import verdict
from tercel.inference.limits import check_memory

_STARTS = {
    ".tflite": rb"(?s)....TFL3",
    # ONNX has no magic number. Its first field is a small version, and another field's tag follows.
    ".onnx": rb"\x08[\x03-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]",
}
SUFFIXES = tuple(_STARTS)


def suffix_of(head: bytes) -> str | None:
    """The suffix of the format that a file which starts like this is in, if Tercel reads it."""
    return next((suffix for suffix, start in _STARTS.items() if re.match(start, head)), None)


def read_model(source: str | os.PathLike[str] | bytes) -> Model:
    """Read a model from a path or from a file's bytes. Raises `ModelError` if that fails."""
    if isinstance(source, bytes | bytearray | memoryview):
        name, path, content = "the model", None, bytes(source)
        _check_format(name, content)
    elif isinstance(source, str | os.PathLike):
        name, path = os.fspath(source), Path(source)
        content = _read_file(path)
    else:
        raise UsageError(f"a model is a path or a file's bytes, not {type(source).__name__}.")
    # Each reader takes time to import, so only the one that is needed is.
    if suffix_of(content) == ".onnx":
        from tercel.inference.formats.onnx.model import read_onnx

        return read_onnx(name, content, path)
    from tercel.inference.formats.tflite.model import read_tflite

    return read_tflite(name, content)


def _read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            head = file.read(256)
            _check_format(str(path), head)
            check_memory(os.fstat(file.fileno()).st_size, str(path))
            if not file.seekable():
                return head + file.read()
        return path.read_bytes()
    except OSError as error:
        raise ModelError(
            f"cannot read the model {path} ({error.strerror});"
            " give the path of an .onnx or .tflite file."
        ) from None


def _check_format(name: str, head: bytes) -> None:
    if suffix_of(head) is None:
        raise ModelError(f"{name} {verdict(name, head)}.")
