"""Runs a BERT model on one tokenised text, at a chosen length and thread count.

python examples/bert.py bert.tflite FOLDER --length 128 --threads 2 --out output.txt

FOLDER holds input_ids.txt, input_mask.txt and segment_ids.txt: numbers with spaces between them.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import tercel

RUNS = 20

parser = argparse.ArgumentParser(description="Run and time a BERT model.")
parser.add_argument("model")
parser.add_argument("folder", type=Path)
parser.add_argument("--length", type=int, default=128, help="cut or pad the text to this")
parser.add_argument("--threads", type=int)
parser.add_argument("--output", default="sequence_output", help="the name of the output to write")
parser.add_argument("--out", default="output.txt")
arguments = parser.parse_args()


def read(name: str) -> np.ndarray:
    words = (arguments.folder / f"{name}.txt").read_text("utf-8-sig").split()
    tokens = np.array(words[: arguments.length], np.int32)
    return np.pad(tokens, (0, arguments.length - len(tokens)))[None]  # a mask of 0 hides padding


network = tercel.load(arguments.model, threads=arguments.threads)
names = [output.name for output in network.outputs]
if arguments.output not in names:
    parser.error(f"the model's outputs are {', '.join(names)}; choose one with --output")

session = network.session()
inputs = {name: read(name) for name in ("input_ids", "input_mask", "segment_ids")}
first, second = (session.run(inputs)[arguments.output] for _ in range(2))  # also the warm-up
print(f"{arguments.output} {list(first.shape)}; two runs equal: {np.array_equal(first, second)}")
np.savetxt(arguments.out, first.reshape(-1, first.shape[-1]), "%.9g")

start = time.perf_counter()
for _ in range(RUNS):
    session.run(inputs)
print(f"{(time.perf_counter() - start) / RUNS * 1000:.1f} ms a run, over {RUNS} runs")
