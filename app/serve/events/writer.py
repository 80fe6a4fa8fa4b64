"""Taking events from the cameras to the disk, the page and the broker, in a thread of its own."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from tercel.app.serve.cameras.pictures import View
from tercel.app.serve.events.day_files import StoredEvent
from tercel.app.serve.events.store import MAX_UNWRITTEN, EventStore

log = logging.getLogger(__name__)

RECENT_EVENTS = 1000
_MOST_PICTURES = 32  # each holds a whole frame while the disk is slow
_IDLE_SECONDS = 1.0


class EventWriter:
    """`active_at` is when its thread last finished a round, by `time.monotonic`."""

    def __init__(self, store: EventStore, announce: Callable[[StoredEvent], None]) -> None:
        self._store, self._announce = store, announce
        self._recent = deque(islice(store.newest_first(), RECENT_EVENTS), RECENT_EVENTS)
        self._waiting: deque[tuple[list[StoredEvent], View | None]] = deque(maxlen=MAX_UNWRITTEN)
        self._changed = threading.Condition()
        self._stopping = False
        self._pictures_until = math.inf
        self.active_at = time.monotonic()
        self.thread = threading.Thread(target=self._run, name="tercel-events", daemon=True)

    def add(self, events: Iterable[Mapping[str, Any]], view: View | None) -> None:
        """Returns at once."""
        with self._changed:
            has_room = len(self._waiting) < _MOST_PICTURES
            self._waiting.append(([dict(event) for event in events], view if has_room else None))
            self._changed.notify()

    def recent(self, camera: str | None, limit: int) -> Sequence[StoredEvent]:
        """Newest first."""
        with self._changed:
            return list(islice((e for e in self._recent if camera in (None, e["source"])), limit))

    def stop(self, seconds: float) -> bool:
        """Whether all waiting events were written in time. After half of it, snapshots stop."""
        with self._changed:
            self._stopping, self._pictures_until = True, time.monotonic() + seconds / 2
            self._changed.notify()
        self.thread.join(seconds)
        return not self.thread.is_alive()

    def _run(self) -> None:
        while self._waiting or not self._stopping:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._stopping, _IDLE_SECONDS)
                events, view = self._waiting.popleft() if self._waiting else ([], None)
            snapshot = _encode(view) if time.monotonic() < self._pictures_until else None
            for event in events:
                event = self._store.add(event, snapshot)
                with self._changed:
                    self._recent.appendleft(event)
                self._announce(event)
            self._store.flush()
            self.active_at = time.monotonic()


def _encode(view: View | None) -> bytes | None:
    try:
        return view.jpeg() if view else None
    except Exception as error:  # the event matters more than its picture
        log.warning("Cannot make a snapshot: %s", error)
        return None
