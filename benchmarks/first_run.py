"""What compiling adds to a first `tercel detect`: time, and memory.

    python -m benchmarks.first_run VIDEO MODEL... [--runs 3] [--cores 2]

Each turn runs two frames with an empty kernel cache, and then again with what that run kept. The
difference is the compiling. Times are medians, and Python's bytecode is cached throughout.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.end_to_end import warm_environment
from benchmarks.start_up import REPORTING_PEAK


def cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost_of(command, environment):
    """Seconds on the clock, seconds of CPU, and the peak in MB."""
    start, cpu = time.perf_counter(), cpu_seconds_of_children()
    run = subprocess.run(command, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start, cpu_seconds_of_children() - cpu, int(run.stdout) * 1.024e-3


def measure(video, model, runs, folder):
    command = [sys.executable, "-c", REPORTING_PEAK, "detect", video, "-m", model]
    command += ["-o", folder / "found.jsonl", "--max-frames", "2"]
    turns = []
    for _ in range(runs + 1):  # the first writes the bytecode
        environment = warm_environment(folder) | {"TERCEL_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
        cold, cold_cpu, peak = cost_of(command, environment)
        warm, warm_cpu, _ = cost_of(command, environment)
        turns.append((warm, cold - warm, cold_cpu - warm_cpu, peak))
    warm, added, cpu, peak = map(statistics.median, zip(*turns[1:], strict=True))
    return f"| {model.stem} | {warm:.2f} | {added:.2f} | {cpu:.2f} | {peak:.0f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("video", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cores", type=int, default=2)
    given = parser.parse_args()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: given.cores])
    print("| Model | Warm run, s | Compiling, s | Its CPU time, s | Peak, MB |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for model in given.models:
            print(measure(given.video, model, given.runs, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
