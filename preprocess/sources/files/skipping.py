"""Giving the same frames as decoding everything would, with pictures only where they are wanted.

For each group that promises its frames:

1. A forecast places them on a copy of the timeline, which tells the wanted ones.
2. Those are decoded, with the references that come before the last of them.
3. The references after it are owed. They are decoded after all if the next group needs them, and
   otherwise dropped: the decoder then gives up what it holds, and starts afresh.

Frames wait in `_pending`, in the order of showing, until they or a later one leave the decoder.

All that is only done while in step: while every frame to come out is pending. Any other packet, or
any damage, ends that. The next group is then decoded whole, on trial, and the first of its pictures
that comes out as promised proves that we are in step again.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import av

from tercel.preprocess.sources.files.decoder import FileDecoder, Shown
from tercel.preprocess.sources.files.groups import Coded, Group, GroupReader

Forecast = Callable[[Shown], bool]  # is given the frames to come, and says which are wanted
_MOST_PENDING = 250  # beyond this, frames stop waiting for a picture that the decoder holds back


@dataclass(slots=True)
class _Pending:
    timing: Shown
    pts: int | None
    is_on_trial: bool
    is_sent: bool = False


class Skipper:
    """`forecast` starts one, from the frames that have been given so far."""

    def __init__(self, decoder: FileDecoder, forecast: Callable[[], Forecast]) -> None:
        self._decoder, self._start_forecast = decoder, forecast
        self._forecast: Forecast | None = None
        self._pending: deque[_Pending] = deque()
        self._owed: list[tuple[Coded, _Pending | None]] = []
        self._is_in_step = self._holds_pictures = False
        self._wants_first = True

    def frames(self, groups: GroupReader) -> Iterator[Shown]:
        for number, item in enumerate(groups):
            if isinstance(item, Group):
                self._is_in_step |= number == 0 and _starts_cleanly(item)
                yield from self._decode_group(item)
            else:
                yield from self._pay()
                yield from self._release_unsent()
                self._lose_step()
                yield from self._send(item)
        yield from self._restart()

    def _decode_group(self, group: Group) -> Iterator[Shown]:
        is_on_trial = not self._is_in_step
        needed = _needed(group, self._wanted(group))
        needs_earlier = not group.coded[0].header.is_entry or any(
            picture.header.is_leading for picture in needed
        )
        if needs_earlier or is_on_trial:
            yield from self._pay()
        elif self._owed or len(self._pending) > _MOST_PENDING:
            yield from self._restart()
        yield from self._release_unsent()

        entries = {p: _Pending(p.timing, p.packet.pts, is_on_trial) for p in group.shown}
        self._pending.extend(entries.values())
        passed: list[Coded] = []  # since the last that was sent
        for picture in group.coded:
            # After damage, a wanted frame may be missing, and the next must take its place.
            can_replace = needs_earlier or is_on_trial or not picture.header.is_leading
            if picture in needed or (can_replace and not self._is_in_step):
                if entry := entries.get(picture):
                    entry.is_sent = True
                yield from self._send(picture.packet)
            elif picture.header.is_reference and not picture.header.is_leading:
                passed.append(picture)
        self._owed = [(picture, entries.get(picture)) for picture in passed]

    def _wanted(self, group: Group) -> set[Coded]:
        if not self._is_in_step:
            return set(group.coded)
        if self._forecast is None:
            self._forecast = self._start_forecast()
            for entry in self._pending:
                self._forecast(entry.timing)
        wanted = {picture for picture in group.shown if self._forecast(picture.timing)}
        # The first picture shows that the file can be read, and may hold its clock time. The first
        # packet may name an encoder whose bugs the decoder must imitate.
        if self._wants_first and group.shown:
            self._wants_first = False
            wanted |= {group.shown[0], group.coded[0]}
        return wanted

    def _pay(self) -> Iterator[Shown]:
        owed, self._owed = self._owed, []
        for picture, entry in owed:
            if entry:
                entry.is_sent = True
            yield from self._send(picture.packet)

    def _restart(self) -> Iterator[Shown]:
        """Drop what is owed, and give all that is pending."""
        self._owed = []
        if self._holds_pictures:
            yield from self._send(None)
            self._decoder.reset()
        while self._pending:
            yield from self._release()

    def _send(self, packet: "av.Packet[Any] | None") -> Iterator[Shown]:
        damage_before = self._decoder.damage_count
        pictures = self._decoder.decode(packet)
        self._holds_pictures = packet is not None
        if self._decoder.damage_count > damage_before:
            self._lose_step()
        for picture in pictures:
            yield from self._receive(picture)

    def _receive(self, picture: av.VideoFrame) -> Iterator[Shown]:
        """The picture, after the frames that come before it."""
        shown, self._wants_first = self._decoder.shown(picture), False
        if picture.is_corrupt:
            self._lose_step()
        own = next((e for e in self._pending if e.is_sent and e.pts == picture.pts), None)
        while self._pending and self._pending[0] is not own:
            if own is None and self._pending[0].is_on_trial:
                break  # the picture is from before the trial
            yield from self._release()
        if self._pending and self._pending[0] is own:
            self._pending.popleft()
            if not own.is_on_trial:
                shown = own.timing._replace(picture=picture)
            elif shown._replace(picture=None) == own.timing:
                self._is_in_step = True
                for entry in self._pending:
                    entry.is_on_trial = False
            else:
                self._lose_step()
        yield shown

    def _release_unsent(self) -> Iterator[Shown]:
        """With nothing owed, these need wait no longer, and damage is then placed after them."""
        while self._pending and not self._pending[0].is_sent:
            yield self._pending.popleft().timing

    def _release(self) -> Iterator[Shown]:
        """The first pending frame has no picture. If it should have, it is lost, and no frame."""
        entry = self._pending.popleft()
        if entry.is_sent:
            self._lose_step()
        else:
            yield entry.timing

    def _lose_step(self) -> None:
        self._is_in_step, self._forecast = False, None
        while self._pending and self._pending[-1].is_on_trial:
            self._pending.pop()


def _starts_cleanly(group: Group) -> bool:
    """Whether a file's first group needs no trial. A lone JPEG does: it may be half a frame."""
    key = group.coded[0].header
    return key.is_entry and key.is_reference and not any(p.header.is_leading for p in group.coded)


def _needed(group: Group, wanted: set[Coded]) -> set[Coded]:
    """The wanted pictures, and all that they may refer to within their group."""
    needed: set[Coded] = set()
    needs_leading = False
    for picture in reversed(group.coded):
        header = picture.header
        may_serve = needs_leading if header.is_leading else bool(needed)
        if picture in wanted or (header.is_reference and may_serve):
            needed.add(picture)
            needs_leading |= header.is_leading
    return needed
