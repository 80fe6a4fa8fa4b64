"""A warm start of `tercel detect` on one photo, with the default model and with the SSD, in turns.

python -m benchmarks.default_start PHOTO [--runs 20]
"""

import argparse
import statistics
import subprocess
import sys
import time


def seconds_of(photo: str, *options: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "tercel", "detect", photo, *options]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photo")
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    _first, *turns = (
        (seconds_of(options.photo), seconds_of(options.photo, "-m", "ssd-mobilenet-v1"))
        for _ in range(options.runs + 1)
    )
    default, ssd = map(statistics.median, zip(*turns, strict=True))
    ratio = statistics.median(ours / theirs for ours, theirs in turns)
    print(f"The default takes {default:.2f} s and the SSD {ssd:.2f} s; the ratio is {ratio:.2f}.")


if __name__ == "__main__":
    main()
