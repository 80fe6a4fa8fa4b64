"""`tercel eval`"""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from tercel.app.cli.output.progress import frame_progress
from tercel.app.cli.parsing.parameters import Json, ModelArgument
from tercel.app.options.detector import DetectorOptions, Score
from tercel.common.options import Option


class _Options(DetectorOptions):
    """AP counts weak detections too."""

    score: Score = 0.01


def command(
    model: ModelArgument,
    coco: Annotated[Path, Option("Annotations, as COCO JSON.", "FILE")],
    images: Annotated[Path, Option("The folder of their photos.", "DIR")],
    options: _Options,
    as_json: Json = False,
) -> None:
    """Measure a detector's COCO average precision (AP) on annotated photos."""
    from tercel.app.detection.finder import Finder
    from tercel.app.tools.evaluation.accuracy import evaluate, require_pycocotools
    from tercel.app.tools.evaluation.annotations import read_annotations
    from tercel.common.cores import available_cores

    require_pycocotools()
    annotations = read_annotations(coco, images)
    finder = Finder.load(replace(options, model=model, threads=1), options)
    workers = options.threads or available_cores()
    with frame_progress(coco.name, len(annotations.images)) as advance:
        accuracy = evaluate(finder, annotations, workers, advance)
    if as_json:
        print(json.dumps(asdict(accuracy)))
    else:
        print(
            f"AP {accuracy.ap:.3f}, AP50 {accuracy.ap50:.3f}"
            f" (images: {accuracy.images}, categories: {accuracy.categories})"
        )
