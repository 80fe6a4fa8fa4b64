"""What a job was asked for, and which part of that decides its results."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tercel.app.batch.copies import Copies, anchor_file
from tercel.app.detection.finder import Finder
from tercel.app.options.pipeline import PipelineOptions
from tercel.models.recognise.recognition import open_model

Key = dict[str, Any]
ANCHORS = "anchors"  # in a key: the digest of a recipe's anchor file


@dataclass(frozen=True)
class Settings:
    """All that a worker needs, wherever it runs.

    The model is given as its bytes, or as a recipe. Paths in `options` name `Copies`, and can be
    opened only once the settings are `placed_in` their folder.
    """

    options: PipelineOptions
    labels: Sequence[str]  # as the key has them
    profile: bool = False

    def placed_in(self, folder: Path) -> "Settings":
        placed: dict[str, Any] = {name: folder / path for name, path in _files(self.options)}
        return replace(self, options=replace(self.options, **placed))


class Settled(NamedTuple):
    settings: Settings
    key: Key
    finder: Finder
    copies: Copies
    font: str | None  # a digest, which tells one font from another


def settle(options: PipelineOptions, profile: bool = False) -> Settled:
    """Check the model and the options. Results that have equal keys are interchangeable."""
    options = replace(options, threads=1, track=options.tracks)
    finder = Finder.load(options, options.filter)
    opened, recipe = open_model(options.model)
    content = bytes(opened.content)

    copies = Copies()
    copied: dict[str, Any] = {name: Path(copies.add(name, path)) for name, path in _files(options)}
    digests = {name: _digest(copies[path.name]) for name, path in copied.items()}
    declared = options.declared()
    key = {
        k: v for k, v in (options.chosen() | digests).items() if declared[k].option.changes_records
    }
    key["model"] = _digest(content)
    key["labels"] = _digest(msgspec.json.encode(finder.labels))  # wherever they came from
    if finder.class_ids:
        key["classes"] = finder.class_ids
    if scene := options.scene:
        scene.check_classes(finder.labels, finder.class_ids)
        key["scene"] = _digest(msgspec.json.encode((scene.lines, scene.zones, scene.ignore)))

    copied["model"] = content
    if recipe is not None:
        key["recipe"] = {k: v for k, v in recipe.settings.items() if k != "labels"}
        named = copies.add_named_files(recipe, needs_labels=options.labels is None)
        copied["model"] = Path(copies.add_recipe(content, named))
        if anchor_file(recipe):
            key[ANCHORS] = _digest(copies[named["output.anchors"]])

    as_read_back = msgspec.json.decode(msgspec.json.encode(key))
    settings = Settings(replace(options, **copied), finder.labels, profile)
    return Settled(settings, as_read_back, finder, copies, digests.get("font"))


def _files(options: PipelineOptions) -> list[tuple[str, Path]]:
    return [(name, value) for name, value in options.chosen().items() if isinstance(value, Path)]


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
