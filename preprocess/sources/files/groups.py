"""A video's groups of pictures, and the frames that each is certain to give if it is decoded.

A packet is not always a frame, and its timestamp is not always that frame's. So a group promises
its frames only where the codec's headers and the container agree in every respect.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import av

from tercel.preprocess.sources.bitstream.codecs import HeaderReader
from tercel.preprocess.sources.bitstream.header import Header
from tercel.preprocess.sources.files.decoder import FileDecoder, Shown, is_tag

# A longer group is not held in memory, but decoded as it comes.
MOST_BYTES = 48 << 20
MOST_PACKETS = 4000


@dataclass(eq=False, slots=True)
class Coded:
    """A picture, still compressed."""

    packet: "av.Packet[Any]"
    header: Header

    @property
    def timing(self) -> Shown:
        packet = self.packet
        return Shown(packet.dts if is_tag(packet.pts) else packet.pts, packet.duration or 0)


class Group(NamedTuple):
    """The pictures from one key frame up to the next."""

    coded: list[Coded]  # in the order of decoding
    shown: list[Coded]  # in the order of showing, without those that an edit list hides


class GroupReader:
    """Gives each group that promises its frames, and the bare packets of any other.

    Once `must_be_prompt` says so, each packet is given as it comes.
    """

    def __init__(
        self,
        packets: Iterable["av.Packet[Any]"],
        decoder: FileDecoder,
        must_be_prompt: Callable[[], bool],
    ) -> None:
        self._packets, self._decoder, self._must_be_prompt = packets, decoder, must_be_prompt
        self._last_order: int | None = None  # the highest in the group before
        self._last_pts: int | None = None

    def __iter__(self) -> Iterator["Group | av.Packet[Any]"]:
        header_of = HeaderReader(self._decoder.context)
        held: list[Coded] = []
        size = 0
        for packet in self._packets:
            self._decoder.tag(packet)
            header = None if self._must_be_prompt() else header_of(packet)
            if header and not header.is_key and is_tag(packet.pts) and packet.dts is not None:
                # A gap would make FFmpeg hold pictures back from then on, and so change their dts.
                header = header._replace(is_reference=True)
            if header is None:
                starts_group = packet.is_keyframe
            else:
                starts_group = header.is_entry or (header.is_key and packet.is_keyframe)
            # A picture without a header may make the decoder discard those before it.
            must_end = header is None or size > MOST_BYTES or len(held) >= MOST_PACKETS
            if held and (starts_group or must_end):
                yield from self._close(held, starts_group and header is not None)
                held, size = [], 0
            if header and (held or starts_group):
                held.append(Coded(packet, header))
                size += packet.size
            else:
                if starts_group:
                    self._last_order = self._last_pts = None
                self._pass(packet, header)
                yield packet
        if held:
            yield from self._close(held, is_whole=True)

    def _close(self, coded: list[Coded], is_whole: bool) -> Iterator["Group | av.Packet[Any]"]:
        in_order = sorted(coded, key=lambda picture: picture.header.order)
        shown = [picture for picture in in_order if not picture.packet.is_discard]
        promises = is_whole and self._is_in_order(coded, in_order) and self._is_timed(shown)
        self._last_order = self._last_pts = None
        for picture in coded:
            self._pass(picture.packet, picture.header)
        if promises:
            yield Group(coded, shown)
        else:
            yield from (picture.packet for picture in coded)

    def _pass(self, packet: "av.Packet[Any]", header: Header | None) -> None:
        """Note how far a group reaches, since the next must follow it."""
        if header:
            self._last_order = _higher(header.order, self._last_order)
        if packet.pts is not None and not packet.is_discard:
            self._last_pts = _higher(packet.pts, self._last_pts)

    def _is_in_order(self, coded: list[Coded], in_order: list[Coded]) -> bool:
        """Whether the decoder will give every picture, and after those of the group before."""
        orders = [picture.header.order for picture in in_order]
        if not (coded[0].header.is_idr or self._last_order is None):
            orders.insert(0, self._last_order)
        # It holds back only so many. A picture that more overtake comes too late, and is dropped.
        place = {picture: place for place, picture in enumerate(in_order)}
        overtaken = max(number - place[picture] for number, picture in enumerate(coded))
        return _rises(orders) and overtaken <= self._decoder.context.reorder_depth

    def _is_timed(self, shown: list[Coded]) -> bool:
        """Whether each picture will have its own packet's time."""
        if all(is_tag(picture.packet.pts) for picture in shown):
            # A picture's dts is that of the packet which makes the decoder give it.
            is_held_back = self._decoder.context.reorder_depth > 0
            return not is_held_back or all(picture.packet.dts is None for picture in shown)
        stamps = [picture.packet.pts for picture in shown]
        known = [pts for pts in stamps if pts is not None and not is_tag(pts)]
        before = [] if self._last_pts is None else [self._last_pts]
        return len(known) == len(stamps) and _rises(before + known)


def _rises(numbers: list[int]) -> bool:
    return all(first < second for first, second in pairwise(numbers))


def _higher(number: int, other: int | None) -> int:
    return number if other is None else max(number, other)
