"""YOLOv8 with several outputs, as in exports for accelerators.

The outputs are either decoded boxes and separate scores, or the raw maps of each level.
"""

from tercel.models.recipe.settings import OutputTensor
from tercel.models.recognise.dense import choose_decoded, find_dense
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feature_maps import output_maps, propose_paired
from tercel.models.recognise.feeding import YOLO_INPUT, choose_input
from tercel.models.recognise.proposal import Proposal

_BINS = 16


def propose(evidence: Evidence) -> Proposal | None:
    proposal = _propose_decoded(evidence) or _propose_pairs(evidence) or _propose_maps(evidence)
    if proposal is not None:
        choose_input(proposal, evidence, YOLO_INPUT, varies=not evidence.metadata.ultralytics)
        proposal.nms("Ultralytics' default", method="per-class", iou=0.7)
    return proposal


def _propose_decoded(evidence: Evidence) -> Proposal | None:
    indices = range(len(evidence.outputs))
    if len(indices) not in (2, 3):
        return None
    tables = (find_dense(evidence, index) for index in indices)
    dense = next((table for table in tables if table and table.is_like("vv..")), None)
    if dense is None or dense.at_rest is None or evidence.at_rest is None:
        return None
    rows = len(dense.at_rest)
    others = {index: evidence.at_rest[index] for index in indices if index != dense.index}
    sigmoids = [index for index, values in others.items() if abs(values - 0.5).max() < 1e-3]
    if len(sigmoids) != 1 or any(rows not in values.shape for values in others.values()):
        return None
    scores = others.pop(sigmoids[0])
    if not others:
        channels_first = scores.size > rows and scores.shape[-1] == rows
        tensors = [OutputTensor(sigmoids[0], ("scores",), channels_first)]
    elif "ARG_MAX" in evidence.ops and scores.size == rows:
        tensors = [OutputTensor(sigmoids[0], ("score",)), OutputTensor(min(others), ("class",))]
    else:
        return None
    proposal = Proposal("yolo-split", f"{dense}, and their scores in another output")
    proposal.output("told apart on blank heads", tensors=(dense.tensor("box"), *tensors))
    if others and (classes := evidence.head_classes()):
        proposal.output("from the head convolutions", classes=classes)
    choose_decoded(proposal, dense)
    return proposal


def _propose_pairs(evidence: Evidence) -> Proposal | None:
    reason = f"{4 * _BINS} box logits and class scores for each level"
    return propose_paired(evidence, "yolo-split", reason, _BINS)


def _propose_maps(evidence: Evidence) -> Proposal | None:
    """One map for each level, in which the box convolution is joined to the score convolution."""
    maps = output_maps(evidence)
    if not maps or len(maps) != len(evidence.levels) or evidence.at_rest is None:
        return None
    joined = [4 * _BINS, maps[0].channels - 4 * _BINS]
    raw = not any(values.any() for values in evidence.at_rest)
    if not raw or any([head.shape[3] for head in level] != joined for level in evidence.levels):
        return None
    reason = f"a map of {4 * _BINS} box logits and class scores for each level"
    proposal = Proposal("yolo-split", reason)
    proposal.output(
        "the file leaves decoding out",
        tensors=tuple(OutputTensor(m.index, ("box", "scores"), m.channels_first) for m in maps),
        box="distances",
        bins=_BINS,
        strides=tuple(m.stride for m in maps),
        activation="sigmoid",
    )
    return proposal
