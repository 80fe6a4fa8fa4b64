"""The frames of a video, a photo, a pipe or a download, for as long as any can be decoded."""

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import av
from av.format import Flags

from tercel.preprocess.frame import Frame
from tercel.preprocess.sources.clock import LONGEST_GAP, LONGEST_PAUSE, Clock
from tercel.preprocess.sources.ffmpeg import container as header
from tercel.preprocess.sources.ffmpeg.pictures import FrameMaker, decoder_of
from tercel.preprocess.sources.ffmpeg.pyav_quirks import LateStreamError
from tercel.preprocess.sources.files import timestamps
from tercel.preprocess.sources.files.damage import DamageLog
from tercel.preprocess.sources.files.photo_damage import STRICT_CODECS, StrictDecoder, gif_is_cut
from tercel.preprocess.sources.soundtrack import Soundtrack
from tercel.preprocess.sources.source import DEFAULT_RATE, RATE_IS_ASSUMED, Source, SourceError

if TYPE_CHECKING:
    from tercel.preprocess.sources.files.http_file import HttpFile

log = logging.getLogger(__name__)

# These formats store only decoding times, so FFmpeg's guesses at pts are out of order.
_DECODE_ORDER_FORMATS = {"avi", "asf"}
# These formats state their length. For the others, FFmpeg estimates it.
_STATED_LENGTH_FORMATS = {"mov", "matroska", "flv", "avi"}
_MAX_READ_ERRORS = 100  # in a row
_SOUND_LAG = 2.0  # the most seconds of video to skip in search of the last frame's sound


