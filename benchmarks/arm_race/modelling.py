"""Gives each hot block of a trace its cycles, as a loop with all data in the first-level cache."""

import re
import subprocess
from typing import NamedTuple

from benchmarks.arm_race.tracing import CORES, Trace

_COVERED = 0.995  # of the instructions; the rest count at the same cycles for each
_ROUNDS = 30


class Block(NamedTuple):
    code: list[str]
    runs: int
    cycles: float  # of one run


class Cost(NamedTuple):
    instructions: int
    cycles: float
    blocks: list[Block]  # the costliest first


def _output(*command: str, text: str) -> str:
    return subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout


def cost_of(runs: Trace, core: str) -> Cost:
    total = sum(len(words) * count for words, count in runs.items())
    hot, covered = [], 0
    for words in sorted(runs, key=lambda words: -len(words) * runs[words]):
        if covered < _COVERED * total:
            hot.append(words)
            covered += len(words) * runs[words]

    octets = (byte for words in hot for word in words for byte in bytes.fromhex(word)[::-1])
    disassembler = ["llvm-mc-22", "--disassemble", "-triple=aarch64"]
    features = "-mattr=+v8.2a,+dotprod,+fullfp16,+rcpc"
    listing = _output(*disassembler, features, text=" ".join(map(hex, octets)))
    lines = (line.strip() for line in listing.splitlines() if not line.strip().startswith("."))
    # llvm-mca charges 100 cycles for a call, so every jump becomes a plain branch.
    codes = [
        [re.sub(r"^(bl|blr|br|ret|svc)\b.*", "b.ne #0", next(lines)) for _ in words]
        for words in hot
    ]
    report = _output(
        *(
            "llvm-mca-22",
            "-mtriple=aarch64",
            f"-mcpu={CORES[core].model}",
            f"-iterations={_ROUNDS}",
        ),
        *("--all-views=false", "--summary-view", "-skip-unsupported-instructions=any"),
        text="".join("\n".join(["# LLVM-MCA-BEGIN", *code, "# LLVM-MCA-END\n"]) for code in codes),
    )
    totals = re.findall(r"Total Cycles:\s+(\d+)", report)
    blocks = [
        Block(code, runs[words], int(cycles) / _ROUNDS)
        for code, words, cycles in zip(codes, hot, totals, strict=True)
    ]
    blocks.sort(key=lambda block: -block.runs * block.cycles)
    return Cost(total, sum(block.runs * block.cycles for block in blocks) * total / covered, blocks)
