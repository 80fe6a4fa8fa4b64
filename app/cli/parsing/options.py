"""The options that several commands share, each declared once.

A command takes one option by annotating a parameter with its alias, or a whole group by
annotating one with the group's class:

    def command(model: ModelArgument, detector: DetectorOptions, executor: ExecutorOptions) -> None:
        Detector(model, **detector.keywords(), **executor.keywords())
"""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from tercel.app.cli.parsing.declaring import Argument, Option, OptionGroup

_detector = partial(Option, section="Detector")
_executor = partial(Option, section="Executor")
_pipeline = partial(Option, section="Pipeline")
_source = partial(Option, section="Source")
_MODEL = "A .tflite file, a recipe, a URL, or a name from `tercel models`."

ModelArgument = Annotated[str, Argument("MODEL", _MODEL)]
ModelArguments = Annotated[list[str], Argument("MODEL...", _MODEL)]
Model = Annotated[
    str | None, _detector("-m --model", "MODEL", f"{_MODEL} Default: ssd-mobilenet-v1.")
]
Labels = Annotated[
    Path | None, _detector("--labels", "FILE", "Class names. Default: the model's own.")
]
Score = Annotated[
    float | None,
    _detector("--score", "S", "The lowest score kept. Default: 0.4.", is_fraction=True),
]
Iou = Annotated[
    float | None,
    _detector(
        "--iou", "IOU", "Overlap that makes a duplicate. Default: the model's.", is_fraction=True
    ),
]
Classes = Annotated[
    str | None, _detector("--classes", "A,B", "Keep only these classes, by name or id.")
]
MaxDetections = Annotated[
    int | None, _detector("--max-detections", "N", "The most objects in a frame. Default: 300.")
]
InputSize = Annotated[int | None, _detector("--input-size", "N", "Run a YOLO with this long side.")]
AsExported = Annotated[
    bool, _detector("--as-exported", None, "Run the whole graph at its own input size.")
]
Tiles = Annotated[
    bool, _detector("--tiles", None, "Also look at overlapping tiles, for small objects.")
]
Backend = Annotated[
    str | None, _executor("--backend", "A,B", "An order of preference. Default: native,reference.")
]
Threads = Annotated[
    int | None, _executor("--threads", "N", "The cores to use in all. Default: every core.")
]
Inputs = Annotated[
    list[str] | None,
    Option("--input", "NAME=FILE", "A .npy or text file for an input. May be repeated."),
]
Shapes = Annotated[
    list[str] | None,
    Option("--shape", "NAME=1x128", "The shape of an input that can vary. May be repeated."),
]
Json = Annotated[bool, Option("--json", None, "Print one JSON object.")]


@dataclass(frozen=True)
class DetectorOptions(OptionGroup):
    labels: Labels = None
    score: Score = None
    iou: Iou = None
    classes: Classes = None
    max_detections: MaxDetections = None
    input_size: InputSize = None
    as_exported: AsExported = False
    tiles: Tiles = False


@dataclass(frozen=True)
class EvaluationOptions(DetectorOptions):
    score: Annotated[
        float, _detector("--score", "S", "The lowest score kept. Default: 0.01.", is_fraction=True)
    ] = 0.01


@dataclass(frozen=True)
class PipelineFlags(OptionGroup):
    max_frames: Annotated[
        int | None, _pipeline("--max-frames", "N", "Stop after N analysed frames.")
    ] = None
    fps: Annotated[
        float | None, _pipeline("--fps", "F", "Analyse at most F frames per second of video.")
    ] = None
    track: Annotated[bool, _pipeline("--track", None, "Follow each object, and give it an id.")] = (
        False
    )
    scene: Annotated[
        Path | None, _pipeline("--scene", "FILE", "Lines and zones to count, and areas to ignore.")
    ] = None
    motion: Annotated[
        bool, _pipeline("--motion", None, "Skip the network while nothing changes.")
    ] = False
    font: Annotated[
        Path | None, _pipeline("--font", "FILE", "For labels not in Latin or Cyrillic.")
    ] = None
    profile: Annotated[bool, _pipeline("--profile", None, "Show the time of each stage.")] = False


@dataclass(frozen=True)
class SourceFlags(OptionGroup):
    """Those that apply to files too."""

    rotate: Annotated[
        str | None, _source("--rotate", "DEGREES", "Turn the picture clockwise: 90, 180 or 270.")
    ] = None
    source_fps: Annotated[
        float | None,
        _source("--source-fps", "F", "A recording's true rate, if it states none or a wrong one."),
    ] = None

    def keywords(self) -> dict[str, Any]:
        given = super().keywords()
        if self.rotate in ("0", "90", "180", "270"):  # `SourceOptions` refuses the rest
            given["rotate"] = int(self.rotate)
        return given


@dataclass(frozen=True)
class LiveOptions(OptionGroup):
    show: Annotated[bool, _pipeline("--show", None, "Show the annotated frames in a window.")] = (
        False
    )
    camera_size: Annotated[
        str | None, _source("--camera-size", "WxH", "The size to ask of a USB or Pi camera.")
    ] = None
    camera_fps: Annotated[
        float | None, _source("--camera-fps", "F", "The frame rate to ask of it.")
    ] = None
    camera_mode: Annotated[
        str | None, _source("--camera-mode", "WxH", "The Pi camera's sensor mode.")
    ] = None
    timeout: Annotated[
        float | None, _source("--timeout", "S", "The seconds that a camera may take to answer.")
    ] = None
    verify_tls: Annotated[
        bool, _source("--verify-tls", None, "Check the certificate of an rtsps or https address.")
    ] = False


@dataclass(frozen=True)
class ExecutorOptions(OptionGroup):
    backend: Backend = None
    threads: Threads = None

    def __post_init__(self) -> None:
        if self.threads:
            # BLAS starts its threads when NumPy is imported, which no command has done yet.
            os.environ["OPENBLAS_NUM_THREADS"] = str(self.threads)