class MediaFile(Source):
    def __init__(
        self,
        origin: "Path | HttpFile | None",
        name: str,
        *,
        sound: bool = False,
        threads: int = 1,
        quiet: bool = False,
        told: set[str] | None = None,
    ) -> None:
        """Open `origin`, or standard input for None, and decode its first frame.

        `quiet` leaves out warnings, for a file that was read before. `told` goes to `FrameMaker`.
        """
        self.name, self._quiet = name, quiet
        self._decoded = 0
        self._undecodable = 0  # packets, since the first frame
        self._true_rate: Fraction | None = None
        self._latest: dict[int, av.Packet[Any]] = {}
        with ExitStack() as resources:
            if not isinstance(origin, Path | None):
                resources.callback(origin.close)
                self._container, self._pipe = origin.open(), None
                self._http_file: HttpFile | None = origin
                self.is_still = header.is_photo(self._container, None) or (
                    self._container.format.name.endswith("_pipe")
                )
            else:
                self.files = [origin or 0]
                self._container, self._pipe = header.open_container(origin, name, resources)
                self._http_file = None
                self.is_still = header.is_photo(self._container, origin)
            is_gif = self._container.format.name == "gif" and not self._pipe
            self._is_cut_gif = is_gif and isinstance(origin, Path) and gif_is_cut(origin)
            self._stallable = self._pipe or self._http_file
            self._stream = stream = header.picture_stream(self._container, name)
            self.may_stall = self._stallable is not None
            self._damage = DamageLog(name, self.is_still, quiet)
            self.rate = stream.guessed_rate or stream.average_rate or DEFAULT_RATE
            self.expected_frames = 1 if self.is_still else self._guess_frame_count()
            self._time_base = stream.time_base or Fraction(1, 90000)
            self._clock = Clock(self._time_base, self._longest_gap())
            if sound and isinstance(heard := self._container.streams.best("audio"), av.AudioStream):
                self.sound = Soundtrack(heard, self._clock, self._read_on)

            is_strict = (
                header.is_bare(self._container) and stream.codec_context.name in STRICT_CODECS
            )
            decoder = decoder_of(
                stream, 1 if self.is_still or is_strict else threads, not self._pipe
            )
            self._decoder = StrictDecoder(decoder) if is_strict else decoder
            self._make_frame = FrameMaker(stream, name, quiet, told)
            self._packets = self._read_packets()
            self._frames = self._make_frames()
            self._first = next(self._frames, None)
            if self._first is None:
                raise SourceError(self._why_no_frames())
            self._warn_of_other_tracks()
            self._resources = resources.pop_all()

    def __iter__(self) -> Iterator[Frame]:
        first, self._first = self._first, None
        if first is not None:
            yield first
        del first
        if not self.is_still:
            yield from self._frames

    def retime(self, rate: Fraction) -> None:
        assert self._first is not None
        self.rate = self._true_rate = rate
        self._first.duration = float(1 / rate)
        if self.sound is not None:
            self.sound = None
            message = "The sound of %s is left out, since --source-fps would put it out of step."
            log.warning(message, self.name)

    def interrupt(self) -> None:
        if self._stallable:
            self._stallable.interrupt()

    def close(self) -> None:
        # These refer back to this object, and would keep the decoder alive until collected.
        self._frames = self._packets = iter(())
        self.sound = None
        self._resources.close()

    def _read_packets(self) -> Iterator["av.Packet[Any]"]:
        """The video packets. Audio packets go to the soundtrack on the way."""
        picture, sound = self._stream.index, self.sound.stream.index if self.sound else None
        errors = 0
        while errors < _MAX_READ_ERRORS:
            try:
                for packet in (self._http_file or self._container).demux():
                    if self._pipe and self._pipe.interrupted:
                        break
                    if not packet.size:
                        continue
                    errors, index = 0, packet.stream_index
                    if index == picture:
                        yield packet
                    elif self.sound and index == sound:
                        self.sound.add(packet)
                    self._latest[index] = packet
                break
            except LateStreamError:
                break
            except (av.FFmpegError, OSError):
                errors += 1
                self._note_damage()
        if self._pipe:
            self._pipe.raise_if_signalled()

    def _decode(self) -> Iterator[av.VideoFrame]:
        for packet in self._packets:
            if packet.is_corrupt:
                self._note_damage()
            yield from self._decode_packet(packet)
        yield from self._decode_packet(None)

    def _decode_packet(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        try:
            pictures = self._decoder.decode(packet)
        except av.FFmpegError as error:
            # A photo that max_pixels refuses shows only as this error, with no size known.
            has_size = self._stream.codec_context.width
            if self.is_still and isinstance(error, av.ArgumentError) and not has_size:
                raise SourceError(header.too_large(self.name)) from None
            self._note_damage()
            self._undecodable += self._decoded > 0
            return []
        if isinstance(self._decoder, StrictDecoder) and self._decoder.found_damage:
            self._note_damage()
        return pictures

    def _make_frames(self) -> Iterator[Frame]:
        by_dts = self._container.format.name in _DECODE_ORDER_FORMATS
        tick, nominal = float(self._time_base), float(1 / self.rate)
        by_wall_clock = timestamps.has_wall_clock(self._container)
        start: datetime | None = None
        for picture in self._decode():
            if not self._decoded:
                start = timestamps.start_timestamp(self._container, picture)
            elif self._decoded == 1:  # a single picture needs no rate
                self._warn_of_no_rate()
            # FFmpeg may give a wall clock's frames a duration of one tick, whatever their rate.
            is_stated = picture.duration > 0 and not by_wall_clock
            duration = picture.duration * tick if is_stated else nominal
            ticks = picture.dts if by_dts else picture.best_effort_timestamp
            time = self._clock.place(ticks, duration)
            index = self._decoded
            if by_wall_clock and not self._true_rate:  # at every frame, since clocks get set
                start = timestamps.wall_clock_time(-self._clock.offset)
            if self._true_rate:
                time, duration = self._next_time(), float(1 / self._true_rate)
            self._decoded += 1
            if picture.is_corrupt:
                self._damage.note(index, time)
            self._damage.tell_first()
            timestamp = start and start + timedelta(seconds=time)
            yield self._make_frame(picture, index, time, timestamp, duration)
        if self._http_file and self._decoded:
            self._http_file.raise_if_broken()
        if self._decoded and not (self._stallable and self._stallable.interrupted):
            self._report_end(nominal)

    def _longest_gap(self) -> float:
        if timestamps.has_wall_clock(self._container):
            return LONGEST_PAUSE
        may_restart = Flags.ts_discont in Flags(self._container.format.flags)
        return LONGEST_GAP if may_restart else math.inf

    def _warn_of_no_rate(self) -> None:
        is_stated = self._stream.codec_context.framerate or not header.is_bare(self._container)
        if not (is_stated or self._true_rate or self._quiet):
            log.warning(RATE_IS_ASSUMED, self.name, float(self.rate))

    def _warn_of_other_tracks(self) -> None:
        others = header.other_tracks(self._container, self._stream)
        if others and not (self.is_still or self._quiet):
            log.warning(
                "%s has %d video tracks, and only one is read: stream %d. Copy another to a file of"
                " its own, as `ffmpeg -i IN -map 0:%d -c copy OUT.mkv` does.",
                self.name,
                len(others) + 1,
                self._stream.index,
                others[0].index,
            )

    def _read_on(self) -> bool:
        """Skip one video packet to reach the sound after it. False means to stop."""
        packet = None if self.may_stall else next(self._packets, None)
        if packet is None or packet.dts is None:
            return False
        time = float(packet.dts * self._time_base) + self._clock.offset
        return time < self._clock.next_time + _SOUND_LAG

    def _next_time(self) -> float:
        if self._true_rate:
            return float((self._decoded + self._undecodable) / self._true_rate)
        return self._clock.next_time

    def _note_damage(self) -> None:
        self._damage.note(self._decoded, self._next_time())

    def _report_end(self, frame_seconds: float) -> None:
        if self._is_cut_gif:
            self._note_damage()
        self._damage.tell_rest()
        if self._container.format.name.split(",")[0] not in _STATED_LENGTH_FORMATS:
            return
        stated = (self._container.duration or 0) / av.time_base
        ends = [
            float(((packet.pts or 0) + (packet.duration or 0)) * (packet.time_base or 0))
            for packet in self._latest.values()
        ]
        reached = max(self._clock.next_time - self._clock.offset, *ends)
        if reached < stated - max(0.25, 3 * frame_seconds):
            scale = self._next_time() / self._clock.next_time  # 1 unless it was retimed
            self._damage.tell_cut_off(self._decoded - 1, self._next_time(), stated * scale)

    def _guess_frame_count(self) -> int | None:
        seconds = (self._container.duration or 0) / av.time_base
        return self._stream.frames or round(seconds * self.rate) or None

    def _why_no_frames(self) -> str:
        if self._http_file and self._container.format.name.startswith("mov"):
            return (
                f"{self.name} has its index at the end, and its server cannot skip there;"
                " download it and give its path."
            )
        if self._pipe and self._container.format.name.startswith("mov"):
            return (
                "This MP4 or MOV file has its index at the end, so it cannot be read from a pipe;"
                " give its path instead."
            )
        return f"No picture in {self.name} can be decoded; it is damaged or not what its name says."
