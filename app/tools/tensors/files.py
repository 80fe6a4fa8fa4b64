"""Tensors in files, as `run` and `bench` take them: `.npy`, numbers as text, or a photo."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import prod
from pathlib import Path

import numpy as np

from tercel.common.errors import InputError, UsageError
from tercel.common.text import as_text
from tercel.common.types import Array
from tercel.inference.graph import Shape, Tensor, fits_signature
from tercel.inference.limits import check_memory

MAX_TEXT_BYTES = 256 << 20


def parse_shapes(arguments: Sequence[str], inputs: Mapping[str, Tensor]) -> dict[str, Shape]:
    """The shapes that `--shape NAME=1x128` gives."""
    shapes = {}
    for name, text in _by_name("--shape", arguments, inputs).items():
        if not re.fullmatch(r"\d{1,9}([x,]\d{1,9})*", text):
            raise UsageError(f"--shape has {text!r}; write a shape as in {name}=1x128.")
        shapes[name] = shape = tuple(map(int, re.split("[x,]", text)))
        declared = inputs[name].shape_signature or inputs[name].shape
        if not fits_signature(shape, declared):
            raise UsageError(
                f"--shape is {text}, but {name} takes {_described(declared)}; give a shape that"
                " fits, or leave it out."
            )
    return shapes


def parse_files(arguments: Sequence[str], inputs: Mapping[str, Tensor]) -> dict[str, Path]:
    """The files that `--input NAME=FILE` gives."""
    return {name: Path(text) for name, text in _by_name("--input", arguments, inputs).items()}


def load_inputs(
    arguments: Sequence[str], inputs: Mapping[str, Tensor], shapes: Mapping[str, Shape], model: str
) -> dict[str, Array]:
    """The arrays that `--input NAME=FILE` gives. `model` tells how to scale a photo."""
    arrays = {}
    for name, path in parse_files(arguments, inputs).items():
        if _is_photo(path):
            from tercel.app.tools.tensors.photos import read_photo

            arrays[name] = array = read_photo(path, model)
            if shapes.get(name, array.shape) != array.shape:
                raise UsageError("--shape cannot apply to a photo; leave it out.")
        else:
            arrays[name] = read_tensor(path, name, inputs[name], shapes.get(name))
    return arrays


def _is_photo(path: Path) -> bool:
    if path.suffix.lower() in (".npy", ".txt"):  # spares them the import of the video decoder
        return False
    from tercel.preprocess.sources.ffmpeg.container import PHOTO_SUFFIXES

    return path.suffix.lower() in PHOTO_SUFFIXES


def _by_name(flag: str, arguments: Sequence[str], inputs: Mapping[str, Tensor]) -> dict[str, str]:
    """Names and paths may both hold "=". A model's only input needs no name."""
    values: dict[str, str] = {}
    for argument in arguments:
        matches = [name for name in inputs if argument.startswith(f"{name}=")]
        if matches:
            name = max(matches, key=len)
            value = argument[len(name) + 1 :]
        elif len(inputs) == 1 and ("=" not in argument or Path(argument).exists()):
            name, value = next(iter(inputs)), argument
        else:
            raise UsageError(
                f"{flag} {argument} names no input; before the =, put"
                f" {' or '.join(map(repr, inputs))}."
            )
        if name in values:
            raise UsageError(f"{flag} gives {name} twice; give it once.")
        values[name] = value
    return values


def read_tensor(path: Path, name: str, tensor: Tensor, shape: Shape | None = None) -> Array:
    """The stored values for the input `name`. Without `shape`, its free axes follow the file."""
    wanted = shape or tensor.shape_signature or tensor.shape
    try:
        if path.suffix.lower() == ".npy":
            values = _read_npy(path)
            layout = (1,) * (len(wanted) - values.ndim) + values.shape
            if values.ndim == 1:
                layout = _layout_of_list(path, name, wanted, values.size, rows=1)
        else:
            values, lengths = _read_text(path, tensor)
            rows = len(lengths) if min(lengths) == max(lengths) > 1 else 1
            if wanted == (-1, -1) and min(lengths) < max(lengths):
                raise InputError(
                    f"The lines of {path} differ in length; pad them, or give --shape."
                )
            layout = _layout_of_list(path, name, wanted, values.size, rows)
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}); check its path.") from None
    if not fits_signature(layout, wanted) or prod(layout) != values.size:
        held = f"shape {list(values.shape)}" if values.ndim > 1 else f"{values.size:,} values"
        raise InputError(f"{path} has {held}, but {name} takes {_described(wanted)}.")
    return _converted(path, name, tensor, values).reshape(layout)


