"""The files of the events folder: `DAY.jsonl`, and that day's snapshots in `DAY/`.

The folder may hold other people's files, and links. Only what passes the tests here is ever served,
changed or deleted.
"""

import json
import mmap
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

from tercel.common.atomic import append_whole, replacing

StoredEvent = dict[str, Any]

_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_SNAPSHOT = re.compile(r"[0-9]{6}\.[0-9]{3}-[A-Za-z0-9_-]+-[0-9a-f]{16}\.jpg")
_LINE_START = b'{"id": "0000000000000000", "type": "'
_BLOCK_BYTES = 4096


def as_line(event: StoredEvent) -> bytes:
    ordered = {"id": None, "type": None} | event
    return json.dumps(ordered, ensure_ascii=False).encode(errors="replace") + b"\n"


def day_of(event: StoredEvent) -> str:
    return f"{datetime.fromisoformat(event['timestamp']):%Y-%m-%d}"


def snapshot_name(event: StoredEvent) -> str:
    """Names sort by time."""
    moment = f"{datetime.fromisoformat(event['timestamp']):%Y-%m-%d/%H%M%S.%f}"[:-3]
    return f"{moment}-{event['source']}-{event['id']}.jpg"


def on_disk(size: int) -> int:
    """What a file of this size takes, in whole blocks."""
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


def open_plain(path: Path | str, mode: str, folder: int | None = None) -> BinaryIO:
    """Open a file, unless it is a link, a pipe or a device."""

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)

    file: BinaryIO = open(path, mode, buffering=0, opener=opener)  # type: ignore[assignment]  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(0, "not a plain file", os.fspath(path))
    return file


def replace_file(path: Path, pieces: Iterable[bytes]) -> None:
    draft = path.with_name(".tercel-draft")
    with replacing(path, draft), open_plain(draft, "wb") as file:
        for piece in pieces:
            append_whole(file, piece)


def days_in(folder: Path) -> list[str]:
    stems = {path.name.removesuffix(".jsonl") for path in folder.iterdir()}
    return sorted(filter(_DAY.fullmatch, stems))


def is_our_log(path: Path) -> bool:
    """Lost power can leave any part of the first line, or zeros in its place."""
    try:
        with open_plain(path, "rb") as file:
            start = file.read(len(_LINE_START)).partition(b"\0")[0]
    except OSError:
        return False
    return _LINE_START.startswith(start[:8] + re.sub(b"[0-9a-f]", b"0", start[8:24]) + start[24:])


def snapshots_in(day: Path) -> list[tuple[Path, int]]:
    """Each snapshot and the room that it takes, oldest first."""
    found = []
    if not day.is_symlink():
        with suppress(OSError), os.scandir(day) as entries:
            for entry in entries:
                if _SNAPSHOT.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                    found.append((Path(entry), on_disk(entry.stat().st_size)))
    return sorted(found)


def read_snapshot(folder: Path, day: str, name: str) -> bytes | None:
    if not (_DAY.fullmatch(day) and _SNAPSHOT.fullmatch(name)):
        return None
    with suppress(OSError), ExitStack() as closing:
        inside = os.open(folder / day, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        closing.callback(os.close, inside)
        return closing.enter_context(open_plain(name, "rb", inside)).read()
    return None


def mend(log: Path) -> None:
    """Take off a torn last line, so that other programs can read the file too."""
    with open_plain(log, "r+b") as file:
        if not (size := file.seek(0, os.SEEK_END)):
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            end = content.rfind(b"\n") + 1
            is_whole = _parse(content[end:]) is not None
        if is_whole:
            file.write(b"\n")
        elif end < size:
            file.truncate(end)


def newest_first(log: Path) -> Iterator[StoredEvent]:
    """The events of a day, read from the end. Damaged lines are passed over."""
    with (
        suppress(OSError, ValueError),  # the latter for an empty file
        open_plain(log, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        end = len(content)
        while end > 0:
            start = content.rfind(b"\n", 0, end) + 1
            if (event := _parse(content[start:end])) is not None:
                yield event
            end = start - 1


def _parse(line: bytes) -> StoredEvent | None:
    try:
        event = json.loads(line.rpartition(b"\0")[2])
    except ValueError:
        return None
    keys = ("id", "type", "source", "label", "timestamp")
    is_event = isinstance(event, dict) and all(isinstance(event.get(key), str) for key in keys)
    return event if is_event else None
