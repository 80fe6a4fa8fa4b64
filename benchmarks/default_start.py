"""A warm start of `tercel detect` on one photo, with the default model and with the SSD, in turns.

python -m benchmarks.default_start PHOTO [--runs 20]
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.end_to_end import seconds_of, warm_environment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photo")
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    command = [sys.executable, "-m", "tercel", "detect", options.photo]
    with tempfile.TemporaryDirectory() as folder:
        environment = warm_environment(Path(folder))
        _first, *turns = (
            [seconds_of(command + model, environment) for model in ([], ["-m", "ssd-mobilenet-v1"])]
            for _ in range(options.runs + 1)
        )
    default, ssd = map(statistics.median, zip(*turns, strict=True))
    ratio = statistics.median(ours / theirs for ours, theirs in turns)
    print(f"The default takes {default:.2f} s and the SSD {ssd:.2f} s; the ratio is {ratio:.2f}.")


if __name__ == "__main__":
    main()
