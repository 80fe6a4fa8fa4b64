"""Models the Arm kernels' loops on four cores, in multiply-adds per cycle. It measures nothing.

    apt install llvm-22
    python -m benchmarks.arm_model [--mca PROGRAM]

Prints a Markdown table. docs/arm.md explains the limits and the models' faults.
"""

import argparse
import re
import subprocess
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from benchmarks.arm_assembly import Block, hot_loops
from tercel.inference.jit.compiler import compile_assembly
from tercel.inference.kernels.conv.specs import (
    ByteDepthwise,
    Depthwise,
    Product,
    Winograd,
    WordDepthwise,
)
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.simd.neon import Neon
from tercel.inference.kernels.simd.neondot import NeonDot
from tercel.inference.kernels.simd.portable import FLOATS, WORDS

NEON, NEONDOT = Neon(), NeonDot()
DEPTH = 256  # of the layer whose whole tiles are modelled


class Core(NamedTuple):
    name: str
    isa: Isa
    model: str  # LLVM gives the A72 the A57's model. It would the A76 too; the N1 is nearer.
    limits: dict[str, float]  # by the operands' type
    in_order: bool = False
    small_loads_stall: bool = False  # whether a 64-bit load takes a cycle from the vector unit


CORES = [
    Core("A53", NEON, "cortex-a53", {"bytes": 16 / 3, "words": 4, "floats": 4}, True, True),
    Core("A72", NEON, "cortex-a72", {"bytes": 8, "words": 4, "floats": 4}),
    Core("A55", NEONDOT, "cortex-a55", {"bytes": 16, "floats": 4}, True),
    Core("A76", NEONDOT, "neoverse-n1", {"bytes": 32, "floats": 8}),
]


class Loop(NamedTuple):
    title: str
    operands: str
    products: int
    code: Block


def loops_of(isa: Isa) -> Iterator[Loop]:
    unsigned = isa.for_unsigned_bytes or isa.for_bytes
    for dtype, operands in (("int8", isa.for_bytes), ("uint8", unsigned), ("float32", FLOATS)):
        scheme, kind = ("f32", "floats") if operands == FLOATS else ("i8", "bytes")
        tile = isa.tiles(operands)[0]
        step, around = hot_loops(compile_assembly(Product(scheme, operands, tile), isa))
        products = prod(tile) * isa.lanes * operands.group
        steps = DEPTH // (tile.depth * operands.group)
        yield Loop(f"{dtype}, inner loop", kind, products, step)
        yield Loop(f"{dtype}, whole tile", kind, products * steps, step * (steps - 1) + around)

    (block,) = isa.depthwise_blocks
    if not isa.byte_depthwise_widths:
        tile = isa.tiles(WORDS)[0]
        step = hot_loops(compile_assembly(Winograd("i8", "int8", WORDS, tile, 4), isa))[0]
        yield Loop("8-bit Winograd, inner loop", "words", prod(tile) * isa.lanes, step)
    for dtype in ("int8", "uint8", "float32"):
        spec: Depthwise
        if dtype == "float32":
            spec, kind, channels = Depthwise("f32", dtype, 3, 1, block), "floats", isa.lanes
        elif isa.byte_depthwise_widths:
            wide, split = (2, isa.byte_depthwise_widths[0]), dtype == "uint8"
            spec = ByteDepthwise("i8", dtype, 3, 1, wide, operands=isa.for_bytes, split=split)
            kind, channels = "bytes", 4 * isa.lanes
        else:
            spec, kind, channels = WordDepthwise("i8", dtype, 3, 1, block), "words", 2 * isa.lanes
        code = hot_loops(compile_assembly(spec, isa))[0]
        yield Loop(f"{dtype}, 3x3 depthwise", kind, 9 * prod(spec.block) * channels, code)


def modelled_cycles(code: Block, core: Core, mca: str) -> float:
    turns = 20_000 // len(code) + 1
    command = [mca, "-mtriple=aarch64", f"-mcpu={core.model}", f"-iterations={turns}"]
    report = subprocess.run(
        [*command, "-all-views=0", "-summary-view"],
        input="\n".join(code),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return int(re.findall(r"Total Cycles:\s+(\d+)", report.stdout)[0]) / turns


def counted_cycles(code: Block, core: Core) -> float:
    """An in-order core's issue slots, were no result ever waited for.

    A vector instruction takes a cycle, and one scalar instruction can go beside it. A 128-bit load
    takes two cycles, with nothing beside it.
    """
    alone = vector = scalar = 0
    for line in code:
        registers = len(re.findall(r"\b[vqdsh]\d+\b", line.partition("[x")[0].partition("[sp")[0]))
        if not registers or line.startswith("st"):
            scalar += 1
        elif not line.startswith("ld"):
            vector += 1
        elif re.match(r"\w+\s+q", line):
            alone += 2 * registers
        elif core.small_loads_stall:
            vector += registers
        else:
            scalar += registers
    return alone + max(vector, (vector + scalar) / 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mca", default="llvm-mca-22")
    mca = parser.parse_args().mca
    loops = {isa: {loop.title: loop for loop in loops_of(isa)} for isa in (NEON, NEONDOT)}

    def cell(core: Core, title: str, counted: bool) -> str:
        if (loop := loops[core.isa].get(title)) is None:
            return ""
        cycles = (
            counted_cycles(loop.code, core) if counted else modelled_cycles(loop.code, core, mca)
        )
        rate, limit = loop.products / cycles, core.limits[loop.operands]
        return f"{rate:.1f} of {limit:.2g} ({rate / limit:.0%})"

    columns = [(core, False) for core in CORES]
    columns += [(core, True) for core in CORES if core.in_order]
    names = [core.name + ", issue slots" * counted for core, counted in columns]
    print("| Loop |", " | ".join(names), "|\n|---|" + "--:|" * len(columns))
    for title in loops[NEON]:
        print("|", title, "|", " | ".join(cell(c, title, counted) for c, counted in columns), "|")


if __name__ == "__main__":
    main()
