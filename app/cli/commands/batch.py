"""`tercel batch`"""

import logging
import os
import sys
from pathlib import Path
from time import perf_counter
from typing import Annotated

from tercel.app.cli.commands.detect import format_profile
from tercel.app.cli.output.totals import format_totals
from tercel.app.cli.parsing.declaring import Argument, Option, split_list
from tercel.app.cli.parsing.options import (
    DetectorOptions,
    ExecutorOptions,
    Model,
    PipelineFlags,
    SourceFlags,
)
from tercel.common.errors import UsageError
from tercel.common.text import counted
from tercel.preprocess.sources.address import is_address

log = logging.getLogger(__name__)

_INPUTS = "Videos, photos and folders, which are searched to any depth."
_OUT = "The folder for the results, summary.csv and report.html."
_WRITE = "What to write for each file: any of jsonl, csv and mp4. Default: jsonl."
_WORKERS = "How many files to work on at once. Default: one for each core."
_TIMEOUT = "Fail a file that gives no frame for this many seconds. Default: no limit."
_RAY = "Run on the Ray cluster at HOST:PORT, or start one here with local."


def command(
    inputs: Annotated[list[str], Argument("INPUT...", _INPUTS)],
    *,
    out: Annotated[Path, Option("--out", "DIR", _OUT)],
    write: Annotated[str, Option("--write", "A,B", _WRITE)] = "jsonl",
    workers: Annotated[int | None, Option("--workers", "N", _WORKERS)] = None,
    ray: Annotated[str | None, Option("--ray", "ADDRESS", _RAY)] = None,
    timeout: Annotated[float | None, Option("--timeout", "S", _TIMEOUT)] = None,
    model: Model = None,
    detector: DetectorOptions,
    pipeline: PipelineFlags,
    reading: SourceFlags,
    executor: ExecutorOptions,
) -> None:
    """Detect objects in many videos and photos. Run it again to do only what is missing."""
    start = perf_counter()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the cores go to the workers
    from tercel.app.batch.layout import REPORT
    from tercel.app.batch.run import Resources, run_batch
    from tercel.app.cli.output.batch_progress import Display
    from tercel.common.text import printable

    if address := next(filter(is_address, inputs), None):
        raise UsageError(f"{address} is not a file or a folder; give it to `tercel detect`.")
    paths = [Path(name) for name in inputs]
    formats = list(dict.fromkeys(f.lower().lstrip(".") for f in split_list("--write", write)))
    keywords = detector.keywords() | executor.keywords()
    resources = Resources(workers, keywords.pop("threads", None), ray, timeout)
    options = pipeline.keywords() | reading.keywords()
    job = run_batch(paths, out, formats, model, keywords, options, resources, Display)

    done, failed = job.with_status("done"), job.with_status("failed")
    detections = sum(entry.findings.detections for entry in done if entry.findings)
    log.info(
        "%s in %s (%.1f s). Open %s.",
        counted(detections, "detection"),
        counted(len(done), "file"),
        perf_counter() - start,
        printable(out / REPORT),
    )
    if job.scene is not None and job.scene.counts:
        print(format_totals(job.totals()))
    if job.stage_seconds:
        print(format_profile(job.stage_seconds, job.frames_analysed), file=sys.stderr)
    if failed:
        lines = (
            entry.error
            if entry.item.source in entry.error
            else f"{entry.item.source}: {entry.error}"
            for entry in failed
        )
        log.error("%s failed:\n  %s", counted(len(failed), "file"), "\n  ".join(lines))
        raise SystemExit(1)
