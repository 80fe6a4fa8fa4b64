"""Standard error, where logs and progress go. Data goes to standard output."""

import logging
import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

_PREFIXES = {logging.WARNING: ("Warning: ", "yellow"), logging.ERROR: ("Error: ", "bold red")}


@cache
def error_console() -> "Console":
    """The one console on standard error. Sharing it keeps log lines above a progress bar."""
    from rich.console import Console

    return Console(stderr=True, highlight=False, markup=False, emoji=False)


def start_logging() -> None:
    logger = logging.getLogger("tercel")
    logger.setLevel(logging.INFO)
    if not any(isinstance(handler, _Handler) for handler in logger.handlers):
        logger.addHandler(_Handler())


def shows_progress() -> bool:
    """Whether a person is watching and has not asked for quiet."""
    return sys.stderr.isatty() and logging.getLogger("tercel").isEnabledFor(logging.INFO)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix, style = _PREFIXES.get(record.levelno, ("", ""))
        if not sys.stderr.isatty():
            print(prefix + self.format(record), file=sys.stderr)
            return
        from rich.text import Text

        error_console().print(Text.assemble((prefix, style), self.format(record)), soft_wrap=True)
