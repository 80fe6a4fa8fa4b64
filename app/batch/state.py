"""What a job remembers. Users keep these folders, so format 1 must open in every later release.

Workers write only drafts. The one process that holds the lock moves them to their final names
and then writes the input's receipt, so whatever has a receipt is whole, and a worker that
outlives its run can spoil nothing.
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from tercel.app.batch.findings import Findings
from tercel.app.batch.inputs import Input
from tercel.app.batch.layout import EXTENSIONS, STATE
from tercel.app.batch.settings import Key
from tercel.common.atomic import replacing
from tercel.common.errors import TercelError
from tercel.common.text import printable
from tercel.postprocess.writers.writer import writing_to

FORMAT = 1
KEPT = "records"  # among the outputs: the records, while no .jsonl is asked for


class StateError(TercelError):
    """A job's folder cannot be used."""


class Output(msgspec.Struct, omit_defaults=True):
    size: int
    font: str | None = None


class Receipt(msgspec.Struct):
    source: str
    size: int
    modified_ns: int
    key: Key
    outputs: dict[str, Output]
    findings: Findings


class _Keyed(msgspec.Struct):
    key: Key


class _Header(msgspec.Struct):
    format: int


def past_keys(out: Path) -> Iterator[Key]:
    """The keys of the receipts in an output folder, newest first. This needs no lock."""
    with suppress(OSError):
        receipts = (out / STATE / "files").glob("*.json")
        for path in sorted(receipts, key=lambda path: path.stat().st_mtime_ns, reverse=True):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                yield msgspec.json.decode(path.read_bytes(), type=_Keyed).key


class State:
    """An output folder, which this process has to itself until `close`."""

    def __init__(self, out: Path) -> None:
        self.out = out.absolute()
        self._home = self.out / STATE
        self._shown = printable(out)
        self._lock = filelock.FileLock(self._home / "lock")
        with writing_to(out):
            self._home.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                raise StateError(
                    f"Another tercel batch is running in {self._shown}; wait for it to end, or"
                    " choose another --out."
                ) from None
            try:
                self._start()
            except BaseException:
                self._lock.release()
                raise

    def _start(self) -> None:
        header = self._home / "job.json"
        if header.exists():
            self._check_format(header)
        shutil.rmtree(self._home / "drafts", ignore_errors=True)
        self._drafts = self._home / "drafts" / uuid.uuid4().hex
        self._drafts.mkdir(parents=True)
        (self._home / "files").mkdir(exist_ok=True)
        if not header.exists():
            with self.replacing(header) as draft:
                draft.write_bytes(msgspec.json.encode(_Header(FORMAT)) + b"\n")

    def _check_format(self, header: Path) -> None:
        try:
            found = msgspec.json.decode(header.read_bytes(), type=_Header).format
        except msgspec.DecodeError:
            raise StateError(
                f"The job's state in {self._shown} is damaged; delete {printable(self._home)} to"
                " start again."
            ) from None
        if found != FORMAT:
            raise StateError(
                f"The job in {self._shown} has format {found}, and this Tercel reads {FORMAT};"
                " upgrade Tercel, or choose another --out."
            )

    def close(self) -> None:
        shutil.rmtree(self._drafts.parent, ignore_errors=True)
        self._lock.release()

    @property
    def ignores_case(self) -> bool:
        return (self.out / STATE.upper()).exists()

    def new_draft(self) -> Path:
        """A name that nothing has had before, to which an extension may be added."""
        return self._drafts / uuid.uuid4().hex

    @contextmanager
    def replacing(self, path: Path, durably: bool = True) -> Iterator[Path]:
        """Yields a draft to write, which then takes the place of `path`."""
        with writing_to(path), replacing(path, self.new_draft(), durably=durably) as draft:
            yield draft

    def place(self, item: Input, extension: str) -> Path:
        if extension == KEPT:
            return self._receipt_path(item).with_suffix(f".{KEPT}")
        return self.out / item.output(extension)

    def read(self, item: Input) -> Receipt | None:
        """None if there is none, or if a power cut tore it."""
        try:
            return msgspec.json.decode(self._receipt_path(item).read_bytes(), type=Receipt)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return None

    def intact(self, item: Input, outputs: Mapping[str, Output]) -> dict[str, Output]:
        """Those that are still there, at the size that they were written."""
        found = {}
        for extension, output in outputs.items():
            with suppress(OSError):
                if self.place(item, extension).stat().st_size == output.size:
                    found[extension] = output
        return found

    def discard(self, item: Input) -> None:
        """Remove results that no longer hold, so that none is taken for a current one."""
        for path in (*(self.place(item, e) for e in (KEPT, *EXTENSIONS)), self._receipt_path(item)):
            with writing_to(path), suppress(FileNotFoundError, NotADirectoryError):
                path.unlink()

    def publish(self, item: Input, drafts: Mapping[str, Path], receipt: Receipt) -> None:
        for extension, draft in drafts.items():
            path = self.place(item, extension)
            with writing_to(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(path)
        with self.replacing(self._receipt_path(item), durably=False) as draft:
            draft.write_bytes(msgspec.json.encode(receipt) + b"\n")
        if KEPT not in receipt.outputs:
            self.place(item, KEPT).unlink(missing_ok=True)

    def _receipt_path(self, item: Input) -> Path:
        digest = hashlib.sha256(os.fsencode(item.name)).hexdigest()
        return self._home / "files" / f"{digest[:32]}.json"
