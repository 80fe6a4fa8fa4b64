"""The parent process: keeps a worker going through a range of cases, past any that kills it."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

MEMORY_LIMIT_MB = 256
STALL_SECONDS = 300  # catches a deadlock, which uses no CPU time


def run_cases(corpus, kind, start, stop, worker="tests.fuzz.worker"):
    """Yields (number, outcome, detail). The outcome is "ran", "refused" or "failed"."""
    environment = os.environ | {
        "TERCEL_MEMORY_LIMIT_MB": str(MEMORY_LIMIT_MB),
        "OPENBLAS_NUM_THREADS": "1",
    }
    while start < stop:
        command = [sys.executable, "-m", worker, str(corpus), kind, str(start), str(stop)]
        root, description = Path(__file__).parents[2], None
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, cwd=root) as child:
            try:
                while line := _next_line(child):
                    number, outcome, detail = json.loads(line)
                    if outcome == "started":
                        description = detail
                        continue
                    yield number, outcome, f"{description}\n{detail}"
                    start, description = number + 1, None
                status = child.wait()
            finally:
                child.kill()
        if start < stop:
            ending = signal.Signals(-status).name if status < 0 else f"status {status}"
            if description is None:
                raise RuntimeError(f"the worker ended with {ending} before case {start}")
            yield start, "failed", f"{description}\nthe process ended with {ending}"
            start += 1


def _next_line(child):
    watchdog = threading.Timer(STALL_SECONDS, child.kill)
    watchdog.start()
    try:
        return child.stdout.readline()
    finally:
        watchdog.cancel()
