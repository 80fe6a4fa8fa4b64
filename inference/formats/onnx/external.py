"""Weights that a model keeps in files beside it. They may come only from its own folder."""

from collections.abc import Iterator
from pathlib import Path

from tercel.common.errors import ModelError
from tercel.inference.formats.onnx.refusals import DamagedError
from tercel.inference.formats.onnx.schema import Proto
from tercel.inference.limits import check_memory

_EXTERNAL = 1  # of TensorProto.DataLocation


def inline_external_data(graph: Proto, name: str, path: Path | None) -> bool:
    """Move such weights into the graph, and say if there were any. `path` is the model's file."""
    external = [tensor for tensor in _tensors(graph) if tensor.data_location == _EXTERNAL]
    total = 0
    for tensor in external:
        entries = {
            entry.key: entry.value.decode(errors="replace") for entry in tensor.external_data
        }
        location = entries.get("location", "")
        subject = f"{name} keeps weights in {location!r}"
        if path is None:
            raise ModelError(f"{subject}; give the model's path, so that this file can be found.")
        try:
            with _confined(location, path, subject).open("rb") as file:
                start, length = _extent(entries, file.seek(0, 2), location)
                total += length
                check_memory(total, name)
                file.seek(start)
                tensor.raw_data = file.read(length)
        except OSError as error:
            raise ModelError(f"{subject}, which cannot be read ({error.strerror}).") from None
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return bool(external)


def _tensors(graph: Proto) -> Iterator[Proto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            elif attribute.HasField("g"):
                yield from _tensors(attribute.g)


def _confined(location: str, model: Path, subject: str) -> Path:
    if not location or not location.isprintable():
        raise DamagedError(f"{location!r} is given as the name of a file of weights")
    missing = ModelError(
        f"{subject}, which is not beside it; put both files in one folder, or export the model"
        " as one file."
    )
    outside = ModelError(
        f"{subject}, which is outside its folder; export it with its weights beside it."
    )
    if Path(location).is_absolute() or ".." in Path(location).parts:
        raise outside
    if not (model.parent / location).is_file():
        raise missing
    # A download cache may hold both files as links into one other folder.
    file = (model.parent / location).resolve()
    if not any(map(file.is_relative_to, (model.parent.resolve(), model.resolve().parent))):
        raise outside
    return file


def _extent(entries: dict[str, str], size: int, location: str) -> tuple[int, int]:
    """The start and length of a tensor's bytes in a file of this size."""
    try:
        start = int(entries.get("offset", 0))
        length = int(entries.get("length", size - start))
    except ValueError:
        raise DamagedError(f"a place in {location!r} is not a number") from None
    if min(start, length) < 0 or start + length > size:
        raise DamagedError(f"{location!r} is too short for the weights")
    return start, length
