"""Deciding what is missing from an output folder, and getting it done."""

import logging
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from tercel.app.batch.copies import ANCHORS
from tercel.app.batch.findings import Findings
from tercel.app.batch.inputs import Input
from tercel.app.batch.layout import DRAWN
from tercel.app.batch.pool import Pool
from tercel.app.batch.settings import Key
from tercel.app.batch.state import KEPT, Output, Receipt, State
from tercel.app.batch.worker import Done, Failed, Lost, Task
from tercel.app.interrupts import uninterrupted
from tercel.common.errors import TercelError
from tercel.postprocess.scene.events import Tally, Totals
from tercel.postprocess.scene.shapes import Scene

log = logging.getLogger(__name__)

ATTEMPTS = 3  # a worker may also die for want of memory, or with its machine
_POLL_SECONDS = 0.5
_NO_FILES_TIME = -1  # no file has it, so with it in a receipt the input is done again


@dataclass
class Entry:
    """Where one input stands. Its findings come without their pictures, which stay on disk."""

    item: Input
    status: str = "pending"  # or "done" or "failed"
    findings: Findings | None = None
    outputs: tuple[str, ...] = ()
    error: str = ""

    @property
    def note(self) -> str:
        return self.error or " ".join(self.findings.warnings if self.findings else ())

    def take(self, receipt: Receipt) -> None:
        self.findings, self.outputs = receipt.findings, tuple(receipt.outputs)
        for seen in self.findings.seen:
            for shot in seen.shots:
                shot.jpeg = b""


class Watcher(Protocol):
    def advance(self, item: Input, share: float) -> None: ...

    def finish(self, entry: Entry) -> None: ...


class Job:
    """The constructor only plans, and changes nothing in the output folder.

    Attributes:
        tasks: What is missing, largest first so that the workers end together.
        changes: How many finished inputs must be done again, by the name of what changed.
    """

    def __init__(
        self,
        state: State,
        inputs: Sequence[Input],
        formats: Sequence[str],
        key: Key,
        font: str | None = None,
        scene: Scene | None = None,
    ) -> None:
        self._state, self._formats, self._key, self._font = state, formats, key, font
        self.scene = scene
        self.entries = {item: Entry(item) for item in inputs}
        self.changes: Counter[str] = Counter()
        self.stage_seconds: dict[str, float] = {}
        self.frames_analysed = 0
        planned = filter(None, map(self._plan, self.entries.values()))
        self.tasks = sorted(planned, key=lambda task: -task.item.size)

    def with_status(self, status: str) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.status == status]

    def totals(self) -> dict[str, Tally]:
        """Of all finished inputs, whichever run did them."""
        totals = Totals(self.scene)
        for entry in self.with_status("done"):
            totals.merge(entry.findings.totals if entry.findings else {})
        return totals.as_dict()

    def run(self, pool: Pool, watcher: Watcher) -> None:
        waiting, unfinished = deque(self.tasks), len(self.tasks)

        def hand_out() -> None:
            while waiting and pool.has_room():
                pool.submit(waiting.popleft())

        while unfinished:
            hand_out()
            events = pool.collect(_POLL_SECONDS)
            hand_out()  # so that no worker waits for the disk
            for task, event in events:
                if isinstance(event, float):
                    watcher.advance(task.item, event)
                elif isinstance(event, Lost) and task.attempt < ATTEMPTS:
                    log.warning(
                        "Lost the worker of %s (%s); retrying.", task.item.source, event.how
                    )
                    _remove_drafts(task)
                    again = replace(task, draft=self._state.new_draft(), attempt=task.attempt + 1)
                    waiting.append(again)
                else:
                    with uninterrupted:
                        self._conclude(task, event)
                    unfinished -= 1
                    watcher.finish(self.entries[task.item])

    def _plan(self, entry: Entry) -> Task | None:
        item = entry.item
        if item.fault:
            entry.status, entry.error = "failed", item.fault
            return None
        wanted = ["jpg" if f == "mp4" and item.is_photo else f for f in self._formats]
        receipt = self._state.read(item)
        if receipt is not None and (changed := self._changes(item, receipt)):
            self.changes.update(changed)
            receipt = None
        present = self._state.intact(item, receipt.outputs) if receipt else {}
        records = next((e for e in ("jsonl", KEPT) if e in present), None)
        if receipt is None or records is None:
            extensions = wanted if "jsonl" in wanted else [*wanted, KEPT]
            return Task(item, tuple(extensions), None, self._state.new_draft())

        receipt.outputs = present
        entry.take(receipt)
        missing = [e for e in wanted if e not in present or present[e].font != self._font_of(e)]
        if not missing:
            entry.status = "done"
            return None
        return Task(item, tuple(missing), self._state.place(item, records), self._state.new_draft())

    def _changes(self, item: Input, receipt: Receipt) -> list[str]:
        # Receipts from 0.1 have only the name of an anchor file, among the recipe's settings.
        names = sorted(receipt.key.keys() | (self._key.keys() - {ANCHORS}))
        changed = [name for name in names if receipt.key.get(name) != self._key.get(name)]
        same_file = (receipt.size, receipt.modified_ns) == (item.size, item.modified_ns)
        return changed if same_file else [*changed, "input"]

    def _font_of(self, extension: str) -> str | None:
        return self._font if extension in DRAWN else None

    def _conclude(self, task: Task, outcome: Done | Failed | Lost) -> None:
        entry = self.entries[task.item]
        if isinstance(outcome, Lost):
            outcome = Failed(
                f"{task.item.source} stopped its worker {ATTEMPTS} times ({outcome.how}); it may be"
                " damaged, or too large for the memory."
            )
        if isinstance(outcome, Done) or not outcome.stops_job:
            try:
                self._store(task, outcome)
            except TercelError as error:
                outcome = Failed.because(error)
        _remove_drafts(task)
        if isinstance(outcome, Done):
            entry.status = "done"
        elif outcome.stops_job:
            raise TercelError(outcome.message)
        else:
            entry.status, entry.error = "failed", outcome.message

    def _store(self, task: Task, outcome: Done | Failed) -> None:
        item, state = task.item, self._state
        receipt = state.read(item)
        if receipt is not None and self._changes(item, receipt):
            state.discard(item)
            receipt = None
        if isinstance(outcome, Failed):
            return
        outputs = state.intact(item, receipt.outputs) if receipt else {}
        for extension, draft in task.drafts.items():
            outputs[extension] = Output(draft.stat().st_size, self._font_of(extension))
        if "jsonl" in outputs:
            outputs.pop(KEPT, None)
        findings = outcome.findings or (receipt.findings if receipt else None)
        if findings is None:
            raise TercelError(f"The state of {item.source} was removed meanwhile; run again.")
        modified_ns = item.modified_ns
        if item.has_changed():
            modified_ns = _NO_FILES_TIME
            findings.warnings.append(f"{item.source} changed during the job; run it again.")
        receipt = Receipt(item.source, item.size, modified_ns, self._key, outputs, findings)
        state.publish(item, task.drafts, receipt)
        self.entries[item].take(receipt)
        self.frames_analysed += findings.frames if outcome.findings else 0
        for stage, seconds in outcome.stage_seconds.items():
            self.stage_seconds[stage] = self.stage_seconds.get(stage, 0.0) + seconds


def _remove_drafts(task: Task) -> None:
    for draft in task.drafts.values():
        draft.unlink(missing_ok=True)
