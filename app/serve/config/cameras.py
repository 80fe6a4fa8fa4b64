"""The `cameras:` of a config, and the options that they take from its top level."""

import difflib
import os
import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from tercel.app.options.pipeline import PipelineOptions
from tercel.app.serve.config import section
from tercel.app.serve.config.section import Reader, read_section
from tercel.app.serve.config.variables import as_written
from tercel.common.errors import TercelError, UsageError
from tercel.inference.backends import checked_backends
from tercel.models.fetch import catalogue
from tercel.postprocess.draw.font import load_font
from tercel.postprocess.scene.files import parse_scene, read_scene
from tercel.postprocess.scene.shapes import Scene
from tercel.preprocess.pixels.orientation import CLOCKWISE
from tercel.preprocess.sources.capture import check_source, is_path, unfit_options
from tercel.preprocess.sources.options import LONGEST_TIMEOUT

DEMO_SOURCE = "demo"
MOST_CAMERAS = 100
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
# At the top level, these pass over the cameras to which they cannot apply.
_SHARED_WHERE_FIT = {"camera_mode", "source_fps", "verify_tls"}
_EXAMPLE = "`cameras: {gate: {source: rtsp://...}}`"


@dataclass(frozen=True)
class CameraConfig:
    """
    Attributes:
        detector: The keywords of `Detector`, but for `score`, which `pipeline` holds.
        own_keys: Those written under this camera, rather than at the top level.
    """

    name: str
    source: str = field(repr=False)
    detector: Mapping[str, Any]
    pipeline: PipelineOptions
    own_keys: Collection[str]

    def key(self, option: str) -> str:
        """Where in the file this camera's option is set."""
        return f"cameras.{self.name}.{option}" if option in self.own_keys else option


