"""Drawing precision against recall, and both against the score."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tercel.app.tools.evaluation.accuracy import Accuracy
from tercel.app.tools.evaluation.metrics import THRESHOLDS, Curve
from tercel.common.errors import TercelError, UsageError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

logger = logging.getLogger(__name__)

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_MOST_CLASSES = 9  # to draw beside one model's curve: matplotlib has ten colours
_LONGEST_NAME = 70
# Names are drawn as they are: a $ starts no formula, and an SVG keeps its text as text.
_STYLE = {"text.parse_math": False, "svg.fonttype": "none", "axes.grid": True, "grid.alpha": 0.3}


def check_plot(path: Path) -> None:
    """Refuse now what would otherwise fail after the whole run."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"--plot is {path}; give a name that ends in .png, .jpg, .svg or .pdf.")
    if not path.parent.is_dir():
        raise TercelError(f"The folder of {path} does not exist; make it first.")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise TercelError("--plot needs an extra package; run `pip install matplotlib`.") from None


def save_plot(names: Sequence[str], results: Sequence[Accuracy], path: Path) -> None:
    from matplotlib import style

    with style.context(["default", _STYLE]), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph", UserWarning)
        draw(names, results).savefig(path, dpi=130)
    if path.suffix.lower() != ".svg" and any("Glyph" in str(each.message) for each in caught):
        logger.warning("The plot's font lacks some letters of the names; an .svg shows them.")


def draw(names: Sequence[str], results: Sequence[Accuracy]) -> "Figure":
    from matplotlib.figure import Figure

    classes = results[0].classes if len(results) == 1 else []
    classes = classes if 1 < len(classes) <= _MOST_CLASSES else []
    figure = Figure((10, 4.9 + 0.22 * (len(results) + len(classes))), layout="constrained")
    left, right = figure.subplots(1, 2)
    limits = {"xlim": (0, 1.01), "ylim": (0, 1.01)}
    left.set(xlabel="recall", ylabel="precision", title="At IoU 0.5", **limits)
    right.set(xlabel="--score", title="By the lowest score kept", **limits)

    lines: list[Line2D] = []
    texts = []
    for name, result in zip(names, results, strict=True):
        lines.append(_draw_model(left, right, result.curve, f"C{len(lines)}"))
        texts.append(f"{_short(name)}: AP {result.ap:.3f}, {result.ms:.1f} ms")
    for label, each in classes:
        lines += left.plot(each.curve.recall, each.curve.precision, f"C{len(lines)}", linewidth=0.8)
        texts.append(f"{_short(label)}: AP {each.ap:.3f}")

    keys = {"precision": "k-", "recall": "k--", "best F1": "ko"}
    samples = [right.plot([], [], form)[0] for form in keys.values()]
    right.legend(samples, list(keys))
    # The texts are set afterwards, since some versions leave out one that starts with "_".
    legend = figure.legend(lines, ["."] * len(lines), loc="outside lower left", frameon=False)
    for entry, text in zip(legend.get_texts(), texts, strict=True):
        entry.set_text(text)
    return figure


def _draw_model(left: "Axes", right: "Axes", curve: Curve, colour: str) -> "Line2D":
    # Below the lowest score that was found, the run says nothing.
    start = int((curve.kept == curve.kept[0]).sum()) - 1
    scores, precision, recall = THRESHOLDS[start:], curve.precision[start:], curve.recall[start:]
    (line,) = left.plot(recall, precision, colour, linewidth=2, zorder=3)
    right.plot(scores, precision, colour)
    right.plot(scores, recall, colour, linestyle="--")
    if (best := curve.best) is not None:
        point = curve.recall[best], curve.precision[best]
        left.plot(*point, "o", color=colour, zorder=4, clip_on=False)
        right.plot([THRESHOLDS[best]] * 2, point, "o", color=colour, clip_on=False)
    return line


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else "..." + name[3 - _LONGEST_NAME :]
