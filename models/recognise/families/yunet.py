"""YuNet: for each level a face score, an objectness, a box as YOLOX's and five key points."""

from itertools import groupby

from tercel.models.recipe.settings import Column, InputRecipe, OutputTensor
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feature_maps import output_maps
from tercel.models.recognise.feeding import choose_input
from tercel.models.recognise.proposal import Proposal

YUNET_INPUT = InputRecipe(colour="bgr", std=(1.0,), fit="top-left")
_KEYPOINTS = 5
# A level's outputs, narrowest first. The first two are multiplied, so their order does not matter.
_WIDTHS: dict[Column, int] = {"scores": 1, "objectness": 1, "box": 4, "keypoints": 2 * _KEYPOINTS}


def propose(evidence: Evidence) -> Proposal | None:
    maps = sorted(output_maps(evidence, flattened=True), key=lambda m: (m.stride, m.channels))
    levels = {stride: list(level) for stride, level in groupby(maps, lambda m: m.stride)}
    if {tuple(m.channels for m in level) for level in levels.values()} != {(*_WIDTHS.values(),)}:
        return None
    reason = f"two scores, a box and {_KEYPOINTS} key points for each cell, level by level"
    proposal = Proposal("yunet", reason)
    choose_input(proposal, evidence, YUNET_INPUT, varies=False)
    tensors = tuple(
        OutputTensor(found.index, (column,), found.channels_first)
        for level in levels.values()
        for found, column in zip(level, _WIDTHS, strict=True)
    )
    proposal.output("by the outputs' widths", tensors=tensors, keypoints=_KEYPOINTS)
    proposal.output(
        "the file leaves decoding out", box="anchor-exp", strides=tuple(levels), cell_offset=0.0
    )
    activation = "none" if "LOGISTIC" in evidence.ops else "sigmoid"
    proposal.output("by what ends the graph", activation=activation)
    proposal.output("a score is the geometric mean of the two", score_power=0.5)
    proposal.nms("OpenCV's default for it", method="per-class", iou=0.3)
    if not evidence.metadata.labels:
        proposal.choose("YuNet finds faces", {"labels": ["face"]})
    return proposal
