"""Leaving undecoded what `fps` will not take from a camera, without delaying what it will.

A camera cannot be read ahead. But a picture that nothing refers to can be dropped as it comes, and
so can the rest of a group if the next key frame is due before the next wanted frame. That is only a
forecast, so those packets are held until the key frame is there, and decoded if it is late.
"""

from collections import deque
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import av

from tercel.preprocess.sources.bitstream.header import Header
from tercel.preprocess.sources.live.backlog import Arrival
from tercel.preprocess.sources.live.source import LiveSource

_KEYS_KEPT, _KEYS_NEEDED = 5, 3  # to forecast the next
_MOST_HELD = 1000


class LiveSkipper:
    """`tick` is the seconds in a unit of the packets' timestamps, or 0 if those mean nothing."""

    def __init__(
        self,
        source: LiveSource,
        header_of: Callable[["av.Packet[Any]"], Header | None],
        tick: float,
    ) -> None:
        self._source, self._header_of, self._tick = source, header_of, tick
        self._held: list[Arrival] = []
        self._key_times: deque[float] = deque(maxlen=_KEYS_KEPT)

    def to_decode(self, arrival: Arrival) -> list[Arrival]:
        """What to decode now that this packet has come. Give it every packet, in order."""
        header, pts = self._header_of(arrival.packet), arrival.packet.pts
        stated = pts * self._tick if self._tick and pts is not None else None
        now = arrival.time if stated is None else stated
        is_idr = header is not None and header.is_idr
        if is_idr or arrival.follows_gap:
            self._source.pass_over(len(self._held))
            self._held = []
        if is_idr:
            self._key_times.append(now)

        early = self._source.seconds_early(stated, arrival.time)
        is_timed = stated is not None or not self._tick
        if header and is_timed and early > 0:
            if not header.is_reference:
                self._source.pass_over(1)
                return []
            if self._key_is_due(now, now + early) and len(self._held) < _MOST_HELD:
                self._held.append(arrival)
                return []
        held, self._held = self._held, []
        return [*held, arrival]

    def _key_is_due(self, now: float, wanted: float) -> bool:
        """Whether the next key frame should come between these times, to half a frame."""
        if len(self._key_times) < _KEYS_NEEDED:
            return False
        longest = max(second - first for first, second in pairwise(self._key_times))
        slack = 0.5 / self._source.rate
        return now - slack < self._key_times[-1] + longest < wanted + slack
