"""BlazeFace and its siblings for palms and bodies: a box with key points, and one score logit."""

from tercel.models.draft import Draft
from tercel.models.evidence import Evidence
from tercel.models.feeding import SIGNED, UNIT, choose_input
from tercel.models.recipe import InputRecipe, OutputTensor
from tercel.models.tail import find_heads

_LABEL_BY_KEYPOINTS = {6: "face", 7: "palm", 4: "person"}
# Cells along a side and anchors in each, by the number of rows, for graphs that do not show them.
_USUAL_GRIDS = {896: [(16, 2), (8, 6)], 2304: [(48, 1)], 2016: [(24, 2), (12, 6)]}


def propose(evidence: Evidence) -> Draft | None:
    shapes = [tensor.shape for tensor in evidence.outputs]
    if len(shapes) != 2 or {len(shape) for shape in shapes} != {3} or evidence.selects_rows:
        return None
    scores = 0 if shapes[0][2] == 1 else 1
    _, rows, width = shapes[1 - scores]
    if shapes[scores] != (1, rows, 1) or width < 6 or width % 2 or evidence.metadata.decoding:
        return None
    maps = [head.shape[1:] for head in find_heads(evidence.graph, [evidence.outputs[scores]])]
    shown = sum(down * across * anchors for down, across, anchors in maps) == rows
    shown = shown and all(down * across > 1 for down, across, _ in maps)
    if not shown:
        maps = [(side, side, anchors) for side, anchors in _USUAL_GRIDS.get(rows, ())]
    if not maps:
        return None
    keypoints = (width - 4) // 2
    label = _LABEL_BY_KEYPOINTS.get(keypoints)
    at_rest = evidence.at_rest if shown else None
    raw_boxes = at_rest is None or not at_rest[1 - scores].any()

    reason = f"a box with {keypoints} key points, and one score, for each of {rows} anchors"
    draft = Draft("blazeface", reason, likely=raw_boxes, guess=label is None)
    mean, std = UNIT if label == "palm" else SIGNED
    usual = InputRecipe(mean=mean, std=std, fit="letterbox")
    choose_input(draft, evidence, usual, varies=label != "face")
    draft.output(
        "by the outputs' widths",
        tensors=(OutputTensor(1 - scores, ("box", "keypoints")), OutputTensor(scores, ("scores",))),
        keypoints=keypoints,
    )
    draft.output(
        "from the head convolutions" if shown else f"usual for {rows} anchors",
        grids=tuple((across, down) for down, across, _ in maps),
        anchors=[[(1, 1)] * anchors for _, _, anchors in maps],
    )
    logits = at_rest is None or not at_rest[scores].any()
    draft.output(
        "offsets and sizes are in pixels, in this family",
        box="anchor-linear",
        activation="sigmoid" if logits else "none",
    )
    draft.nms("MediaPipe's default", method="weighted", iou=0.3)
    if label and not evidence.metadata.labels:
        draft.choose(
            f"MediaPipe's {label} detector has {keypoints} key points", {"labels": [label]}
        )
    return draft
