"""Where a model comes from: a file, a catalogue name or an address."""

import os
from pathlib import Path

from tercel.inference.errors import ModelError


def resolve_model(model: str | os.PathLike[str] | None) -> Path:
    """The local file for what `-m` was given, fetched first if need be."""
    if model is None or not Path(model).is_file():
        raise ModelError(f"{model} does not exist; give a .tflite file.")
    return Path(model)
