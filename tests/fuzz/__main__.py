"""The long run: `python -m tests.fuzz whole 20000`, with TERCEL_CORPUS set."""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

from tests.fuzz.campaign import run_cases
from tests.fuzz.cases import KINDS, make_case

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description="Fuzz the executor.")
parser.add_argument("kind", choices=KINDS, help="; ".join(map(": ".join, KINDS.items())))
parser.add_argument("count", type=int)
parser.add_argument("--start", type=int, default=0, help="the number of the first case")
parser.add_argument("--keep", type=Path, help="a folder for the mutants that fail")
arguments = parser.parse_args()
kind, start, corpus = arguments.kind, arguments.start, os.environ.get("TERCEL_CORPUS", "")
if kind in ("whole", "excerpt", "onnx-whole") and not corpus:
    parser.error(f"{kind} needs the corpus; set TERCEL_CORPUS")

outcomes = Counter(ran=0, refused=0, failed=0)
for number, outcome, detail in run_cases(corpus, kind, start, start + arguments.count):
    outcomes[outcome] += 1
    if outcome == "failed":
        print(f"=== {kind} {number}: {detail}", flush=True)
        if arguments.keep:
            arguments.keep.mkdir(parents=True, exist_ok=True)
            mutant, _ = make_case(corpus, kind, number)
            suffix = ".onnx" if kind.startswith("onnx") else ".tflite"
            (arguments.keep / f"{kind}_{number}{suffix}").write_bytes(mutant)
print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
sys.exit(bool(outcomes["failed"]))
