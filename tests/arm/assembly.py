"""Finds the loops that do a kernel's multiplying, in AArch64 assembly."""

import heapq
import re

MULTIPLY = re.compile(r"(smull|smlal)2?\s|(fmla|sdot|udot)\s")
_BRANCH = re.compile(r"(b|b\.\w+|cbn?z|tbn?z)\s.*?(\.LBB\w+)$")

Block = list[str]


def _blocks(assembly: str) -> tuple[list[Block], list[list[int]]]:
    """Runs of instructions that are entered only at the top, and where each may go next."""
    blocks: list[Block] = [[]]
    labels = {}
    for line in map(str.strip, assembly.splitlines()):
        if line.endswith(":"):
            labels[line[:-1]] = len(blocks)
            blocks.append([])
        elif line and not line.startswith((".", "//")):
            blocks[-1].append(line)
            if _BRANCH.match(line) or line == "ret":
                blocks.append([])

    def successors(index: int) -> list[int]:
        last = blocks[index][-1] if blocks[index] else ""
        branch = _BRANCH.match(last)
        ends = last == "ret" or (branch and branch[1] == "b") or index + 1 == len(blocks)
        return ([labels[branch[2]]] if branch else []) + ([] if ends else [index + 1])

    return blocks, [successors(index) for index in range(len(blocks))]


def _multiplications(block: Block) -> int:
    return sum(bool(MULTIPLY.match(line)) for line in block)


def hot_loops(assembly: str) -> list[Block]:
    """The shortest ways round the block with most multiplications, innermost first.

    Each starts with that block. The shortest way is that with no table and no ragged edge.
    """
    tile = re.search(r"^tile\.\w+\.(?:multiply|convolve)\w*:(?s:.*?)\.Lfunc_end", assembly, re.M)
    assert tile, "this kernel has no products"
    blocks, successors = _blocks(tile[0])
    start = max(range(len(blocks)), key=lambda index: _multiplications(blocks[index]))
    loops = []
    for first in successors[start]:
        queue, seen = [(0, first, blocks[start])], set()
        while queue:
            _, index, path = heapq.heappop(queue)
            if index == start:
                loops.append(path)
                break
            if index not in seen:
                seen.add(index)
                longer = path + blocks[index]
                for following in successors[index]:
                    heapq.heappush(queue, (len(longer), following, longer))
    return sorted(loops, key=len)


def spills(loop: Block) -> Block:
    """Vectors that go to or from the stack, and stores of anything else to it."""
    on_stack = (line for line in loop if re.search(r"\[sp\b", line))
    return [line for line in on_stack if not re.match(r"ld\w+\s+[xw]", line)]
