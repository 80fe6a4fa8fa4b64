"""`tercel eval`"""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from tercel.app.cli.output.names import model_name
from tercel.app.cli.output.progress import frame_progress
from tercel.app.cli.output.table import format_table
from tercel.app.cli.parsing.declaring import Argument, Without
from tercel.app.cli.parsing.parameters import Json
from tercel.app.options.detector import MODEL_HELP, DetectorOptions, Score
from tercel.common.cores import available_cores
from tercel.common.errors import UsageError
from tercel.common.options import Option
from tercel.common.text import counted

Report = dict[str, Any]

_HEADINGS = {
    "ap": "AP",
    "ap50": "AP50",
    "best_score": "best score",
    "precision": "precision",
    "recall": "recall",
}

logger = logging.getLogger(__name__)


class _Options(DetectorOptions):
    """AP counts weak detections too."""

    score: Score = 0.01


def command(
    models: Annotated[list[str], Argument("MODEL", f"{MODEL_HELP} Give several to compare them.")],
    options: Annotated[_Options, Without(("model",))],
    yolo: Annotated[Path | None, Option("A YOLO-format data set's data.yaml.", "FILE")] = None,
    coco: Annotated[Path | None, Option("Annotations, as COCO JSON.", "FILE")] = None,
    images: Annotated[Path | None, Option("The folder of the photos of --coco.", "DIR")] = None,
    plot: Annotated[Path | None, Option("Draw the precision and recall curves.", "FILE")] = None,
    as_json: Json = False,
) -> None:
    """Measure the accuracy and speed of detectors on annotated photos.

    Prints COCO average precision (AP), the --score with the best F1, precision and recall at that
    score, and the median time of a call.
    """
    if yolo and (coco or images):
        raise UsageError("--yolo names both photos and labels; leave out --coco and --images.")
    if not yolo and not (coco and images):
        raise UsageError(
            "`tercel eval` needs photos; give --yolo FILE, or --coco FILE and --images DIR."
        )
    from tercel.app.detection.finder import Finder
    from tercel.app.tools.evaluation.accuracy import compare
    from tercel.app.tools.evaluation.annotations import read_annotations
    from tercel.app.tools.evaluation.metrics import require_pycocotools
    from tercel.app.tools.evaluation.plot import check_plot, save_plot
    from tercel.app.tools.evaluation.yolo import read_yolo

    require_pycocotools()
    if plot:
        check_plot(plot)
    if coco and images:
        annotations = read_annotations(coco, images)
    elif yolo:
        annotations = read_yolo(yolo)
    finders = [Finder.load(replace(options, model=model), options) for model in models]
    with frame_progress(annotations.path.name, len(annotations.images)) as advance:
        results = compare(finders, annotations, advance)

    names = list(map(model_name, models))
    reports = [{"model": name, **each.report()} for name, each in zip(names, results, strict=True)]
    if as_json:
        print(json.dumps({"models": reports} if len(reports) > 1 else reports[0]))
    else:
        threads = counted(available_cores(options.threads), "thread")
        notes = (
            f"On {counted(len(annotations.images), 'photo')}. Precision and recall are at the best"
            f" score, by F1; ms is on {threads}, at --score {options.score:g}."
        )
        print(_class_table(reports), _model_table(reports), notes, sep="\n\n")
    if plot:
        save_plot(names, results, plot)
        logger.info("Wrote %s.", plot)


def _model_table(reports: Sequence[Report]) -> str:
    rows = [
        (r["model"], str(r["categories"]), *(_share(r[key]) for key in _HEADINGS), f"{r['ms']:.2f}")
        for r in reports
    ]
    return _table(("model", "classes", *_HEADINGS.values(), "ms"), rows)


def _class_table(reports: Sequence[Report]) -> str:
    """All the figures of one model, or the AP of each of several."""
    columns = [(f"AP {report['model']}", report, "ap") for report in reports]
    if len(reports) == 1:
        columns = [(_HEADINGS[key], reports[0], key) for key in _HEADINGS if key != "best_score"]
    rows: dict[tuple[str, int], list[str]] = {}
    for place, (_, report, key) in enumerate(columns):
        for each in report["classes"]:
            cells = rows.setdefault((each["label"], each["objects"]), ["-"] * len(columns))
            cells[place] = _share(each[key])
    return _table(
        ("class", "objects", *(heading for heading, _, _ in columns)),
        [(label, f"{objects:,}", *cells) for (label, objects), cells in rows.items()],
    )


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return format_table([heading, *rows], "<".ljust(len(heading), ">"))


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
