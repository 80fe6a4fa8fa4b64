"""`tercel serve`"""

import io
import os
from contextlib import redirect_stderr
from pathlib import Path
from typing import Annotated, Any

from tercel.app.cli.parsing.declaring import Argument
from tercel.app.interrupts import stopping_on_signals
from tercel.app.serve.process.deadline import exit_now, exiting_soon_after_signal

_CONFIG = "A YAML file that names the cameras. To try it without one, use examples/serve.yaml."


class _LossyLog(io.FileIO):
    """A log on a full disk, or in a closed pipe, must not end the thread that writes to it."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError:
            return len(content)


def command(config: Annotated[Path, Argument("CONFIG", _CONFIG)]) -> None:
    """Watch cameras day and night, with events, a live page, MQTT and metrics."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the cores go to frames and to our own kernels
    try:
        with stopping_on_signals(), exiting_soon_after_signal():
            from tercel.app.serve.config.service import read_config

            settings = read_config(config)
            from tercel.app.serve.service import Service

            log = _LossyLog(2, "w", closefd=False)
            lossy = io.TextIOWrapper(log, errors="backslashreplace", line_buffering=True)
            with redirect_stderr(lossy), Service(settings) as service:
                service.run()
    except SystemExit as signalled:
        exit_now(int(signalled.code or 0) - 128)
