"""How much faster `Detector` is by default than with `as_exported=True`, on a clip's frames.

    python -m benchmarks.detector MODEL CLIP

A call is timed whole: resizing, the network, decoding and NMS. The two detectors take turns on
each frame, so that both see the same machine. Each figure is a median over all frames and rounds.
"""

import argparse
import statistics
import time

import tercel
from tercel.app.detection.finder import Finder
from tercel.app.options.detector import DetectorOptions
from tercel.app.timing import StageTimes

MODES = {"as exported": True, "default": False}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("clip")
    parser.add_argument("--frames", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()

    pictures = [frame.image for frame in tercel.frames(options.clip, max_frames=options.frames)]
    detectors = {
        name: tercel.Detector(options.model, as_exported=as_exported, threads=options.threads)
        for name, as_exported in MODES.items()
    }
    objects = {name: sum(len(find(p)) for p in pictures) for name, find in detectors.items()}
    seconds: dict[str, list[float]] = {name: [] for name in MODES}
    for _ in range(options.rounds):
        for picture in pictures:
            for name, detector in detectors.items():
                start = time.perf_counter()
                detector(picture)
                seconds[name].append(time.perf_counter() - start)

    height, width = pictures[0].shape[:2]
    print(f"{len(pictures)} frames of {width}x{height}, threads: {options.threads}")
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, as_exported in MODES.items():
        stages = StageTimes()
        given = DetectorOptions(
            model=options.model, as_exported=as_exported, threads=options.threads
        )
        finder = Finder.load(given, given, stages.timed)
        finder(tercel.Frame(pictures[0]))
        stages.seconds.clear()
        for picture in pictures:
            stages.timed("boxes", finder)(tercel.Frame(picture))
        means = ", ".join(f"{k} {1e3 * s / len(pictures):.2f}" for k, s in stages.seconds.items())
        print(
            f"{name:12} {1e3 * medians[name]:6.2f} ms  (means: {means});"
            f" {objects[name] / len(pictures):.1f} objects a frame"
        )
    print(f"The default is {medians['as exported'] / medians['default']:.2f}x as fast.")


if __name__ == "__main__":
    main()
