"""Events, and the totals that follow from them alone."""

import hashlib
from collections.abc import Mapping
from typing import Any

from tercel.postprocess.records import Record, RecordedDetection
from tercel.postprocess.result import Event
from tercel.postprocess.scene.shapes import Scene


def make_event(kind: str, entry: Record, seen: RecordedDetection, **details: Any) -> Event:
    """The id is a digest, so a file always gives the same ones, and a camera never does."""
    event: Any = {"id": "", "type": kind, "source": entry["source"], "label": seen["label"]}
    event.update(track_id=seen["track_id"], score=seen["score"], box=list(seen["box"]))
    event.update(time=entry["time"], **details)
    if "timestamp" in entry:
        event["timestamp"] = entry["timestamp"]
    event["id"] = hashlib.blake2b(repr(event).encode(), digest_size=8).hexdigest()
    made: Event = event
    return made


Tally = dict[str, dict[str, dict[str, Any]]]  # by name, then label, then figure


class Totals:
    """Crossings and visits by line or zone and by label.

    Args:
        saved: What `as_dict` gave earlier. Lines and zones that the scene now lacks are left out.
    """

    def __init__(self, scene: Scene | None, saved: Mapping[str, Tally] | None = None) -> None:
        self._lines: Tally = {line.name: {} for line in scene.lines} if scene else {}
        self._zones: Tally = {zone.name: {} for zone in scene.zones} if scene else {}
        if saved:
            self.merge(saved)

    def add(self, event: Mapping[str, Any]) -> None:
        kind, name, label = event["type"], event.get("name", ""), event["label"]
        if kind == "cross":
            _raise(self._lines, name, label, {"in": 0, "out": 0} | {event["direction"]: 1})
        elif kind == "enter":
            _raise(self._zones, name, label, {"visits": 1, "seconds": 0.0})
        elif kind == "exit":
            _raise(self._zones, name, label, {"visits": 0, "seconds": event["seconds"]})

    def merge(self, other: Mapping[str, Tally]) -> None:
        for section, ours in (("lines", self._lines), ("zones", self._zones)):
            for name, labels in other.get(section, {}).items():
                for label, figures in labels.items():
                    _raise(ours, name, label, figures)

    def as_dict(self) -> dict[str, Tally]:
        """A copy, as `tercel count --json` prints it."""
        return {
            section: {
                name: {label: dict(labels[label]) for label in sorted(labels)}
                for name, labels in tally.items()
            }
            for section, tally in (("lines", self._lines), ("zones", self._zones))
        }


def _raise(tally: Tally, name: str, label: str, amounts: Mapping[str, float]) -> None:
    if name in tally:
        figures = tally[name].setdefault(label, {})
        for key, amount in amounts.items():
            # Seconds are whole milliseconds, so their sum does not depend on the order.
            figures[key] = round(figures.get(key, 0) + amount, 3)
