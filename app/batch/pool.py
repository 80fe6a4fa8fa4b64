"""Workers as processes on this machine. Each has one file at a time, so a death has one suspect."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Protocol

from tercel.app.batch.settings import Settings
from tercel.app.batch.worker import Lost, Outcome, Task, Worker
from tercel.app.interrupts import uninterrupted

Event = tuple[Task, Outcome | float]  # a number is the share of the file that is done
_PROGRESS_SECONDS = 0.5


class Pool(Protocol):
    def has_room(self) -> bool: ...

    def submit(self, task: Task) -> None: ...

    def collect(self, seconds: float) -> list[Event]:
        """Wait at most this long for something to happen."""

    def close(self) -> None:
        """Drop whatever is under way."""


class LocalPool:
    def __init__(self, settings: Settings, workers: int, threads: int) -> None:
        self._settings, self._size, self._threads = settings, workers, threads
        self._processes: dict[Connection, multiprocessing.process.BaseProcess] = {}
        self._busy: dict[Connection, Task] = {}
        self._briefed: set[Connection] = set()
        for _ in range(workers):
            self._start()

    def has_room(self) -> bool:
        return len(self._busy) < self._size

    def submit(self, task: Task) -> None:
        pipe = next((p for p in self._processes if p not in self._busy), None) or self._start()
        self._busy[pipe] = task
        with suppress(OSError):  # `collect` will find it dead
            if pipe not in self._briefed:
                self._briefed.add(pipe)
                pipe.send((self._settings, self._threads))
            pipe.send(task)

    def collect(self, seconds: float) -> list[Event]:
        events: list[Event] = []
        ready = wait(self._busy, seconds)
        for pipe, task in [(pipe, task) for pipe, task in self._busy.items() if pipe in ready]:
            try:
                message = pipe.recv()
            except (EOFError, OSError):
                message = Lost(_how_it_ended(self._stop(pipe)))
            if not isinstance(message, float):
                del self._busy[pipe]
            events.append((task, message))
        return events

    def close(self) -> None:
        for pipe in list(self._processes):
            self._stop(pipe)

    def _start(self) -> Connection:
        # A fork would inherit the job's lock, and this process's threads' locks.
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), name="tercel-worker", daemon=True)
        with uninterrupted, theirs, _ctrl_c_blocked():
            process.start()
            self._processes[ours] = process
        return ours

    def _stop(self, pipe: Connection) -> int | None:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        pipe.close()
        self._briefed.discard(pipe)
        return process.exitcode


def _how_it_ended(status: int | None) -> str:
    if status is not None and status < 0:
        return f"{signal.strsignal(-status)}, signal {-status}"
    return f"exit status {status}"


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """A child inherits this, and so leaves Ctrl-C to its parent even while Python starts."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # which would lift the block if it came second
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    told = 0.0

    def tell(share: float) -> None:
        nonlocal told
        if (now := time.monotonic()) > told + _PROGRESS_SECONDS:
            told = now
            pipe.send(share)

    with suppress(EOFError, OSError):  # the parent is gone
        worker = Worker(*pipe.recv())
        while True:
            pipe.send(worker(pipe.recv(), tell))


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
