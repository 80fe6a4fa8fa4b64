"""A scene's totals as tables."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tercel.app.cli.output.table import format_table

if TYPE_CHECKING:
    from tercel.postprocess.scene.events import Tally

_FIGURES = {"lines": {"in": ",", "out": ","}, "zones": {"visits": ",", "seconds": ",.1f"}}


def format_totals(totals: "Mapping[str, Tally]") -> str:
    tables = []
    for section, formats in _FIGURES.items():
        rows = [
            (name, label, *(format(figures[key], spec) for key, spec in formats.items()))
            for name, labels in totals[section].items()
            for label, figures in (labels or {"-": dict.fromkeys(formats, 0)}).items()
        ]
        if rows:
            tables.append(format_table([(section[:-1], "label", *formats), *rows], "<<>>"))
    return "\n\n".join(tables)
