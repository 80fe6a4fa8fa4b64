"""The result of one check."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """A fault keeps Tercel from working. With a warning it works, but slowly or in part."""

    status: Literal["ok", "warning", "fault", "skipped"]
    summary: str
    remedy: str | None = None
