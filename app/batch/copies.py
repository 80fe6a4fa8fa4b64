"""The small files that decide a job's results, read once.

A worker may start at any time, and the user's files may have changed by then. So it is given the
job's own copies, which are the very bytes that the key was made from.
"""

from pathlib import Path
from typing import Any

from tercel.common.errors import TercelError
from tercel.common.text import printable
from tercel.models.recipe.files import FORMAT, RecipeFile, as_yaml, nested
from tercel.postprocess.writers.writer import writing_to


class Copies:
    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}

    def __getitem__(self, name: str) -> bytes:
        return self._contents[name]

    def add(self, stem: str, path: Path) -> str:
        """Returns the copy's name. It keeps the extension, which can tell the format."""
        name = stem + (path.suffix if path.suffix.isascii() else "")
        try:
            self._contents[name] = path.read_bytes()
        except OSError as error:
            raise TercelError(f"Cannot read {printable(path)}: {error.strerror}.") from None
        return name

    def add_recipe(self, model: bytes, settings: dict[str, Any]) -> str:
        """Files that `settings` name must be copies."""
        document = {"format": FORMAT, "model": "model.tflite", **nested(settings)}
        self._contents |= {"model.tflite": model, "recipe.yaml": as_yaml(document).encode()}
        return "recipe.yaml"

    def add_named_files(self, recipe: RecipeFile, needs_labels: bool) -> dict[str, Any]:
        """The recipe's settings, with the names of copies in place of the files that it names."""
        settings = dict(recipe.settings)
        if not needs_labels:
            settings.pop("labels", None)
        if isinstance(labels := settings.get("labels"), str):
            settings["labels"] = self.add("labels", recipe.beside(labels))
        if anchors := anchor_file(recipe):
            settings["output.anchors"] = self.add("anchors", anchors)
        return settings

    def write(self, folder: Path) -> None:
        with writing_to(folder):
            folder.mkdir()
            for name, content in self._contents.items():
                (folder / name).write_bytes(content)


def anchor_file(recipe: RecipeFile) -> Path | None:
    anchors = recipe.settings.get("output.anchors")
    return recipe.beside(anchors) if isinstance(anchors, str) and anchors != "metadata" else None
