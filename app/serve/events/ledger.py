"""Totals that survive a restart and a power cut, at the price of about one write a day.

`totals.json` holds the totals up to a marked event in one day's log. At a start, the events after
the mark are added again. The mark moves before any other day's log is written to, and before lines
are deleted. Users keep these files, so format 1 must open in every later release.
"""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from tercel.app.serve.events import day_files
from tercel.app.serve.events.day_files import StoredEvent
from tercel.common.errors import TercelError
from tercel.postprocess.scene.events import Tally, Totals
from tercel.postprocess.scene.shapes import Scene

log = logging.getLogger(__name__)

FORMAT = 1
# A card that loses power can tear even a file that was renamed into place.
_COPIES = ("totals.json", "totals.spare.json")


class _Sections(TypedDict):
    lines: dict[str, dict[str, dict[str, int]]]
    zones: dict[str, dict[str, dict[str, int | float]]]


class _Saved(msgspec.Struct):
    format: int
    cameras: dict[str, _Sections]
    day: str | None
    last_id: str | None
    first_unsent_id: str | None = None


class Ledger:
    """The totals of every camera.

    Attributes:
        day: The day of the only log that may have events after the mark.
        first_unsent_id: The oldest event that MQTT had not sent when the service last stopped.
    """

    def __init__(self, folder: Path, scenes: Mapping[str, Scene | None]) -> None:
        self._folder = folder
        saved = self._read()
        self._earlier: dict[str, Any] = dict(saved.cameras) if saved else {}
        self._totals = {
            name: Totals(scene, self._earlier.get(name)) for name, scene in scenes.items()
        }
        self.day = saved.day if saved else None
        self.first_unsent_id = saved.first_unsent_id if saved else None
        mark = saved.last_id if saved else None
        for day in day_files.days_in(folder):
            if saved is None or day == saved.day:
                events = day_files.newest_first(folder / f"{day}.jsonl")
                for event in takewhile(lambda event: event["id"] != mark, events):
                    with suppress(KeyError, TypeError):  # a line that someone has edited
                        self.add(event)

    @property
    def is_on_disk(self) -> bool:
        return (self._folder / _COPIES[0]).exists()

    def add(self, event: StoredEvent) -> None:
        if event["source"] in self._totals:
            self._totals[event["source"]].add(event)

    def totals(self, camera: str) -> dict[str, Tally]:
        return self._totals[camera].as_dict()

    def save(self, day: str | None) -> None:
        """Mark the end of this day's log. Every logged event must have been added by now."""
        last = next(day_files.newest_first(self._folder / f"{day}.jsonl"), None)
        # A camera, line or zone that is out of the config for now keeps its totals.
        cameras = dict(self._earlier)
        for name in self._totals:
            earlier = cameras.get(name, {})
            cameras[name] = {k: earlier.get(k, {}) | now for k, now in self.totals(name).items()}
        saved = _Saved(FORMAT, cameras, day, last["id"] if last else None, self.first_unsent_id)
        for name in _COPIES:
            day_files.replace_file(self._folder / name, [msgspec.json.encode(saved) + b"\n"])
        self.day = day

    def _read(self) -> _Saved | None:
        for path in (self._folder / name for name in _COPIES):
            try:
                with day_files.open_plain(path, "rb") as file:
                    content = json.loads(file.read())
            except FileNotFoundError:
                continue
            except ValueError:
                log.warning("%s is damaged; using its spare or the days' logs.", path)
                continue
            try:
                if (saved := msgspec.convert(content, _Saved)).format == FORMAT:
                    return saved
            except msgspec.ValidationError:
                pass
            version = content.get("format") if isinstance(content, dict) else None
            if isinstance(version, int) and version > FORMAT:
                raise TercelError(
                    f"{path} has format {version}, and this Tercel reads {FORMAT}; upgrade Tercel."
                )
            raise TercelError(f"{path} is not Tercel's; move it, or choose another events.dir.")
        return None
