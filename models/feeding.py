"""Choosing how pictures are fed: by what the file shows, and failing that by the family's habit."""

import numpy as np

from tercel.inference.arithmetic import dequantize
from tercel.inference.graph import Node, Tensor
from tercel.models.draft import Draft
from tercel.models.evidence import Evidence
from tercel.models.recipe import InputRecipe

Scaling = tuple[tuple[float, ...], tuple[float, ...]]  # mean and std

RAW: Scaling = ((0.0,), (1.0,))
UNIT: Scaling = ((0.0,), (255.0,))
SIGNED: Scaling = ((127.5,), (127.5,))
IMAGENET: Scaling = ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))

YOLO_INPUT = InputRecipe(fit="letterbox", pad=114)
SSD_INPUT = InputRecipe(mean=SIGNED[0], std=SIGNED[1])

_KEEPS_VALUES = {"TRANSPOSE", "RESHAPE", "PAD", "QUANTIZE", "DEQUANTIZE", "CAST"}


def choose_input(
    draft: Draft, evidence: Evidence, usual: InputRecipe, *, varies: bool, takes_bytes: bool = False
) -> None:
    """Fill in the draft's input section.

    `varies` says that files of the family differ in their scaling, so that the usual one is only a
    guess. `takes_bytes` says that its 8-bit inputs are made for pixels as they are.
    """
    draft.input(f"the input is {list(evidence.input.shape)}", layout=evidence.layout)
    habit: Scaling = (usual.mean, usual.std)
    if evidence.channels == 1:
        draft.input("the input has one channel", colour="grey")
        habit = (usual.mean[:1], usual.std[:1])
    else:
        draft.input("usual for the family", colour=usual.colour)
    draft.input("usual for the family", fit=usual.fit, pad=usual.pad)
    (mean, std), reason, guess = _scaling(evidence, habit, varies, takes_bytes)
    draft.input(reason, guess=guess, mean=mean, std=std)


def _scaling(
    evidence: Evidence, habit: Scaling, varies: bool, takes_bytes: bool
) -> tuple[Scaling, str, bool]:
    tensor = evidence.input
    if tensor.dtype.itemsize == 1 and (takes_bytes or not tensor.scale):
        return _as_bytes(tensor), "an 8-bit input of this kind takes pixels as they are", False

    entry, first = _entry(evidence)
    stated = (evidence.metadata.mean, evidence.metadata.std)
    if _is_usable(stated, evidence.channels):
        scaling, reason, guess = stated, "from the model's metadata", False
    elif first is not None and _scales_pixels(first):
        scaling, reason, guess = RAW, "the graph scales pixels itself", False
    elif varies:
        scaling, reason, guess = habit, "usual for the family, but files differ", True
    else:
        scaling, reason, guess = habit, "usual for the family", False
    if entry is None:
        return scaling, reason, guess

    # A quantised input was calibrated on the range that the model's maker fed it.
    low, high = _range(_as_bytes(entry))
    calibrated = f"the input is quantised for {low:.3g} to {high:.3g}"
    if _mismatch(scaling, low, high) < 0.25:
        return scaling, f"{reason.removesuffix(', but files differ')}, and {calibrated}", False
    if abs(low + high) < 0.05 * high and _mismatch(scaling, 0, high) < 0.25:
        return scaling, f"{reason}, although {calibrated}", True  # a symmetric quantiser
    known = [RAW, UNIT, SIGNED, *([IMAGENET] if evidence.channels == 3 else [])]
    nearest = min(known, key=lambda candidate: _mismatch(candidate, low, high))
    return nearest if _mismatch(nearest, low, high) < 0.25 else _as_bytes(entry), calibrated, True


def _as_bytes(tensor: Tensor) -> Scaling:
    """The scaling under which pixels 0 to 255 are stored as the lowest to the highest value."""
    lowest = -128 if tensor.dtype.kind == "i" else 0
    return (float(tensor.zero_point - lowest),), (float(f"{1 / (tensor.scale or 1):.6g}"),)


def _is_usable(scaling: Scaling, channels: int) -> bool:
    mean, std = scaling
    fits = {len(mean), len(std)} <= {1, channels}
    return fits and bool(np.isfinite([*mean, *std]).all()) and 0 not in std


def _range(scaling: Scaling) -> tuple[float, float]:
    ends = (np.array([[0.0], [255.0]]) - scaling[0]) / scaling[1]
    return float(ends.min()), float(ends.max())


def _mismatch(scaling: Scaling, low: float, high: float) -> float:
    ours = _range(scaling)
    return max(abs(ours[0] - low), abs(ours[1] - high)) / (ours[1] - ours[0])


def _entry(evidence: Evidence) -> tuple[Tensor | None, Node | None]:
    """The input's first 8-bit form if it has one, and the first node that computes with it."""
    readers = evidence.graph.readers()
    tensor, quantised = evidence.input, None
    while True:
        if quantised is None and tensor.scale and tensor.dtype.itemsize == 1:
            quantised = tensor
        node = readers[tensor][0] if len(readers[tensor]) == 1 else None
        if node is None or node.op not in _KEEPS_VALUES:
            return quantised, node
        tensor = node.output


def _scales_pixels(node: Node) -> bool:
    """Whether the node is the start of (pixel - mean) / std, for pixels of 0 to 255."""
    constant = next((t for t in node.inputs if t.data is not None and t.size in (1, 3)), None)
    if constant is None:
        return False
    size = float(np.abs(dequantize(constant.value, constant)).mean())
    if node.op == "MUL":
        return 1 / 300 < size < 1 / 50
    return node.op in ("DIV", "SUB", "ADD") and 50 < size < 300
