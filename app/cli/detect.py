"""`tercel detect`"""

import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

import typer

from tercel.app.cli.options import (
    DetectorOptions,
    ExecutorOptions,
    Model,
    OptionGroup,
    declare_option,
)
from tercel.app.cli.progress import frame_progress
from tercel.app.cli.table import counted, format_table
from tercel.app.interrupts import stopping_on_signals
from tercel.app.stages import StageTimes

if TYPE_CHECKING:
    from tercel.app.summary import Summary

log = logging.getLogger(__name__)

_SOURCE = "A video, a photo, a folder of frames, or - for standard input."
_OUTPUT = "Write .mp4, .mkv, .jpg, .png, .jsonl or .csv, or - for records. May be repeated."


@dataclass(frozen=True)
class PipelineOptions(OptionGroup):
    max_frames: Annotated[
        int | None, declare_option("Pipeline", "--max-frames", "N", "Stop after N frames.", min=1)
    ] = None
    fps: Annotated[
        float | None,
        declare_option("Pipeline", "--fps", "F", "Analyse at most F frames per second of video."),
    ] = None
    font: Annotated[
        Path | None,
        declare_option("Pipeline", "--font", "FILE", "For labels not in Latin or Cyrillic."),
    ] = None
    profile: Annotated[
        bool, declare_option("Pipeline", "--profile", None, "Show the time of each stage.")
    ] = False


def command(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCE, show_default=False)],
    *,
    output: Annotated[
        list[str] | None, typer.Option("-o", "--output", metavar="OUT", help=_OUTPUT)
    ] = None,
    model: Model = None,
    detector: DetectorOptions,
    pipeline: PipelineOptions,
    executor: ExecutorOptions,
) -> None:
    """Detect objects in a video or photo. With no -o, print a summary."""
    with stopping_on_signals():
        run(source, output or [], model, detector, pipeline, executor)


def run(
    source: str,
    outputs: Sequence[str],
    model: str | None,
    detector: DetectorOptions,
    options: PipelineOptions,
    executor: ExecutorOptions,
) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the cores go to frames and to our own kernels
    from tercel.app.pipeline import Pipeline, detector_maker
    from tercel.preprocess.capture import Selection

    keywords = detector.keywords() | executor.keywords()
    threads = keywords.pop("threads", None)
    times = StageTimes() if options.profile else None
    pipeline = Pipeline(
        source,
        detector_maker(model, keywords),
        outputs,
        Selection(options.fps, options.max_frames),
        options.font,
        threads,
        also_read=[model, detector.labels],
        times=times,
    )
    # Records on the same terminal would tear the bar.
    expected = 1 if "-" in outputs and sys.stdout.isatty() else pipeline.expected_frames
    start = perf_counter()
    try:
        with pipeline, frame_progress(pipeline.source.name, expected) as advance:
            for _ in pipeline.results():
                advance()
    except KeyboardInterrupt:
        log.warning("Interrupted.")
        _report(pipeline.summary, outputs, times, perf_counter() - start)
        raise
    _report(pipeline.summary, outputs, times, perf_counter() - start)


def _report(
    summary: "Summary", outputs: Sequence[str], times: StageTimes | None, seconds: float
) -> None:
    if not summary.frames:
        return
    speed = f", {summary.frames / seconds:.1f} frames a second" if summary.frames > 1 else ""
    found = f"{counted(summary.detections, 'detection')} in {counted(summary.frames, 'frame')}"
    headline = f"{found} ({seconds:.2f} s{speed})."
    if outputs:
        files = [output for output in outputs if output != "-"]
        log.info("%s%s", headline, f" Wrote {', '.join(files)}." if files else "")
    else:
        print(headline)
        if summary.labels:
            print(_sightings(summary))
    if times is not None:
        print(format_profile(times.seconds, summary.frames), file=sys.stderr)


def _sightings(summary: "Summary") -> str:
    rows = [("label", "frames", "most at once", "best score", "first seen")]
    for label, seen in summary.commonest_first():
        minutes, seconds = divmod(round(seen.first_time, 1), 60)
        first = f"{minutes:.0f}:{seconds:04.1f}"
        rows.append(
            (label, f"{seen.frames:,}", str(seen.most_at_once), f"{seen.best_score:.2f}", first)
        )
    return format_table(rows, "<>>>>")


def format_profile(seconds: dict[str, float], frames: int) -> str:
    total = sum(seconds.values())
    stages = [*seconds.items(), ("total", total)]
    rows = [(name, f"{s / frames * 1000:.2f}", f"{s / total:.0%}") for name, s in stages]
    return format_table([("stage", "ms a frame", "share"), *rows], "<>>")
