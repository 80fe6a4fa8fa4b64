"""The events folder. One thread at a time may use it."""

import logging
import os
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import islice

from filelock import FileLock, Timeout

from tercel.app.serve.config.service import EventsConfig
from tercel.app.serve.events import day_files
from tercel.app.serve.events.day_files import StoredEvent, on_disk
from tercel.app.serve.events.ledger import Ledger
from tercel.app.serve.events.quota import Quota
from tercel.common.atomic import append_whole
from tercel.common.errors import TercelError
from tercel.postprocess.scene.shapes import Scene

log = logging.getLogger(__name__)

MAX_UNWRITTEN = 10_000
_SYNC_SECONDS = 5.0


class EventStore:
    """A failing disk raises nothing once it is open: lines wait in memory, and `problem` is set."""

    def __init__(self, config: EventsConfig, scenes: Mapping[str, Scene | None]) -> None:
        self.folder = folder = config.dir
        self._lock = FileLock(folder / ".tercel-lock", thread_local=False)
        self._unwritten: deque[StoredEvent] = deque()
        self._unsynced: str | None = None  # the day whose log the disk has yet to commit
        self._synced_at = 0.0
        self.problem: str | None = None
        self.errors = 0
        try:
            with ExitStack() as on_failure:
                folder.mkdir(parents=True, exist_ok=True)
                self._lock.acquire(timeout=0)
                on_failure.callback(self._lock.release)
                if not os.access(folder, os.W_OK):
                    raise PermissionError(0, "it is read-only")
                for day in day_files.days_in(folder):
                    if day_files.is_our_log(path := folder / f"{day}.jsonl"):
                        day_files.mend(path)
                self.ledger = Ledger(folder, scenes)
                limit = round(config.max_mb * 1e6)
                self.quota = Quota(folder, limit, lambda: self._mark(self.ledger.day))
                on_failure.pop_all()
        except Timeout:
            raise TercelError(
                f"Another Tercel is writing to {folder}; stop it, or choose another events.dir."
            ) from None
        except OSError as error:
            raise TercelError(
                f"Cannot keep events in {folder} ({error.strerror}); set events.dir to a folder"
                " that can be written."
            ) from None
        with suppress(OSError):
            self.quota.make_room(0, f"{datetime.now(UTC):%Y-%m-%d}")  # the limit may be new

    def add(self, event: StoredEvent, snapshot: bytes | None) -> StoredEvent:
        """The event as it is kept, which names its snapshot if that could be written."""
        try:
            if snapshot and (name := self._write_snapshot(event, snapshot)):
                event = event | {"snapshot": name}
        except OSError as error:
            self._note(error)
        self._unwritten.append(event)
        if len(self._unwritten) > MAX_UNWRITTEN:
            self.ledger.add(self._unwritten.popleft())
        self.flush()
        if self.problem and "snapshot" in event and not self._unwritten:
            log.info("Events are being written to %s again.", self.folder)
            self.problem = None
        return event

    def flush(self) -> None:
        """Write the lines that wait, and every few seconds make the disk commit them."""
        try:
            # MQTT has queued the unsent events by now, so a crash must not queue them again.
            if self.ledger.first_unsent_id:
                self.ledger.first_unsent_id = None
                self._mark(self.ledger.day)
            while self._unwritten:
                self._append(self._unwritten[0])
                self.ledger.add(self._unwritten.popleft())
            if time.monotonic() > self._synced_at + _SYNC_SECONDS:
                self._sync()
        except OSError as error:
            self._note(error)

    def newest_first(self) -> Iterator[StoredEvent]:
        for day in reversed(day_files.days_in(self.folder)):
            yield from day_files.newest_first(self.folder / f"{day}.jsonl")

    def unsent(self, most: int) -> list[StoredEvent]:
        """The events that were still waiting for MQTT at the last stop, oldest first."""
        events = []
        if self.ledger.first_unsent_id:
            for event in islice(self.newest_first(), 2 * most):
                events.append(event)
                if event["id"] == self.ledger.first_unsent_id:
                    break
        return events[:most][::-1]

    def close(self, first_unsent_id: str | None = None) -> None:
        self.flush()
        while self._unwritten:
            self.ledger.add(self._unwritten.popleft())
        self.ledger.first_unsent_id = first_unsent_id
        try:
            self._mark(self.ledger.day)
        except OSError as error:
            self._note(error)
        self._lock.release()

    def _write_snapshot(self, event: StoredEvent, snapshot: bytes) -> str | None:
        day, name = day_files.day_of(event), day_files.snapshot_name(event)
        self.folder.mkdir(parents=True, exist_ok=True)  # someone may have deleted it
        if not self.quota.make_room(on_disk(len(snapshot)), day):
            return None
        (self.folder / day).mkdir(exist_ok=True)
        if (self.folder / day).is_symlink():
            raise OSError(0, f"{day} is a link")
        with day_files.open_plain(self.folder / name, "xb") as file:
            try:
                append_whole(file, snapshot)
            except OSError:
                (self.folder / name).unlink()
                raise
        self.quota.add(day, on_disk(len(snapshot)))
        return name

    def _append(self, event: StoredEvent) -> None:
        day, line = day_files.day_of(event), day_files.as_line(event)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.quota.make_room(on_disk(len(line)), day)
        if day != self.ledger.day or not self.ledger.is_on_disk:
            self._mark(day)
        path = self.folder / f"{day}.jsonl"
        with day_files.open_plain(path, "ab") as file:
            if not day_files.is_our_log(path):
                raise OSError(0, f"{path.name} is another program's")
            size = file.seek(0, os.SEEK_END)
            append_whole(file, line)
        self.quota.add(day, on_disk(size + len(line)) - on_disk(size))
        self._unsynced = day

    def _mark(self, day: str | None) -> None:
        self._sync()  # or a power cut could keep the mark and lose the event that it names
        self.ledger.save(day)

    def _sync(self) -> None:
        if self._unsynced:
            path = self.folder / f"{self._unsynced}.jsonl"
            with suppress(FileNotFoundError), day_files.open_plain(path, "rb") as file:
                os.fsync(file.fileno())
            self._unsynced, self._synced_at = None, time.monotonic()

    def _note(self, error: OSError) -> None:
        self.errors += 1
        problem = f"Cannot write events to {self.folder} ({error.strerror})."
        if problem != self.problem:
            log.warning(
                "%s Counting goes on, and they are written once that is put right.", problem
            )
        self.problem = problem
