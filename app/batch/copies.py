"""The small files that decide a job's results, read once.

A worker may start at any time, and the user's files may have changed by then. So it is given the
job's own copies, which are the very bytes that the key was made from.
"""

import hashlib
from pathlib import Path

from tercel.common.errors import TercelError
from tercel.common.text import printable
from tercel.models.recipe.files import FORMAT, RecipeFile, as_yaml, nested
from tercel.postprocess.writers.writer import writing_to

ANCHORS = "anchors"  # the role of a recipe's anchor file


class Copies:
    """`digests` has that of each file that was added, by its role, such as "font"."""

    def __init__(self) -> None:
        self._contents: dict[Path, bytes] = {}
        self.digests: dict[str, str] = {}

    def add(self, role: str, path: Path) -> Path:
        """Returns the copy's name. It keeps the extension, which can tell the format."""
        name = Path(role + (path.suffix if path.suffix.isascii() else ""))
        try:
            self._contents[name] = path.read_bytes()
        except OSError as error:
            raise TercelError(f"Cannot read {printable(path)}: {error.strerror}.") from None
        self.digests[role] = digest(self._contents[name])
        return name

    def add_recipe(self, recipe: RecipeFile, model: bytes, needs_labels: bool) -> Path:
        """The copy of a recipe names copies of its model, labels, anchors and ranges."""
        settings = {k: v for k, v in recipe.settings.items() if needs_labels or k != "labels"}
        if isinstance(labels := settings.get("labels"), str):
            settings["labels"] = str(self.add("labels", recipe.beside(labels)))
        if isinstance(anchors := settings.get("output.anchors"), str) and anchors != "metadata":
            settings["output.anchors"] = str(self.add(ANCHORS, recipe.beside(anchors)))
        if recipe.ranges is not None:
            settings["ranges"] = str(self.add("ranges", recipe.beside(recipe.ranges)))
        text = as_yaml({"format": FORMAT, "model": "model.tflite", **nested(settings)})
        self._contents |= {Path("model.tflite"): model, Path("recipe.yaml"): text.encode()}
        return Path("recipe.yaml")

    def write(self, folder: Path) -> None:
        with writing_to(folder):
            folder.mkdir()
            for name, content in self._contents.items():
                (folder / name).write_bytes(content)


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
