"""The AP of the corpus's ONNX detectors, beside that of the same files in ONNX Runtime.

    python -m benchmarks.accuracy "$TERCEL_CORPUS"

Both use NMS by class at IoU 0.6, if the model needs any, and keep at most 100 objects. It fails if
Tercel falls more than 0.01 short, which is what decoding the JPEGs with another library can cost.
"""

import argparse
import logging
import sys
from pathlib import Path

from tercel.app.detection.finder import Finder
from tercel.app.detection.loaded_model import LoadedModel
from tercel.app.options.detector import FilterOptions, ModelOptions
from tercel.app.tools.evaluation.accuracy import evaluate
from tercel.app.tools.evaluation.annotations import read_annotations

# The lowest score kept, and the AP that was recorded with ONNX Runtime 1.32.
RECORDED = {
    "yolox_nano_float_416": (0.01, 0.284),
    "picodet_s_float_416": (0.05, 0.326),
    "deimv2_atto_float_320": (0.01, 0.250),
    "yolov5n_fp16_640": (0.01, 0.300),
    "yolov8n_float_640": (0.01, 0.374),
    "yolo11n_qdq_320": (0.01, 0.228),  # without its last quantiser, which leaves it 0.122
}
SLACK = 0.01


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    corpus = parser.parse_args().corpus
    logging.getLogger("tercel").setLevel(logging.ERROR)
    annotations = read_annotations(corpus / "coco/instances.json", corpus / "coco/images")

    short = []
    print(f"{'':24} Tercel  ONNX Runtime")
    for name, (score, recorded) in RECORDED.items():
        model = LoadedModel(ModelOptions(model=corpus / f"onnx/{name}.onnx"))
        iou = 0.6 if model.variants.nms.uses_iou else None
        finder = Finder(model, FilterOptions(score=score, iou=iou, max_detections=100))
        ap = evaluate(finder, annotations).ap
        print(f"{name:24} {ap:6.3f}  {recorded:12.3f}", flush=True)
        if ap < recorded - SLACK:
            short.append(name)
    if short:
        sys.exit(f"More than {SLACK} short: {', '.join(short)}")


if __name__ == "__main__":
    main()
