"""From YAML text to lists, mappings and text, within limits.

An alias repeats all that its anchor holds, so a few nested ones can stand for billions of values.
The limits count each alias as if it were written out, and so bound any later walk of the result.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from tercel.common.values import MistakeError

MOST_VALUES = 250_000  # keys included; enough for the largest scene, or 100,000 numbered labels
MOST_CHARACTERS = 4 << 20
MOST_LEVELS = 128  # enough for each of 100 cameras to merge the one before

# PyYAML's own parser forgives more of what people type, such as `{gate:[...]}` with no space.
# It would take seconds over a longer text than this, which goes to libyaml's.
_SHORT_TEXT = 32 << 10
_FAST_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class _Anchored(NamedTuple):
    value: Any
    values: int
    characters: int
    levels: int


def load(text: str) -> Any:
    """The one document of the text, or None. Raises `yaml.YAMLError` or `MistakeError`."""
    loader = (yaml.BaseLoader if len(text) <= _SHORT_TEXT else _FAST_LOADER)(text)
    events = iter(loader.get_event, None)
    documents: list[Any] = []
    for event in events:
        if isinstance(event, yaml.DocumentStartEvent):
            if documents:
                raise _invalid("a second document", event)
            documents.append(_Builder(events).build(next(events), 0))
    return documents[0] if documents else None


class _Builder:
    """Counts as it goes, so that a refusal need not wait for the end of the text."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, _Anchored | None] = {}  # None until its value has ended
        self._values = self._characters = self._deepest = 0

    def build(self, event: Any, level: int) -> Any:
        """The value that starts with `event`, inside `level` lists and mappings."""
        if isinstance(event, yaml.AliasEvent):
            return self._repeat(event, level)
        if event.anchor is None:
            return self._read(event, level)
        if event.anchor in self._anchors:
            raise _invalid("an anchor whose name is taken", event)
        self._anchors[event.anchor] = None
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = level
        value = self._read(event, level)
        self._anchors[event.anchor] = _Anchored(
            value, self._values - values, self._characters - characters, self._deepest - level
        )
        self._deepest = max(self._deepest, deepest)
        return value

    def _read(self, event: Any, level: int) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, 1, len(event.value), level)
            return event.value
        level += 1
        self._count(event, 1, 0, level)
        if isinstance(event, yaml.SequenceStartEvent):
            items = []
            while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
                items.append(self.build(event, level))
            return items
        mapping = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self.build(event, level)
            if not isinstance(key, str):
                raise _invalid("found a list or a mapping as a key", event)
            if key in mapping:
                raise _invalid(f"{key} again", event)
            mapping[key] = self.build(next(self._events), level)
        return mapping

    def _repeat(self, alias: Any, level: int) -> Any:
        if alias.anchor not in self._anchors:
            raise _invalid(f"found undefined alias {alias.anchor!r}", alias)
        anchored = self._anchors[alias.anchor]
        if anchored is None:
            raise _invalid("an alias inside its own anchor", alias)
        self._count(alias, anchored.values, anchored.characters, level + anchored.levels)
        return anchored.value

    def _count(self, event: Any, values: int, characters: int, level: int) -> None:
        self._values += values
        self._characters += characters
        if level > self._deepest:
            self._deepest = level
        if self._values > MOST_VALUES:
            excess = f"{MOST_VALUES:,} values"
        elif self._characters > MOST_CHARACTERS:
            excess = f"{MOST_CHARACTERS >> 20} MB of text"
        elif level > MOST_LEVELS:
            excess = f"{MOST_LEVELS} levels of nesting"
        else:
            return
        aliases = ", counting all that its aliases repeat" if self._anchors else ""
        raise MistakeError(
            f"passes the limit of {excess} at line {event.start_mark.line + 1}{aliases};"
            " make it smaller."
        )


def _invalid(cause: str, event: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(None, None, cause, event.start_mark)
