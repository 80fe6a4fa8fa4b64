"""BlazeFace and its siblings for palms and bodies: a box with key points, and one score logit."""

from math import prod

from tercel.models.recipe.settings import InputRecipe, OutputTensor
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feeding import SIGNED, UNIT, choose_input
from tercel.models.recognise.heads import find_heads
from tercel.models.recognise.proposal import Proposal

_LABEL_BY_KEYPOINTS = {6: "face", 7: "palm", 4: "person"}
# Cells along a side and anchors in each, by the number of rows, for graphs that do not show them.
_USUAL_GRIDS = {896: [(16, 2), (8, 6)], 2304: [(48, 1)], 2016: [(24, 2), (12, 6)]}


def propose(evidence: Evidence) -> Proposal | None:
    pairs = _pair_outputs(evidence)
    if not pairs or evidence.selects_rows or evidence.metadata.decoding:
        return None
    scores = [evidence.outputs[index] for _, index in pairs]
    rows = sum(tensor.size for tensor in scores)
    maps = [head.shape[1:] for head in find_heads(evidence.graph, scores)]
    shown = sum(map(prod, maps)) == rows and all(down * across > 1 for down, across, _ in maps)
    if not shown:
        maps = [(side, side, anchors) for side, anchors in _USUAL_GRIDS.get(rows, ())]
    if not maps:
        return None
    keypoints = (evidence.outputs[pairs[0][0]].shape[2] - 4) // 2
    label = _LABEL_BY_KEYPOINTS.get(keypoints)
    at_rest = evidence.at_rest if shown else None
    raw_boxes, raw_scores = (at_rest is None or not at_rest[index].any() for index in pairs[0])

    reason = f"a box with {keypoints} key points, and one score, for each of {rows} anchors"
    proposal = Proposal("blazeface", reason, likely=raw_boxes, guess=label is None)
    mean, std = UNIT if label == "palm" else SIGNED
    usual = InputRecipe(mean=mean, std=std, fit="letterbox")
    choose_input(proposal, evidence, usual, varies=label != "face")
    tensors = [
        (OutputTensor(boxes, ("box", "keypoints")), OutputTensor(logits, ("scores",)))
        for boxes, logits in pairs
    ]
    proposal.output("by the outputs' widths", tensors=sum(tensors, ()), keypoints=keypoints)
    proposal.output(
        "from the head convolutions" if shown else f"usual for {rows} anchors",
        grids=tuple((across, down) for down, across, _ in maps),
        anchors=[[(1, 1)] * anchors for _, _, anchors in maps],
    )
    proposal.output("offsets and sizes are in pixels, in this family", box="anchor-linear")
    proposal.output("by what ends the graph", activation="sigmoid" if raw_scores else "none")
    proposal.nms("MediaPipe's default", method="weighted", iou=0.3)
    if label and not evidence.metadata.labels:
        reason = f"MediaPipe's {label} detector has {keypoints} key points"
        proposal.choose(reason, {"labels": [label]})
    return proposal


def _pair_outputs(evidence: Evidence) -> list[tuple[int, int]]:
    """The positions of boxes and of their scores: one pair, or in some files a pair per level."""
    shapes = [tensor.shape for tensor in evidence.outputs]
    if {len(shape) for shape in shapes} != {3} or len(shapes) % 2:
        return []
    order = sorted(range(len(shapes)), key=lambda i: (-shapes[i][1], -shapes[i][2]))
    pairs = list(zip(order[::2], order[1::2], strict=True))
    width = shapes[order[0]][2]
    fits = all(shapes[b][2] == width and shapes[s] == (1, shapes[b][1], 1) for b, s in pairs)
    return pairs if fits and width >= 6 and width % 2 == 0 else []
