"""Time `tercel detect` against an OpenCV + LiteRT + NumPy script, as whole processes.

    python -m benchmarks.end_to_end VIDEO MODEL... [--runs 5] [--cores 2]

Each model (a uint8 SSD or an int8 YOLOv8) runs on the video and on a 1080p version of it, and
writes a record for every frame. The two take turns; times are medians, and so is the ratio, which
is taken in each turn. The script is first tried with each thread count, and keeps its best. Both
start warm: files, Python's bytecode and Tercel's kernels are cached. "Matched" is the share of the
script's detections above 0.6 for which Tercel has one of the same class at IoU 0.6.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av

from tercel.common.cache_dir import cache_dir

SCRIPT = Path(__file__).with_name("litert_script.py")


def enlarged(video):
    """The video at 1080p, in H.264 with x264's default settings. It is made once."""
    target = cache_dir() / "benchmarks" / f"{video.stem}-{video.stat().st_size}-1080p.mp4"
    if target.exists():
        return target
    print(f"Making {target}", file=sys.stderr)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".part")
    with av.open(str(video)) as source, av.open(str(partial), "w", "mp4") as file:
        small = source.streams.video[0]
        large = file.add_stream("libx264", small.average_rate, height=1080)
        large.width = round(small.width * 540 / small.height) * 2
        large.thread_type = "AUTO"
        for frame in source.decode(small):
            picture = frame.reformat(large.width, large.height, interpolation="BICUBIC")
            picture.pict_type = av.video.frame.PictureType.NONE
            file.mux(large.encode(picture))
        file.mux(large.encode(None))
    return partial.rename(target)


def seconds_of(command, environment):
    start = time.perf_counter()
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    if run.returncode:
        sys.exit(f"{command} failed:\n{run.stderr}")
    return time.perf_counter() - start


def overlap(a, b):
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return shared / (areas - shared or 1)


def agreement(our_records, their_records):
    """The number of frames, which must be the same for both, and the share matched."""
    ours, theirs = (
        [json.loads(line)["detections"] for line in path.read_bytes().splitlines()]
        for path in (our_records, their_records)
    )
    matches = [
        any(a["class_id"] == b["class_id"] and overlap(a["box"], b["box"]) >= 0.6 for a in found)
        for found, wanted in zip(ours, theirs, strict=True)
        for b in wanted
        if b["score"] > 0.6
    ]
    return len(ours), statistics.fmean(matches) if matches else float("nan")


def warm_environment(folder):
    """Python keeps its bytecode in `folder`, wherever else it may not write."""
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    for name in ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_NUM_THREADS"):
        environment.pop(name, None)
    return environment


def compare(video, model, cores, runs, folder):
    environment = warm_environment(folder)
    ours, theirs = folder / "tercel.jsonl", folder / "script.jsonl"
    tercel = [sys.executable, "-m", "tercel", "detect", video, "-m", model, "-o", ours]
    scripts = {
        n: [sys.executable, SCRIPT, video, model, theirs, str(n)] for n in range(1, cores + 1)
    }
    seconds_of([*tercel, "--max-frames", "20"], environment)
    seconds_of([sys.executable, SCRIPT, os.devnull, model, theirs, "1"], environment)

    trials = {threads: seconds_of(script, environment) for threads, script in scripts.items()}
    threads = min(trials, key=trials.get)
    turns = [(trials[threads], seconds_of(tercel, environment))]
    while len(turns) < runs:
        turns.append((seconds_of(scripts[threads], environment), seconds_of(tercel, environment)))
    their_time, our_time = map(statistics.median, zip(*turns, strict=True))
    ratios = [script / own for script, own in turns]
    frames, matched = agreement(ours, theirs)
    with av.open(str(video)) as file:
        height = file.streams.video[0].height
    return (
        f"| {model.stem} | {height}p | {frames} | {our_time:.2f} | {their_time:.2f} ({threads})"
        f" | {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        f" | {matched:.1%} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("video", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cores", type=int, default=2)
    arguments = parser.parse_args()

    videos = [arguments.video, enlarged(arguments.video)]
    cores = sorted(os.sched_getaffinity(0))[: arguments.cores]
    os.sched_setaffinity(0, cores)
    print("| Model | Video | Frames | Tercel, s | Script, s (threads) | Ratio (range) | Matched |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for model in arguments.models:
            for video in videos:
                print(compare(video, model, len(cores), arguments.runs, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
