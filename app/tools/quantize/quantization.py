"""The steps of `tercel quantize`: read the footage, measure, choose, check and write."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from tercel.app.detection.finder import Finder
from tercel.app.detection.loaded_model import LoadedModel
from tercel.app.options.detector import FilterOptions, ModelOptions
from tercel.app.tools.benchmark.timing import race
from tercel.app.tools.inspection import count_convolutions
from tercel.app.tools.quantize.agreement import NOTABLE, WEAKEST, Agreement
from tercel.app.tools.quantize.float_layers import POOR, Layers, choose_float_layers
from tercel.app.tools.quantize.footage import read_footage, shortcoming
from tercel.app.tools.quantize.measuring import DRAWN, VARIED, Meter
from tercel.app.tools.quantize.output import Output
from tercel.common.errors import ModelError
from tercel.common.types import Array, Size
from tercel.inference.graph import Calibration, Graph
from tercel.inference.ops.product import CONVOLUTIONS
from tercel.inference.passes.quantize.origins import can_quantize
from tercel.postprocess.detections import Detections
from tercel.preprocess.frame import Frame

logger = logging.getLogger(__name__)

# Given a step's name and its number of frames, if known; yields what to call after each frame.
Progress = Callable[[str, int | None], AbstractContextManager[Callable[[], None]]]

_TRIAL_PIXELS = 12 * 640 * 640  # so a small network is tried on more frames
_FEWEST_TRIAL_FRAMES, _MOST_TRIAL_FRAMES = 6, 32
_ENOUGH_DETECTIONS = 10
_LEAST_KEPT = 0.8
_TIMED_RUNS = 12


def quantize(
    options: ModelOptions, sources: Sequence[str], recipe: Path, score: float, progress: Progress
) -> dict[str, Any]:
    """Writes the recipe and its ranges, and returns the report of the check."""
    output = Output(recipe, str(options.model))
    model = LoadedModel(options, in_float=True)
    model.log_choices()
    variants = model.variants
    _require_float(model.recognition.evidence.name, variants.build(variants.size))
    with _step(progress, "Reading the footage", None) as advance:
        footage = read_footage(sources, max(variants.size), advance)
    if warning := shortcoming(footage):
        logger.warning("%s", warning)

    # One size for all pictures, so that each trial is one plan.
    shapes = [picture.shape for picture in footage.to_measure + footage.to_check]
    shape = max(shape[1] for shape in shapes), max(shape[0] for shape in shapes)
    size, framed = variants.size_for(*shape), partial(_framed, model, shape)
    meter = Meter(model, size)
    with _step(progress, "Measuring ranges", len(footage.to_measure) + VARIED + DRAWN) as advance:
        ranges = meter.ranges(footage.to_measure, advance)
    with _step(progress, "Looking for layers that need float", None) as advance:
        left = _float_layers(model, ranges, meter.parts, framed(footage.to_measure), advance)

    calibration = Calibration(ranges, left)
    quantized = model.calibrated(calibration)
    frames = framed(footage.to_check or [cv2.flip(footage.to_measure[0], 1)])
    with _step(progress, "Checking on other frames", 2 * len(frames)) as advance:
        runs = (_detect(each, frames, advance, score) for each in (model, quantized))
        agreement = Agreement.of(*runs)
    detections, kept, added = agreement.counts(score)
    in_int8, convolutions = count_convolutions(quantized.engine(size).plans.default)
    report = {
        "recipe": str(recipe),
        "ranges": str(output.ranges),
        "convolutions": convolutions,
        "int8_convolutions": in_int8,
        "float_layers": sorted(left),
        "calibration_frames": len(footage.to_measure),
        "check_frames": len(frames),
        "score": score,
        "detections": detections,
        "kept": kept,
        "added": added,
        "score_error": agreement.score_error,
        **_speeds(model, quantized, frames[0], size, score),
    }
    output.write(model, calibration)
    for doubt in _doubts(report):
        logger.warning("%s", doubt)
    return report


def _require_float(name: str, graph: Graph) -> None:
    kinds = [node.inputs[1].dtype.kind for node in graph.nodes if node.op in CONVOLUTIONS]
    if 2 * kinds.count("f") < len(kinds):
        raise ModelError(f"{name} is quantised already; use it as it is, or give its float export.")
    if not any(map(can_quantize, graph.nodes)):
        raise ModelError(f"{name} has no convolutions to quantise; use it as it is.")


def _step(
    progress: Progress, name: str, frames: int | None
) -> AbstractContextManager[Callable[[], None]]:
    logger.info("%s.", name)
    return progress(name, frames)


def _framed(model: LoadedModel, shape: Size, pictures: Sequence[Array]) -> list[Frame]:
    """The pictures padded to one shape, where the network would follow theirs."""
    if not model.variants.follows_frame:
        return list(map(Frame, pictures))
    pad = (model.recognition.recipe.input.pad,) * 3
    margins = ((0, shape[1] - p.shape[0], 0, shape[0] - p.shape[1]) for p in pictures)
    return [
        Frame(cv2.copyMakeBorder(picture, *margin, cv2.BORDER_CONSTANT, value=pad))
        for picture, margin in zip(pictures, margins, strict=True)
    ]


def _detect(
    model: LoadedModel, frames: Sequence[Frame], advance: Callable[[], None], score: float = 1.0
) -> list[Detections]:
    finder, found = Finder(model, FilterOptions(score=min(score, WEAKEST))), []
    for frame in frames:
        found.append(finder(frame))
        advance()
    return found


def _float_layers(
    model: LoadedModel,
    ranges: dict[str, Array],
    parts: list[Layers],
    frames: list[Frame],
    advance: Callable[[], None],
) -> Layers:
    """Tried on the frames in which the float model finds most."""
    found = zip(_detect(model, frames, advance), frames, strict=True)
    count = _TRIAL_PIXELS // math.prod(model.variants.size_for(frames[0].width, frames[0].height))
    count = min(max(count, _FEWEST_TRIAL_FRAMES), _MOST_TRIAL_FRAMES)
    busiest = sorted(found, key=lambda pair: -pair[0].scores.sum())[:count]
    expected, chosen = zip(*busiest, strict=True)
    if sum((each.scores >= NOTABLE).sum() for each in expected) < _ENOUGH_DETECTIONS:
        return frozenset()

    def error_with(left: Layers) -> float:
        trial = model.calibrated(Calibration(ranges, left))
        error = Agreement.of(expected, _detect(trial, chosen, advance)).score_error
        logger.debug("Scores are off by %.4f with these ops in float: %s.", error, sorted(left))
        return error

    return choose_float_layers(parts, error_with)


def _speeds(
    model: LoadedModel, quantized: LoadedModel, frame: Frame, size: Size, score: float
) -> dict[str, Any]:
    runs = {
        name: partial(Finder(each, FilterOptions(score=score)), frame)
        for name, each in (("float_ms", model), ("int8_ms", quantized))
    }
    plans = quantized.engine(size).plans
    times = race(runs, _TIMED_RUNS, plans.threads)
    return {
        "input": list(size),
        "isa": plans.default.isa.name,
        "threads": plans.threads,
        **{name: each["median_ms"] for name, each in times.items()},
    }


def _doubts(report: dict[str, Any]) -> list[str]:
    detections, doubts = report["detections"], []
    if detections < _ENOUGH_DETECTIONS:
        doubts.append(
            f"The float model finds too few objects in the frames of the check ({detections}) for"
            " it to show much; add footage with more of them."
        )
    elif report["kept"] < _LEAST_KEPT * detections or report["score_error"] > POOR:
        doubts.append(
            "The int8 model differs notably from the float one; add footage, and compare the two"
            " with `tercel eval` before relying on it."
        )
    if report["int8_ms"] >= report["float_ms"] or not report["int8_convolutions"]:
        doubts.append("The int8 model is no faster on this CPU; time both where they are to run.")
    return doubts
