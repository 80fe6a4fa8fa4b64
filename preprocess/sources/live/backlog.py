"""The packets that wait for the decoder, kept from ever becoming a long queue.

A packet can be dropped only with all that follow it up to a key frame, which may be seconds away.
So a decoder that is a little late first gets the chance to catch up.
"""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import av

LATE_SECONDS = 0.25  # beyond this delay, a new key frame replaces the backlog
HOPELESS_SECONDS = 1.0  # beyond this, all is dropped until the next key frame
_MOST_PACKETS = 1000  # against a sender that does not pace itself


class Arrival(NamedTuple):
    packet: "av.Packet[Any]"
    time: float
    follows_gap: bool  # the decoder must forget what came before


class Backlog:
    """Starts at a key frame, since earlier packets would decode to grey or smeared pictures.

    Args:
        drop: Called with the number of packets discarded.
    """

    def __init__(self, drop: Callable[[int], None]) -> None:
        self._drop = drop
        self._changed = threading.Condition()
        self._waiting: deque[Arrival] = deque()
        self._wants_key = True
        self._has_started = self._closed = False

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, packet: "av.Packet[Any]", is_key: bool, now: float) -> None:
        with self._changed:
            delay = now - self._waiting[0].time if self._waiting else 0.0
            limit = LATE_SECONDS if is_key else HOPELESS_SECONDS
            if delay > limit or len(self._waiting) >= _MOST_PACKETS:
                self._drop(len(self._waiting))
                self._waiting.clear()
                self._wants_key = True
            if self._wants_key and not is_key:
                self._drop(int(self._has_started))
                return
            self._waiting.append(Arrival(packet, now, self._wants_key and self._has_started))
            self._wants_key, self._has_started = False, True
            self._changed.notify()

    def take(self, only_newest: bool) -> Arrival | None:
        """The next packet, or None once the backlog is closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            while only_newest and len(self._waiting) > 1:
                self._waiting.popleft()
                self._drop(1)
            return self._waiting.popleft() if self._waiting else None

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