def _described(shape: Shape) -> str:
    return f"shape {list(shape)}{' (-1 is any extent)' if -1 in shape else ''}"


def _layout_of_list(path: Path, name: str, wanted: Shape, count: int, rows: int) -> Shape:
    """`wanted` with its free axes filled in. Of two, the first is the number of rows."""
    if wanted == (-1, -1):
        return rows, count // rows
    if wanted.count(-1) > 1:
        raise UsageError(f"{path} does not show the shape of {name}; give it with --shape.")
    return tuple(count // max(-prod(wanted), 1) if extent == -1 else extent for extent in wanted)


def _read_npy(path: Path) -> Array:
    try:
        values: Array = np.lib.format.open_memmap(path, "r")
    except ValueError:
        values = np.array(None)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{path} is not a whole .npy file of numbers; write it with numpy.save.")
    check_memory(values.nbytes, str(path))
    return values


def _read_text(path: Path, tensor: Tensor) -> tuple[Array, list[int]]:
    """The numbers, and how many each line has. Empty lines and # comments do not count."""
    with path.open("rb") as file:
        content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over {MAX_TEXT_BYTES >> 20} MB, the limit for text; use .npy.")
    text = as_text(content)
    if text is None:
        raise InputError(
            f"{path} is not UTF-8 text, and is not named as a photo or an array is; give a .jpg or"
            " .png photo, a .npy file, or numbers as UTF-8 text."
        )
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.partition("#")[0].split():
            rows.append(_parse_row(words, tensor, f"Line {number} of {path}"))
    if not rows:
        raise InputError(f"{path} holds no numbers; write them with spaces between.")
    return np.concatenate(rows), [len(row) for row in rows]


def _parse_row(words: list[str], tensor: Tensor, where: str) -> Array:
    if tensor.dtype.kind in "iu":
        # Wide integers would lose digits as floats, yet numpy.savetxt writes 7 as 7.000e+00.
        with suppress(ValueError, OverflowError):
            return np.array(words, np.uint64 if tensor.dtype == np.uint64 else np.int64)
    try:
        return np.array([float(last := word) for word in words])
    except ValueError:
        raise InputError(
            f"{where} has {last[:40]!r}; write only numbers, with spaces between them"
            " and a point for decimals."
        ) from None


def _converted(path: Path, name: str, tensor: Tensor, values: Array) -> Array:
    with np.errstate(all="ignore"):
        converted = np.array(values, tensor.dtype, order="C")
    is_float = tensor.dtype.kind == "f"
    lost = np.isinf(converted) & np.isfinite(values) if is_float else converted != values
    if lost.any():
        remedy = "correct the value"
        if tensor.quantization:
            remedy = f"give stored values, round(real / {tensor.scale:.9g}) + {tensor.zero_point}"
        raise InputError(f"{path} has {values[lost][0]}, but {name} is {tensor.dtype}; {remedy}.")
    return converted


def file_name(name: str, suffix: str) -> str:
    """A file name for a tensor that stays inside its folder, on any system."""
    safe = re.sub(r'[/\\:*?"<>|\x00-\x1f]', "_", name)
    return safe.encode()[:200].decode(errors="ignore") + suffix


def write_tensor(path: Path, values: Array, text: bool) -> None:
    """Text has a line per row of the last axis, with enough digits to read back exactly."""
    with path.open("wb") as file:
        if not text:
            np.save(file, values)
        elif values.size:
            digits = "%.17g" if values.itemsize == 8 else "%.9g"
            rows = values.reshape(-1, values.shape[-1] if values.ndim else 1)
            np.savetxt(file, rows, digits if values.dtype.kind == "f" else "%d")
