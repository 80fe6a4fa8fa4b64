"""`tercel eval`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from tercel.app.cli.output.progress import frame_progress
from tercel.app.cli.parsing.declaring import Option
from tercel.app.cli.parsing.options import EvaluationOptions, ExecutorOptions, Json, ModelArgument


def command(
    model: ModelArgument,
    coco: Annotated[Path, Option("--coco", "FILE", "Annotations, as COCO JSON.")],
    images: Annotated[Path, Option("--images", "DIR", "The folder of their photos.")],
    detector: EvaluationOptions,
    executor: ExecutorOptions,
    as_json: Json = False,
) -> None:
    """Measure a detector's COCO average precision (AP) on annotated photos."""
    from tercel.app.detection.detector import Detector
    from tercel.app.tools.evaluation import accuracy as evaluation
    from tercel.app.tools.evaluation.annotations import read_annotations
    from tercel.common.cores import available_cores

    evaluation.require_pycocotools()
    annotations = read_annotations(coco, images)
    options = detector.keywords() | executor.keywords()
    workers = options.pop("threads", None) or available_cores()
    finder = Detector(model, threads=1, **options)
    with frame_progress(coco.name, len(annotations.images)) as advance:
        accuracy = evaluation.evaluate(finder, annotations, finder._classes, workers, advance)
    if as_json:
        print(json.dumps(asdict(accuracy)))
    else:
        print(
            f"AP {accuracy.ap:.3f}, AP50 {accuracy.ap50:.3f}"
            f" (images: {accuracy.images}, categories: {accuracy.categories})"
        )
