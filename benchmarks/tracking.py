"""Accuracy of tracking, counting and the motion gate on the corpus. Needs the test extra.

python -m benchmarks.tracking CORPUS [--sensitivity | --crowds]
"""

import argparse
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

import tercel
from tercel.app.cli.output.table import format_table
from tercel.app.options.pipeline import PipelineOptions
from tercel.app.pipeline.track_stage import TrackStage
from tercel.postprocess.tracking import kalman, lifetime, pairing, track
from tercel.preprocess.motion import MotionGate
from tests.support import mot
from tests.support.tracks import crowd

# Those that can matter on the MOT15 detections, which have one class and no weak scores.
DEFAULTS = {
    kalman: "CENTRE_NOISE SIDE_NOISE FIRST_SPEED SPEED_DRIFT SWERVE SIDE_DRIFT MERGED_NOISE TAIL",
    pairing: "STRONG_LIMIT UNCONFIRMED JUMP",
    lifetime: "CONFIRM_SECONDS LOST_SECONDS",
    track: "MOST_SMOOTHING",
}


def overall(corpus: Path, **keywords) -> list[str]:
    figures = mot.score_tracker(corpus, **keywords).loc["OVERALL"]
    return [f"{figures.mota:.3f}", f"{figures.idf1:.3f}", f"{figures.num_switches:.0f}"]


def tracking(corpus: Path) -> str:
    rows = [["frames", "MOTA", "IDF1", "id switches"], ["all", *overall(corpus)]]
    rows.append(["all, PETS at 10 fps", *overall(corpus, rates=mot.RATES | {"pets09_s2l1": 10})])
    rows += [[f"at most {fps} a second", *overall(corpus, fps=fps)] for fps in (10, 5, 2)]
    return format_table(rows, "<>>>")


def sensitivity(corpus: Path) -> str:
    rows = [["default", "value", "/1.5: MOTA", "IDF1", "x1.5: MOTA", "IDF1"]]
    for module, names in DEFAULTS.items():
        for name in names.split():
            value = getattr(module, name)
            rows.append([name, str(value)])
            for factor in (1 / 1.5, 1.5):
                with patch.object(module, name, value * factor):
                    rows[-1] += overall(corpus)[:2]
    return format_table(rows, "<>>>>>")


def counting(corpus: Path) -> str:
    """The random lines are from another seed than those that the tests use."""
    detector = tercel.Detector(corpus / "models/yolov8n_int8_640.tflite", score=0.1)
    kinds = {"gate": [[[0.5, 0], [0.5, 1]]]} | mot.trial_lines(seed=1)
    paths = mot.true_paths(corpus)
    stages = {
        (step, kind): TrackStage(
            "", PipelineOptions.given({"scene": {"lines": dict(enumerate(lines))}})
        )
        for step in (1, 2, 5)
        for kind, lines in kinds.items()
    }
    tracker, seconds = tercel.Tracker(), []
    for frame in tercel.frames(corpus / "video/pets09_s2l1_576p.avi"):
        found = detector(frame)
        start = time.perf_counter()
        tracker.update(found, frame.time)
        seconds.append(time.perf_counter() - start)
        for (step, _), stage in stages.items():
            if frame.index % step == 0:
                stage.follow(frame, found)

    rows = [
        ["fps", "kind", "lines", "true mean", "mean error", "off by 0", "1", "2", "more", "worst"]
    ]
    for (step, kind), stage in stages.items():
        lines, counted = kinds[kind], stage.totals()["lines"].values()
        errors = np.abs(
            [mot.count_errors(paths, *pair) for pair in zip(lines, counted, strict=True)]
        )
        truth = np.mean([list(mot.true_crossings(paths, line).values()) for line in lines])
        spread = np.bincount(np.minimum(errors.max(axis=1), 3), minlength=4)
        figures = [10 // step, kind, len(lines), f"{truth:.1f}", f"{errors.mean():.2f}"]
        rows.append([str(figure) for figure in (*figures, *spread, errors.max())])
    table = format_table(rows, "><>>>>>>>>")
    return f"{table}\nTracker.update: {np.median(seconds) * 1000:.2f} ms a frame"


def crowds() -> str:
    """Made-up walkers, equally dense at every size."""
    rows = [["objects", "ms a frame", "microseconds an object"]]
    for count in (3, 30, 150, 600, 2400, 10_000):
        tracker, seconds = tercel.Tracker(), []
        for index, found in enumerate(crowd(count, frames=30)):
            start = time.process_time()
            tracker.update(found, index / 10)
            seconds.append(time.process_time() - start)
        median = np.median(seconds)
        rows.append([f"{count:,}", f"{median * 1e3:.2f}", f"{median / count * 1e6:.0f}"])
    return format_table(rows, ">>>")


def motion(corpus: Path) -> str:
    rows = [["clip", "skipped", "ms a frame"]]
    for clip in sorted((corpus / "video").iterdir()):
        gate, looks, seconds = MotionGate(), [], []
        for frame in tercel.frames(clip):
            start = time.perf_counter()
            looks.append(gate.needs_look(frame))
            seconds.append(time.perf_counter() - start)
        rows.append([clip.name, f"{1 - np.mean(looks):.0%}", f"{np.median(seconds) * 1000:.2f}"])
    return format_table(rows, "<>>")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--sensitivity", action="store_true", help="vary each tracker default")
    only.add_argument("--crowds", action="store_true", help="time the tracker by size of crowd")
    arguments = parser.parse_args()
    if arguments.crowds:
        print(crowds())
        return
    for part in [sensitivity] if arguments.sensitivity else [tracking, counting, motion]:
        print(part(arguments.corpus), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
