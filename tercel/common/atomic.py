"""Changing a file whole or not at all, however the process ends and however full the disk is."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path, draft: Path, *, durably: bool = True) -> Iterator[Path]:
    """Yields `draft`, on the same file system, to be written. It then takes the place of `path`.

    `durably` extends the promise to a power cut, at the price of waiting for the disk.
    """
    try:
        yield draft
        if durably:
            flush_to_disk(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durably:
        with suppress(OSError):  # some systems cannot flush a folder
            flush_to_disk(path.parent, os.O_RDONLY)


def flush_to_disk(path: Path, mode: int = os.O_RDWR) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def append_whole(file: BinaryIO, content: bytes) -> None:
    """Write to an unbuffered file. If a full disk takes only a part, that part is cut off again."""
    rest = memoryview(content)
    try:
        while rest:
            rest = rest[os.write(file.fileno(), rest) :]
    except OSError:
        with suppress(OSError):  # a pipe cannot be cut
            file.truncate(file.tell() - len(content) + len(rest))
        raise