class CameraReader:
    """Paths are relative to `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.options: dict[str, Reader] = {
            "model": self._model,
            "labels": self._labels,
            "score": section.fraction,
            "iou": section.fraction,
            "classes": section.names,
            "max_detections": section.count,
            "input_size": section.count,
            "as_exported": section.boolean,
            "tiles": section.boolean,
            "backend": lambda given: checked_backends(section.names(given)),
            "fps": section.rate,
            "track": _track,
            "scene": self._scene,
            "motion": section.boolean,
            "camera_size": _size,
            "camera_fps": section.rate,
            "camera_mode": _size,
            "rotate": _rotation,
            "source_fps": section.rate,
            "timeout": section.number(
                0.001, LONGEST_TIMEOUT, f"seconds above 0, at most {LONGEST_TIMEOUT}"
            ),
            "verify_tls": section.boolean,
            "font": self._font,
        }

    def read(
        self, given: Any, shared: Mapping[str, Any], mistakes: list[str], advice: Mapping[str, str]
    ) -> list[CameraConfig]:
        if not (isinstance(given, dict) and given) or isinstance(given.get("source"), str):
            mistakes.append(f"cameras must give each camera a name, as in {_EXAMPLE}.")
            return []
        if len(given) > MOST_CAMERAS:
            mistakes.append(f"cameras has {len(given)} entries; give at most {MOST_CAMERAS}.")
            return []
        cameras = []
        readers = {"source": self._source, **self.options}
        for place, (name, entry) in enumerate(given.items(), 1):
            if not isinstance(entry, dict) and (name in readers or name in advice):
                mistakes.append(f"cameras.{name} is not a camera; indent it under one.")
                continue
            if not _NAME.fullmatch(name):
                name = _refuse_name(name, place, mistakes)
            elif name.lower() in [other.lower() for other in list(given)[: place - 1]]:
                mistakes.append(f"cameras.{name} differs from another only in case; rename one.")
            own = read_section(entry, f"cameras.{name}.", readers, mistakes, advice)
            if section.lacks(entry, "source"):
                mistakes.append(f"cameras.{name}.source is missing; give a stream, camera or file.")
            try:
                cameras.append(_camera(name, {**shared, **own}, set(own)))
            except UsageError as error:
                mistakes.append(f"cameras.{name}: {error}")
        return cameras

    def beside(self, given: Any) -> Path:
        return self._folder / os.path.expanduser(section.text(given))  # noqa: PTH111 (never raises)

    def _existing(self, given: Any, remedy: str = "", others: Collection[str] = ()) -> Path:
        if os.path.exists(path := self.beside(given)):  # noqa: PTH110 (never raises)
            return path
        names = list(others)
        with suppress(OSError):
            names += [near.name for near in path.parent.iterdir()]
        close = difflib.get_close_matches(path.name.lower(), names, n=1, cutoff=0.75)
        remedy = f"did you mean {close[0]}?" if close else remedy or "check the path."
        shown = section.shown(given, "a path")
        raise UsageError(
            f"is {shown}, which does not exist (paths start at the config's folder); {remedy}"
        )

    def _source(self, given: Any) -> str:
        source = section.text(given, is_source=True)
        check_source(source, watch=True)
        if not is_path(source) or (source == DEMO_SOURCE and not self.beside(given).exists()):
            return source
        remedy = "give a file, an address such as rtsp://..., a camera's number or picam."
        return str(self._existing(given, remedy, ("picam", DEMO_SOURCE)))

    def _model(self, given: Any) -> str:
        name, known = section.text(given), catalogue.entries()
        if "://" in name or (name in known and not self.beside(given).is_file()):
            return name
        remedy = f"give a .tflite file or one of: {', '.join(known)}."
        return str(self._existing(given, remedy, known).resolve())

    def _labels(self, given: Any) -> Path | tuple[str, ...]:
        return tuple(map(section.text, given)) if isinstance(given, list) else self._existing(given)

    def _scene(self, given: Any) -> Scene:
        if isinstance(given, dict):
            return parse_scene(given, "this scene")
        return read_scene(self._existing(given))

    def _font(self, given: Any) -> Path:
        path = self._existing(given)
        try:
            load_font(path)
        except TercelError:
            raise UsageError("is not a font; give a .ttf, .otf or .ttc file.") from None
        return path


def _camera(name: str, values: Mapping[str, Any], own_keys: Collection[str]) -> CameraConfig:
    given = {key: v for key, v in values.items() if v is not None and v is not False}
    source = given.pop("source", "")
    if source:
        for key in (unfit_options(source, watch=True).keys() & _SHARED_WHERE_FIT) - set(own_keys):
            given.pop(key, None)
    keys = given.keys() & {option.name for option in fields(PipelineOptions)}
    of_pipeline = {key: given.pop(key) for key in keys}
    pipeline = PipelineOptions(**of_pipeline, threads=1, watch=True, appear=True)
    if source:
        check_source(source, pipeline.source, watch=True)
    return CameraConfig(name, source, given, pipeline, own_keys)


def _refuse_name(name: str, place: int, mistakes: list[str]) -> str:
    """What further messages should call the camera. Its name may be a misplaced address."""
    is_harmless = len(name) <= 80 and name.isprintable() and not re.search("[:@=]", name)
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    better = re.sub(r"[^A-Za-z0-9_-]+", "_", plain).strip("_-")[:64] if is_harmless else ""
    shown = as_written(name) if is_harmless else f"(number {place})"
    mistakes.append(
        f"cameras.{shown} cannot be used in addresses and topics; name it with up to 64 of the"
        f" letters A to Z, digits, _ and -, such as {better or f'camera{place}'}."
    )
    return shown


def _track(given: Any) -> bool:
    if not section.boolean(given):
        raise UsageError("cannot be false, since events need tracks; leave it out.")
    return True


def _rotation(given: Any) -> int:
    if (degrees := section.text(given)) not in map(str, CLOCKWISE):
        raise UsageError(f"is {section.shown(given)}; give 90, 180 or 270 degrees clockwise.")
    return int(degrees)


def _size(given: Any) -> str:
    if not re.fullmatch(r"[1-9][0-9]{0,4}[xX][1-9][0-9]{0,4}", size := section.text(given)):
        raise UsageError(f"is {section.shown(given)}; give a width and a height, such as 1280x720.")
    return size
