"""A video's sound, still compressed, held until a writer has caught up with it."""

import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import av

from tercel.preprocess.sources.clock import LONGEST_GAP, Clock

log = logging.getLogger(__name__)

_SLACK = 1.0  # seconds by which sound and picture may lie apart in a file


@dataclass
class Sound:
    """One packet. It can be decoded only once, so its samples are kept for other writers."""

    packet: "av.Packet[Any]"
    samples: list[av.AudioFrame] | None = None


class Soundtrack:
    """The reader adds packets as it meets them, and the writing thread takes them.

    Args:
        limit: No packet that starts from this time on is given.

    Attributes:
        origin: The time of the first frame that is used, from which packets' timestamps count.
    """

    def __init__(
        self, stream: av.AudioStream, clock: Clock, read_on: Callable[[], bool], limit: float
    ) -> None:
        self.origin, self._limit = 0.0, limit
        self.stream = stream
        self._clock = clock
        self._read_on = read_on
        self._packets: deque[av.Packet[Any]] = deque()
        self._offset: float | None = None
        self._end: float | None = None
        self._warned = False

    def add(self, packet: "av.Packet[Any]") -> None:
        self._packets.append(packet)

    def pass_over(self, time: float) -> None:
        """Until a frame is used: drop what lies well before this one, or it would fill memory."""
        self.take(time - _SLACK)
        self.origin = time

    def take(self, until: float) -> list[Sound]:
        """The packets that start before `until`, on the frames' clock."""
        taken = []
        while self._packets:
            packet = self._packets[0]
            tick = float(packet.time_base)
            if self._first_is_out_of_place():
                self._packets.popleft()
                continue
            start = self._start_of(packet, tick)
            if (
                until == math.inf
                and start > max(self._end or 0, self._clock.next_time) + LONGEST_GAP
            ):
                break  # so long after all else that its timestamp must be damaged
            if start >= min(until, self._limit):
                break
            packet.pts = packet.dts = round((start - self.origin) / tick)
            self._end = start + (packet.duration or 0) * tick
            taken.append(Sound(self._packets.popleft()))
        return taken

    def take_last(self, until: float) -> list[Sound]:
        """As `take`, once no more frames are wanted: sound may lie after its frames in the file."""
        taken = self.take(until)
        while min(until, self._limit) < math.inf and not self._packets and self._read_on():
            taken += self.take(until)
        return taken

    def decode(self, sound: Sound) -> list[av.AudioFrame]:
        if sound.samples is None:
            try:
                sound.samples = self.stream.decode(sound.packet)
            except av.FFmpegError:
                sound.samples = []
                if not self._warned:
                    self._warned = True
                    log.warning("Some of the sound is damaged, and is replaced by silence.")
        return sound.samples

    def _first_is_out_of_place(self) -> bool:
        """Whether the first timestamp alone is far ahead. If kept, it would hold up the rest."""
        if len(self._packets) < 2 or self._end is None or self._offset is None:
            return False
        first, second = (
            float((self._packets[i].pts or 0) * self._packets[i].time_base) + self._offset
            for i in (0, 1)
        )
        return first > self._end + _SLACK > second > self._end - _SLACK

    def _start_of(self, packet: "av.Packet[Any]", tick: float) -> float:
        if packet.pts is None:
            return self._end or 0.0
        stated = packet.pts * tick
        if self._offset is None:
            self._offset = self._clock.offset
        if self._end is not None:
            jump = stated + self._offset - self._end
            if jump < -_SLACK / 2 or (jump > LONGEST_GAP and self._offset != self._clock.offset):
                # The file's clock restarted. Take the picture's new offset if that fits the sound.
                follows = abs(stated + self._clock.offset - self._end) < _SLACK
                self._offset = self._clock.offset if follows else self._end - stated
        return stated + self._offset
