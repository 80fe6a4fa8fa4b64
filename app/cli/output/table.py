"""Plain columns, which read the same on a terminal, in a pipe and in a log."""

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[str]], alignment: str) -> str:
    """`alignment` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            f"{cell:{side}{width}}"
            for cell, side, width in zip(row, alignment, widths, strict=True)
        ).rstrip()
        for row in rows
    )
