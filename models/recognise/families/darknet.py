"""Raw anchor-based maps (YOLOv3, YOLOv4, YOLO-Fastest, undecoded YOLOv5), which lack anchors."""

from tercel.models.recipe.settings import Column, InputRecipe, OutputTensor
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feature_maps import output_maps
from tercel.models.recognise.feeding import YOLO_INPUT, choose_input
from tercel.models.recognise.proposal import Proposal


def propose(evidence: Evidence) -> Proposal | None:
    maps = output_maps(evidence)
    if not maps or "SOFTMAX" in evidence.ops or len({m.stride for m in maps}) != len(maps):
        return None
    if len({m.channels for m in maps}) != 1 or maps[0].channels < 6 or maps[0].stride < 4:
        return None
    strides = tuple(m.stride for m in maps)
    raw = evidence.at_rest is None or not any(values.any() for values in evidence.at_rest)
    proposal = Proposal(
        "darknet",
        f"raw maps of {maps[0].channels} channels at strides {', '.join(map(str, strides))}",
        likely=raw and len(evidence.heads) <= len(maps),
        lacks_anchors="looks like a raw Darknet YOLO, whose anchors are not in the file",
    )
    # YOLOv5 and its successors use SiLU; Darknet's own networks use leaky ReLU or Mish.
    silu = {"LOGISTIC", "MUL"} <= evidence.ops and "LEAKY_RELU" not in evidence.ops
    choose_input(proposal, evidence, YOLO_INPUT if silu else InputRecipe(), varies=True)
    columns: tuple[Column, ...] = ("box", "objectness", "scores")
    proposal.output(
        "for each anchor a box, an objectness and class scores, all raw",
        tensors=tuple(OutputTensor(m.index, columns, m.channels_first) for m in maps),
        activation="sigmoid",
        strides=strides,
    )
    box = "yolov5" if silu else "darknet"
    proposal.output("yolov5 for a body with SiLU, otherwise darknet", guess=True, box=box)
    proposal.output("not in the file: give the widths and heights it was trained with", anchors=())
    proposal.nms("Darknet's default", method="per-class", iou=0.45)
    return proposal
