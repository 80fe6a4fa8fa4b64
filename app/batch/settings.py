"""What a job was asked for, and which part of that decides its results."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tercel.app.batch.copies import Copies, anchor_file
from tercel.app.detection.detector import Detector
from tercel.app.options.pipeline import PipelineOptions
from tercel.app.options.values import DEFAULT_MAX_DETECTIONS, DEFAULT_SCORE
from tercel.inference.backends import BACKENDS
from tercel.models.labels.classes import find_classes
from tercel.models.recognise.recognition import open_model

Key = dict[str, Any]
ANCHORS = "anchors"  # in a key: the digest of a recipe's anchor file

# Every other option enters the key, so a new one causes a redo unless it is added here.
_NO_EFFECT_ON_RECORDS = {"font"}
# Spelling out a default changes nothing.
_DEFAULTS = {
    "score": DEFAULT_SCORE,
    "max_detections": DEFAULT_MAX_DETECTIONS,
    "backend": list(BACKENDS),
}


@dataclass(frozen=True)
class Settings:
    """All that a worker needs, wherever it runs. `detector` holds the keywords for one.

    Its paths name `Copies`, and can be opened only once it is `placed_in` their folder.
    """

    model: bytes | Path  # a recipe goes by its path
    detector: dict[str, Any]
    labels: Sequence[str]  # as the key has them
    pipeline: PipelineOptions
    profile: bool = False

    def placed_in(self, folder: Path) -> "Settings":
        def placed(value: Any) -> Any:
            return folder / value if isinstance(value, Path) else value

        return replace(
            self,
            model=placed(self.model),
            detector={name: placed(value) for name, value in self.detector.items()},
            pipeline=replace(self.pipeline, font=placed(self.pipeline.font)),
        )


class Settled(NamedTuple):
    settings: Settings
    key: Key
    detector: Detector
    copies: Copies
    font: str | None  # what tells one font from another


def settle(
    model: str | None,
    detector_options: dict[str, Any],
    pipeline: PipelineOptions,
    profile: bool = False,
) -> Settled:
    """Check the model and the options. Results that have equal keys are interchangeable."""
    keywords: dict[str, Any] = detector_options | {"score": pipeline.detector_score}
    detector = Detector(model, threads=1, **keywords)
    opened, recipe = open_model(model)
    content = bytes(opened.content)

    given = {name: v for name, v in vars(pipeline).items() if v is not None and v is not False}
    options = detector_options | given
    if pipeline.tracks:
        options["track"] = True
    if (scene := pipeline.scene) is not None:
        scene.check_classes(detector.labels, detector._classes)
        options["scene"] = _digest(msgspec.json.encode((scene.lines, scene.zones, scene.ignore)))
    options["labels"] = _digest(msgspec.json.encode(detector.labels))  # wherever they came from
    if "classes" in options:
        options["classes"] = find_classes(options["classes"], detector.labels)

    copies = Copies()
    source: bytes | Path = content
    for name, path in detector_options.items():
        if isinstance(path, Path):
            keywords[name] = Path(copies.add(name, path))
    if recipe is not None:
        options["recipe"] = {k: v for k, v in recipe.settings.items() if k != "labels"}
        copied = copies.add_named_files(recipe, needs_labels=keywords.get("labels") is None)
        source = Path(copies.add_recipe(content, copied))
        if anchor_file(recipe):
            options[ANCHORS] = _digest(copies[copied["output.anchors"]])
    font = None
    if pipeline.font is not None:
        copy = copies.add("font", Path(pipeline.font))
        pipeline, font = replace(pipeline, font=Path(copy)), _digest(copies[copy])

    key = {"model": _digest(content)} | {
        name: value
        for name, value in options.items()
        if name not in _NO_EFFECT_ON_RECORDS and value != _DEFAULTS.get(name)
    }
    as_read_back = msgspec.json.decode(msgspec.json.encode(key))
    settings = Settings(source, keywords, detector.labels, pipeline, profile)
    return Settled(settings, as_read_back, detector, copies, font)


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
