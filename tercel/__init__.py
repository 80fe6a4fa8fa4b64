"""Object detection on cameras and video files, with `.tflite` models compiled to SIMD kernels.

The names below are the public interface. Each is imported on first use, so that `import tercel`
costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tercel.app.detect import detect as detect
    from tercel.app.detector import Detector as Detector
    from tercel.inference.builder import GraphBuilder as GraphBuilder
    from tercel.inference.errors import TercelError as TercelError
    from tercel.inference.interpreter import Interpreter as Interpreter
    from tercel.inference.interpreter import OpResolverType as OpResolverType
    from tercel.inference.interpreter import load_delegate as load_delegate
    from tercel.inference.network import load as load
    from tercel.postprocess.detections import Detections as Detections
    from tercel.postprocess.overlay import draw as draw
    from tercel.postprocess.tracking.tracker import Tracker as Tracker
    from tercel.preprocess.capture import frames as frames
    from tercel.preprocess.frame import Frame as Frame

_HOMES = {
    "Detections": "tercel.postprocess.detections",
    "Detector": "tercel.app.detector",
    "Frame": "tercel.preprocess.frame",
    "GraphBuilder": "tercel.inference.builder",
    "Interpreter": "tercel.inference.interpreter",
    "OpResolverType": "tercel.inference.interpreter",
    "TercelError": "tercel.inference.errors",
    "Tracker": "tercel.postprocess.tracking.tracker",
    "detect": "tercel.app.detect",
    "draw": "tercel.postprocess.overlay",
    "frames": "tercel.preprocess.capture",
    "load": "tercel.inference.network",
    "load_delegate": "tercel.inference.interpreter",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tercel' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
