"""What a whole `tercel detect` process costs with a warm cache: time on a photo, and memory.

    python -m benchmarks.start_up MODEL PHOTO VIDEO [--runs 20]

The photo is timed in turns with the OpenCV + LiteRT script, which gets its best thread count. The
video is repeated for 1,000 frames or more, and the peak is the process's largest resident set.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import av

from benchmarks.end_to_end import SCRIPT, seconds_of, warm_environment

# A child's peak starts from its parent's, so the child reports its own.
REPORTING_PEAK = """
import atexit, re, runpy
status = lambda: open("/proc/self/status").read()
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status())[1]))
runpy.run_module("tercel", run_name="__main__")
"""


def lengthen(video, target, frames=1000):
    with av.open(str(target), "w") as file:
        stream, count = None, 0
        while count < frames:
            with av.open(str(video)) as source:
                lap = source.streams.video[0]
                stream = stream or file.add_stream_from_template(lap)
                shift = round(count / lap.average_rate / lap.time_base)
                for packet in source.demux(lap):
                    if packet.size:
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        file.mux(packet)
                        count += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name in ("model", "photo", "video"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--runs", type=int, default=20)
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        environment, out = warm_environment(folder), folder / "found.jsonl"
        options = ["-m", given.model, "-o", out]
        commands = {"tercel": [sys.executable, "-m", "tercel", "detect", given.photo, *options]}
        for threads in range(1, len(os.sched_getaffinity(0)) + 1):
            commands[threads] = [
                sys.executable,
                SCRIPT,
                given.photo,
                given.model,
                out,
                str(threads),
            ]
        turns = [
            [seconds_of(c, environment) for c in commands.values()] for _ in range(given.runs + 1)
        ]
        ours, *theirs = map(statistics.median, zip(*turns[1:], strict=True))
        print(f"One photo: {ours:.3f} s, against {min(theirs):.3f} s: {ours / min(theirs):.2f}x")

        lengthen(given.video, folder / "long.mp4")
        command = [sys.executable, "-c", REPORTING_PEAK, "detect", folder / "long.mp4", *options]
        seconds_of([*command, "--max-frames", "2"], environment)
        run = subprocess.run(command, env=environment, capture_output=True, check=True)
        print(f"Video: a peak of {int(run.stdout) * 1024 / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
