"""Choosing how pictures are fed: by what the file shows, or else as is usual for the family."""

import numpy as np

from tercel.inference.arithmetic import dequantize
from tercel.inference.graph import Node, Tensor
from tercel.models.recipe.settings import InputRecipe
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.proposal import Proposal

Scaling = tuple[tuple[float, ...], tuple[float, ...]]  # mean and std

RAW: Scaling = ((0.0,), (1.0,))
UNIT: Scaling = ((0.0,), (255.0,))
SIGNED: Scaling = ((127.5,), (127.5,))
IMAGENET: Scaling = ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))

YOLO_INPUT = InputRecipe(fit="letterbox", pad=114)
SSD_INPUT = InputRecipe(mean=SIGNED[0], std=SIGNED[1])

_KEEPS_VALUES = {"TRANSPOSE", "RESHAPE", "PAD", "QUANTIZE", "DEQUANTIZE", "CAST"}
_TAKES_BYTES = "an 8-bit input of this kind takes pixels as they are"
_SLACK = 0.25  # of a range, since calibration sees only a few pictures
_FEWEST_LEVELS = 32  # of 256. Values of 0 to 1 keep 54 when quantised for ImageNet's range.


def choose_input(
    proposal: Proposal,
    evidence: Evidence,
    usual: InputRecipe,
    *,
    varies: bool,
    takes_bytes: bool = False,
) -> None:
    """Fill in the proposal's input section.

    `varies` says that files of the family differ in their scaling, so that the usual one is only a
    guess. `takes_bytes` says that its 8-bit inputs are made for pixels as they are.
    """
    proposal.input(f"the input is {list(evidence.input.shape)}", layout=evidence.layout)
    habit: Scaling = (usual.mean, usual.std)
    if evidence.channels == 1:
        proposal.input("the input has one channel", colour="grey")
        habit = (usual.mean[:1], usual.std[:1])
    else:
        proposal.input("usual for the family", colour=usual.colour)
    proposal.input("usual for the family", fit=usual.fit, pad=usual.pad)
    (mean, std), reason, guess = _scaling(evidence, habit, varies, takes_bytes)
    proposal.input(reason, guess=guess, mean=mean, std=std)


def choose_custom_input(proposal: Proposal, evidence: Evidence) -> None:
    """For a detector of no known family. The input's quantised range decides, if it has one."""
    choose_input(proposal, evidence, InputRecipe(), varies=True)
    quantised, first = _follow_input(evidence)
    if quantised is None or _stated(evidence, first):
        return
    # SIGNED does not overrule the default, UNIT: a symmetric quantiser gives 0 to 1 that range too.
    if not any(_matches(quantised, s) for s in (UNIT, SIGNED)):
        mean, std = _nearest(quantised, evidence.channels)
        proposal.input(_calibration(quantised), guess=True, mean=mean, std=std)


def choose_other_input(proposal: Proposal, evidence: Evidence) -> None:
    """For a network that takes a picture but is not a detector, such as a classifier."""
    if record := evidence.metadata.ultralytics:
        usual = InputRecipe() if record.get("task") == "classify" else YOLO_INPUT
        choose_input(proposal, evidence, usual, varies=False)
        return
    choose_input(proposal, evidence, InputRecipe(), varies=True)
    tensor, (quantised, first) = evidence.input, _follow_input(evidence)
    if tensor.dtype.itemsize == 1:
        (mean, std), reason, guess = _as_bytes(tensor), _TAKES_BYTES, False
    elif _stated(evidence, first):
        return
    elif quantised is not None:
        mean, std = _nearest(quantised, evidence.channels)
        reason, guess = _calibration(quantised), True
    else:
        mean, std = UNIT if tensor.dtype.kind == "f" or tensor.scale else RAW
        reason, guess = "the file does not say", True
    proposal.input(reason, guess=guess, mean=mean, std=std)


def _scaling(
    evidence: Evidence, habit: Scaling, varies: bool, takes_bytes: bool
) -> tuple[Scaling, str, bool]:
    tensor = evidence.input
    quantised, first = _follow_input(evidence)
    stated = _stated(evidence, first)
    if tensor.dtype.itemsize == 1 and not tensor.scale:
        return _as_bytes(tensor), _TAKES_BYTES, False
    if tensor.dtype.itemsize == 1 and takes_bytes:
        wider = _contains(tensor, habit) and not _matches(tensor, habit)
        if stated or not wider:
            return _as_bytes(tensor), _TAKES_BYTES, False

    scaling, reason = stated or (habit, "usual for the family")
    if quantised is None:
        guess = varies and not stated
        return scaling, f"{reason}, but files differ" if guess else reason, guess
    if _matches(quantised, scaling):
        return scaling, f"{reason}, and {_calibration(quantised)}", False
    # A wider range proves nothing. Some quantisers are symmetric, and many Ultralytics exports were
    # calibrated on ImageNet-normalised samples although the network expects 0 to 1.
    if _contains(quantised, scaling):
        known = bool(stated or evidence.metadata.ultralytics)
        return scaling, f"{reason}, although {_calibration(quantised)}", not known
    return _nearest(quantised, evidence.channels), _calibration(quantised), True


def _stated(evidence: Evidence, first: Node | None) -> tuple[Scaling, str] | None:
    """The scaling that the file itself asks for, and where it says so."""
    scaling = (evidence.metadata.mean, evidence.metadata.std)
    if _is_usable(scaling, evidence.channels):
        return scaling, "from the model's metadata"
    if first is not None and _scales_pixels(first):
        return RAW, "the graph scales pixels itself"
    return None


def _calibration(quantised: Tensor) -> str:
    low, high = _range(_as_bytes(quantised))
    return f"the input is quantised for {low:.3g} to {high:.3g}"


def _matches(quantised: Tensor, scaling: Scaling) -> bool:
    return _mismatch(quantised, scaling) < _SLACK


def _contains(quantised: Tensor, scaling: Scaling) -> bool:
    """Whether pixels so scaled fit in the quantised range, and keep enough levels to be seen.

    A range of 0 to 255 contains values of 0 to 1, but leaves them only two levels.
    """
    (low, high), (darkest, brightest) = _range(_as_bytes(quantised)), _range(scaling)
    span = brightest - darkest
    clipped = max(low - darkest, brightest - high)
    return clipped < _SLACK * span and 255 * span / (high - low) >= _FEWEST_LEVELS


def _nearest(quantised: Tensor, channels: int) -> Scaling:
    """The common scaling that fills the quantised range, or else one made to fill it."""
    common = [RAW, UNIT, SIGNED, *([IMAGENET] if channels == 3 else [])]
    nearest = min(common, key=lambda scaling: _mismatch(quantised, scaling))
    return nearest if _matches(quantised, nearest) else _as_bytes(quantised)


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


def _mismatch(quantised: Tensor, scaling: Scaling) -> float:
    (low, high), ours = _range(_as_bytes(quantised)), _range(scaling)
    return max(abs(ours[0] - low), abs(ours[1] - high)) / (ours[1] - ours[0])


def _follow_input(evidence: Evidence) -> tuple[Tensor | None, Node | None]:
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
