"""Recognises files that are mistaken for a model, and says how to get one that Tercel runs."""

import shlex
from pathlib import PurePath

# These are tried before the suffix, since a failed download keeps the name that was asked for.
_FAILED_DOWNLOADS = {
    b"version https://git-lfs": "is a Git LFS pointer; fetch the model with `git lfs pull`",
    b"<!doctype html": "is a web page, not a model; download the raw file",
    b"<html": "is a web page, not a model; download the raw file",
}
_ARCHIVES = {
    b"<": "is a web page, not a model; download the raw file",
    b"PK\x03\x04": "is a zip archive; unpack the .onnx or .tflite file from it, or export one",
    b"\0\0PK\x03\x04": "is a MediaPipe bundle; unzip it and give one of its .tflite files",
    b"\x1f\x8b": "is a gzip archive; unpack the .onnx or .tflite file from it",
}

_FROM_PYTORCH = (
    "export an Ultralytics YOLO with `yolo export model={file} format=onnx`, or another network"
    " with `torch.onnx.export`, and give the .onnx file"
)
_FROM_TENSORFLOW = "convert it with `tf.lite.TFLiteConverter`, and give the .tflite file"
_FROM_SOURCE = (
    "export the model that it was made from to .onnx, which for an Ultralytics YOLO is"
    " `yolo export model=best.pt format=onnx`"
)
_THROUGH_ONNX = "convert it to ONNX, or find an .onnx export of it"
_KINDS = {
    ".pt .pth .torchscript": ("a PyTorch model", _FROM_PYTORCH),
    ".safetensors .ckpt": ("a file of weights", "export its network to .onnx, and give that"),
    ".ort": ("in ONNX Runtime's own format", "give the .onnx file that it was made from"),
    ".h5 .hdf5 .keras": ("a Keras model", _FROM_TENSORFLOW),
    ".pb": ("a TensorFlow model", _FROM_TENSORFLOW),
    ".weights .cfg": ("a Darknet model", _THROUGH_ONNX),
    ".caffemodel .prototxt": ("a Caffe model", _THROUGH_ONNX),
    ".pdmodel .pdiparams .pdparams": ("a Paddle model", _THROUGH_ONNX),
    ".engine .trt .plan": ("a TensorRT engine", _FROM_SOURCE),
    ".mlmodel .mlpackage": ("a Core ML model", _FROM_SOURCE),
    ".xml": ("an OpenVINO model or other XML", _FROM_SOURCE),
    ".param": ("an ncnn model", _FROM_SOURCE),
    ".mnn": ("an MNN model", _FROM_SOURCE),
    ".pte": ("an ExecuTorch program", _FROM_SOURCE),
    ".hef .rknn .rpk .blob .kmodel .dlc": ("compiled for an accelerator", _FROM_SOURCE),
    ".eim": ("an Edge Impulse program", "download the project's TensorFlow Lite model instead"),
}


def by_suffix(name: str) -> tuple[str, str] | None:
    """What a model of this name is and what to do with it, if it is of another format."""
    suffix = PurePath(name).suffix.lower()
    for suffixes, (kind, remedy) in _KINDS.items():
        if suffix in suffixes.split():
            return kind, remedy.format(file=shlex.quote(name))
    return None


def verdict(name: str, head: bytes) -> str:
    """The rest of a sentence that starts with the name of a file in neither format."""
    start = head[:256].lstrip()
    if not head:
        return "is empty; download or export it again"
    if failed := _by_start(start.lower(), _FAILED_DOWNLOADS):
        return failed
    if other := by_suffix(name):
        return f"is {other[0]}, but Tercel runs .onnx and .tflite files; {other[1]}"
    if start.startswith(b"PK") and b"/data.pkl" in start:  # as torch.save writes it
        remedy = _FROM_PYTORCH.format(file="best.pt")
        return f"is a PyTorch model, which renaming does not convert; {remedy}"
    unknown = "is not in the ONNX or TFLite format; give an .onnx or .tflite file, or export one"
    return _by_start(start, _ARCHIVES) or unknown


def _by_start(start: bytes, verdicts: dict[bytes, str]) -> str | None:
    return next((text for magic, text in verdicts.items() if start.startswith(magic)), None)
