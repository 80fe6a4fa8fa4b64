"""Keeping the events folder under its limit, by deleting the oldest of our own files."""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

from tercel.app.serve.events import day_files
from tercel.app.serve.events.day_files import on_disk

_RESERVED_BYTES = 32 << 10  # for the totals and the folders themselves


class Quota:
    """To spare memory, it keeps only each day's size, and the oldest day's list of snapshots.

    Args:
        before_forgetting: Called before lines of a log are deleted.
    """

    def __init__(self, folder: Path, limit: int, before_forgetting: Callable[[], None]) -> None:
        self._folder, self._limit = folder, limit - _RESERVED_BYTES
        self._before_forgetting = before_forgetting
        self._days: dict[str, int] = {}
        self._doomed: deque[tuple[Path, int]] = deque()
        self.used = 0
        for day in day_files.days_in(folder):
            self._measure(day)

    def add(self, day: str, size: int) -> None:
        self._days[day] = self._days.get(day, 0) + size
        self.used += size

    def make_room(self, size: int, today: str) -> bool:
        """Whether `size` more bytes fit, once older files are gone."""
        if size > self._limit // 2:
            return False
        self._shorten(today)
        return self._free(size, today)

    def _measure(self, day: str) -> list[tuple[Path, int]]:
        """Count a day afresh, since someone else may have tidied it. Gives its snapshots."""
        snapshots = day_files.snapshots_in(self._folder / day)
        size = sum(size for _, size in snapshots) + self._log_size(day)
        self.add(day, size - self._days.get(day, 0))
        return snapshots

    def _free(self, size: int, today: str) -> bool:
        # A clock that was wrong can have left days that seem later than today. But the very next
        # one may be real: just after midnight, events of the day before still come in.
        current = (today, str(date.fromisoformat(today) + timedelta(1)))
        while self.used + size > self._limit:
            day = min(self._days, key=lambda day: (day in current, day), default=today)
            if self._doomed and self._doomed[0][0].parent.name == day:
                self._delete_snapshot(day)
                continue
            self._doomed = deque(self._measure(day))
            if not self._doomed and self.used + size > self._limit:
                if day in current:
                    return False
                self._delete_log(day)
        return True

    def _delete_snapshot(self, day: str) -> None:
        path, size = self._doomed.popleft()
        path.unlink(missing_ok=True)
        self.add(day, -size)

    def _delete_log(self, day: str) -> None:
        if day_files.is_our_log(self._log(day)):
            self._before_forgetting()
            self._log(day).unlink()
            with suppress(OSError):  # it may hold files that are not ours
                (self._folder / day).rmdir()
        self.used -= self._days.pop(day)

    def _shorten(self, today: str) -> None:
        """A log that takes half of the limit in one day loses its older half."""
        size = self._log_size(today)
        if size <= self._limit // 2:
            return
        kept = self._limit // 4
        self._free(kept, today)
        self._before_forgetting()
        with day_files.open_plain(self._log(today), "rb") as file:
            file.seek(-kept, os.SEEK_END)
            file.readline()
            day_files.replace_file(self._log(today), iter(lambda: file.read(1 << 20), b""))
        self.add(today, self._log_size(today) - size)

    def _log(self, day: str) -> Path:
        return self._folder / f"{day}.jsonl"

    def _log_size(self, day: str) -> int:
        log = self._log(day)
        return on_disk(log.stat().st_size) if day_files.is_our_log(log) else 0
