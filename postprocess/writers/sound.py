"""The source's sound in an annotated video: copied where players accept it, or else as AAC."""

from collections.abc import Iterable, Iterator
from typing import Any

import av
from av.container import OutputContainer
from av.filter import Graph

from tercel.preprocess.sources.clock import LONGEST_GAP
from tercel.preprocess.sources.soundtrack import Sound, Soundtrack

_COPIED = {"mp4": {"aac", "mp3"}, "matroska": {"aac", "ac3", "flac", "mp3", "opus", "vorbis"}}
_AAC_RATES = (44100, 48000)
# MP4 gives a packet's length 31 bits of ticks, and FFmpeg aborts the process past that. So the last
# packet before a long gap is repeated this often.
_LONGEST_PACKET_SECONDS = 3600


class SoundWriter:
    def __init__(self, container: OutputContainer, track: Soundtrack) -> None:
        self._container = container
        self._track = track
        heard = track.stream
        self._copies = _can_copy(heard.codec_context, container.format.name)
        self._last_pts: int | None = None
        self._latest: tuple[bytes, int] | None = None  # the packet last written, and its pts
        self._resampler: Graph | None = None
        self._form: tuple[str, str, int] | None = None
        if self._copies:
            self._stream = container.add_stream_from_template(heard)
        else:
            decoder = heard.codec_context
            decoder.thread_count = 1
            rate = decoder.sample_rate if decoder.sample_rate in _AAC_RATES else 48000
            layout = "mono" if decoder.channels == 1 else "stereo"
            self._stream = container.add_stream("aac", rate, layout=layout)

    @staticmethod
    def can_read(heard: av.AudioStream) -> bool:
        decoder = heard.codec_context
        return decoder is not None and decoder.sample_rate > 0 and decoder.channels > 0

    def write(self, sounds: Iterable[Sound]) -> None:
        for sound in sounds:
            packet = sound.packet
            assert packet.pts is not None
            # One packet before the start stays, since decoders need it to prime themselves.
            if packet.pts + (packet.duration or 0) < 0:
                continue
            if not self._copies:
                self._transcode(self._track.decode(sound))
            elif self._last_pts is None or packet.pts > self._last_pts:
                self._last_pts = packet.pts
                self._bridge_gap(packet)
                # Muxing rewrites a packet's stream and times, and other outputs share this one.
                self._mux_copy(bytes(packet), packet.pts, packet)

    def flush(self) -> None:
        if not self._copies:
            self._encode(self._resample(None))
            self._mux_encoded(None)

    def _bridge_gap(self, packet: "av.Packet[Any]") -> None:
        """Call this before each packet is written."""
        assert packet.pts is not None
        if self._latest is not None and self._container.format.name == "mp4":
            data, pts = self._latest
            step = round(_LONGEST_PACKET_SECONDS / packet.time_base)
            for repeat in range(pts + step, packet.pts, step):
                self._mux_copy(data, repeat, packet)
        self._latest = bytes(packet), packet.pts

    def _mux_copy(self, data: bytes, pts: int, like: "av.Packet[Any]") -> None:
        copy = av.Packet(data)
        copy.stream, copy.time_base = self._stream, like.time_base
        copy.pts, copy.dts, copy.duration = pts, pts, like.duration
        copy.is_keyframe = True
        self._container.mux(copy)

    def _mux_encoded(self, sound: av.AudioFrame | None) -> None:
        for packet in self._stream.encode(sound):
            self._bridge_gap(packet)
            self._container.mux(packet)

    def _transcode(self, sounds: list[av.AudioFrame]) -> None:
        rate = self._stream.codec_context.sample_rate
        for sound in sounds:
            form = (sound.format.name, sound.layout.name, sound.sample_rate)
            # Hours of silence would have to be made in one piece, so a long gap stays a gap.
            start = round((sound.time or 0) * rate)
            skips = start - (self._last_pts or 0) > LONGEST_GAP * rate
            if skips or form != self._form:
                self._encode(self._resample(None))
                if skips:
                    self._last_pts = start
                self._form, self._resampler = form, self._make_resampler(sound)
            self._encode(self._resample(sound))

    def _make_resampler(self, sound: av.AudioFrame) -> Graph:
        """`async` fills gaps with silence and trims overlaps, which keeps the sound in sync."""
        encoder = self._stream.codec_context
        rate, layout = encoder.sample_rate, encoder.layout.name
        first = round((self._last_pts or 0) * sound.sample_rate / rate)  # in samples that go in
        graph = Graph()
        graph.threads = 1
        graph.link_nodes(
            graph.add_abuffer(
                sample_rate=sound.sample_rate,
                format=sound.format,
                layout=sound.layout,
                time_base=sound.time_base,
            ),
            graph.add("aresample", f"{rate}:async=1:first_pts={first}"),
            graph.add("aformat", f"sample_fmts=fltp:channel_layouts={layout}"),
            graph.add("abuffersink"),
        ).configure()
        return graph

    def _resample(self, sound: av.AudioFrame | None) -> Iterator[av.AudioFrame]:
        if self._resampler is None:
            return
        self._resampler.push(sound)
        while True:
            try:
                resampled = self._resampler.pull()
            except (av.BlockingIOError, av.EOFError):
                return
            assert isinstance(resampled, av.AudioFrame)
            yield resampled

    def _encode(self, sounds: Iterable[av.AudioFrame]) -> None:
        for sound in sounds:
            sound.pts = self._last_pts or 0
            self._last_pts = sound.pts + sound.samples
            self._mux_encoded(sound)


def _can_copy(decoder: av.AudioCodecContext, container: str) -> bool:
    codec = decoder.codec.canonical_name
    if codec == "aac" and not decoder.extradata:
        return False  # MPEG-TS has the set-up in each packet; MP4 and Matroska need a header
    if codec == "mp3" and decoder.sample_rate < 16000:
        return False  # MP4 has no code for these rates
    return codec in _COPIED[container]
