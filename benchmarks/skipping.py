"""What `--fps` and `--start` save by skipping frames, against decoding every one.

    python -m benchmarks.skipping VIDEO MODEL [--seconds 60] [--runs 3]

The video's first frames are scaled to 1080p, encoded as H.264 in several ways, and repeated to the
length. `tercel detect` then runs on one thread as a whole process, with and without skipping in
turns. Times are medians of CPU time, and so is the share, which is taken in each turn. The two
must write the same records.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import av

from tercel.common.cache_dir import cache_dir

ENCODED_FRAMES = 240  # a whole number of groups
SKIPPING = ["-m", "tercel"]
EVERYTHING = [
    "-c",
    "import runpy; from tercel.preprocess.sources.bitstream import codecs; codecs._READERS.clear();"
    " runpy.run_module('tercel', run_name='__main__')",
]


class Stream(NamedTuple):
    rate: Fraction
    group: int
    b_frames: int

    def __str__(self) -> str:
        b_frames = ", B-frames" if self.b_frames else ""
        return f"{float(self.rate):.4g} a second, groups of {self.group}{b_frames}"


def cases(seconds: int) -> list[tuple[Stream, str]]:
    exact, ntsc = Stream(Fraction(30), 30, 0), Stream(Fraction(30000, 1001), 30, 0)
    return [
        *((stream, f"--fps {fps}") for stream in (exact, ntsc) for fps in (1, 2)),
        (Stream(Fraction(30), 60, 3), "--fps 1"),
        (exact, f"--start {seconds - 0.5:g}"),
    ]


def encoded(video: Path, stream: Stream) -> Path:
    """At 8 Mbit/s, as a camera might. It is made once."""
    name = f"{video.stem}-{video.stat().st_size}-{stream.group}-{stream.b_frames}.mp4"
    target = cache_dir() / "benchmarks" / name
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".part")
    settings = f"keyint={stream.group}:scenecut=0:bframes={stream.b_frames}:bitrate=8000"
    with av.open(str(video)) as source, av.open(str(partial), "w", "mp4") as file:
        options = {"preset": "veryfast", "x264-params": settings}
        large = file.add_stream("libx264", 30, options, width=1920, height=1080)
        for number, frame in enumerate(islice(cycle(source.decode(video=0)), ENCODED_FRAMES)):
            picture = frame.reformat(1920, 1080, "yuv420p", interpolation="BICUBIC")
            picture.pts, picture.time_base = number, Fraction(1, 30)
            picture.pict_type = av.video.frame.PictureType.NONE
            file.mux(large.encode(picture))
        file.mux(large.encode(None))
    return partial.rename(target)


def repeat(clip: Path, rate: Fraction, frames: int, target: Path) -> None:
    with av.open(str(clip)) as source, av.open(str(target), "w") as file:
        stream = file.add_stream_from_template(source.streams.video[0])
        stream.time_base = Fraction(1, 30000)
        packets = [packet for packet in source.demux(video=0) if packet.size]
        for number, packet in enumerate(islice(cycle(packets), frames)):
            copy, first = av.Packet(bytes(packet)), number - number % len(packets)
            copy.pts, copy.dts = (first + t // packet.duration for t in (packet.pts, packet.dts))
            copy.stream, copy.time_base, copy.duration = stream, 1 / rate, 1
            copy.is_keyframe = packet.is_keyframe
            file.mux(copy)


def cpu_seconds(arguments: list[str]) -> tuple[float, bytes]:
    """And the records."""
    before = os.times()
    run = subprocess.run([sys.executable, *arguments], capture_output=True)
    after = os.times()
    if run.returncode:
        sys.exit(run.stderr.decode())
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system, run.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video", type=Path)
    parser.add_argument("model")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    print("| Frames | Options | Decoding all, s | Skipping, s | Share |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        clip = Path(folder, "clip.mp4")
        detect = ["detect", str(clip), "-m", options.model, "--threads", "1", "-o", "-"]
        for stream, flags in cases(options.seconds):
            repeat(encoded(options.video, stream), stream.rate, 30 * options.seconds, clip)
            cpu_seconds([*SKIPPING, *detect, "--max-frames", "2"])  # compiles the kernels
            turns = []
            for _ in range(options.runs):
                slow, expected = cpu_seconds([*EVERYTHING, *detect, *flags.split()])
                fast, records = cpu_seconds([*SKIPPING, *detect, *flags.split()])
                if records != expected:
                    sys.exit(f"The records differ for {stream}, with {flags}.")
                turns.append((slow, fast, fast / slow))
            slow, fast, share = map(statistics.median, zip(*turns, strict=True))
            print(f"| {stream} | `{flags}` | {slow:.1f} | {fast:.1f} | {share:.2f} |", flush=True)


if __name__ == "__main__":
    main()
