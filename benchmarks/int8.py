"""What `tercel quantize` costs and gains: AP, and the time of a detector call on one thread.

    python -m benchmarks.int8 $TERCEL_CORPUS [--calibrate video/cars_overhead_432p.mp4]

Each model is calibrated by the command itself, and scored on the corpus's COCO photos. Float and
int8 then take turns on a frame of a clip, with each instruction set that is named. Times are the
thread's own, and the least of all runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tercel

MODELS = (
    "onnx/yolox_nano_float_416.onnx",
    "onnx/picodet_s_float_416.onnx",
    "models/yolov8n_nchw_float_320.tflite",
    "onnx/yolov8n_float_640.onnx",
)
CLIP = "video/dashcam_720p.mp4"


def command(*arguments: object) -> tuple[dict, float, float]:
    """The JSON that a command prints, its seconds of CPU, and its peak memory in MB."""
    line = [sys.executable, "-m", "tercel", *map(str, arguments), "--threads", "1", "--json", "-q"]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"tercel {arguments[0]} failed.")
    return json.loads(printed), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def least_ms(models: list[Path], frame: tercel.Frame, runs: int) -> list[float]:
    detectors = [tercel.Detector(model, threads=1) for model in models]
    least = [float("inf")] * len(models)
    for _ in range(runs):
        for place, detector in enumerate(detectors):
            detector(frame)  # to fill the caches again
            start = time.thread_time()
            detector(frame)
            least[place] = min(least[place], 1e3 * (time.thread_time() - start))
    return least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--calibrate", default="calibration")
    parser.add_argument("--isas", nargs="*", default=["avx512vnni", "avx512", "avx2"])
    parser.add_argument("--runs", type=int, default=60)
    options = parser.parse_args()
    corpus = options.corpus
    coco = "--coco", corpus / "coco/instances.json", "--images", corpus / "coco/images"
    frame = next(tercel.frames(corpus / CLIP))

    headings = "Model", "Float AP", "Int8 AP", "Left in float", "Quantising", *options.isas
    print(f"| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for model in (corpus / name for name in options.models):
        os.environ.pop("TERCEL_ISA", None)
        with tempfile.TemporaryDirectory() as folder:
            recipe, footage = Path(folder, "int8.yaml"), corpus / options.calibrate
            report, seconds, peak = command("quantize", model, "--calibrate", footage, "-o", recipe)
            scored = command("eval", model, recipe, *coco, "--iou", 0.6)[0]["models"]
            cells = [f"`{model.name}`", *(f"{each['ap']:.3f}" for each in scored)]
            cells += [str(len(report["float_layers"])), f"{seconds:.0f} s, {peak:.0f} MB"]
            for isa in options.isas:
                os.environ["TERCEL_ISA"] = isa
                slow, fast = least_ms([model, recipe], frame, options.runs)
                cells.append(f"{slow:.1f} / {fast:.1f} = {slow / fast:.2f}x")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
