"""YOLOv5 and YOLOv7: a decoded box, an objectness and class scores for each anchor of each cell."""

from tercel.models.recognise.dense import choose_decoded, only_dense
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feeding import YOLO_INPUT, choose_input
from tercel.models.recognise.proposal import Proposal


def propose(evidence: Evidence) -> Proposal | None:
    dense = only_dense(evidence)
    if dense is None or dense.per_cell == 1 or dense.width < 6:
        return None
    if dense.kinds:  # YOLOv3 has the same layout, but its sizes are exponentials
        likely = dense.is_like("vv..s(s+|p+)") and "EXP" not in evidence.ops
    else:
        likely = dense.strides != (16, 32)
    proposal = Proposal("yolov5", f"{dense}, with an objectness", likely, guess=not dense.kinds)
    choose_input(proposal, evidence, YOLO_INPUT, varies=False)
    if dense.is_like("vv..sp+"):
        tensor = dense.tensor("box", "skip", "scores")
        proposal.output("the class scores include the objectness", tensors=(tensor,))
    else:
        tensor = dense.tensor("box", "objectness", "scores")
        proposal.output("a box, an objectness, then a score for each class", tensors=(tensor,))
    choose_decoded(proposal, dense)
    proposal.nms("YOLOv5's default", method="per-class", iou=0.45)
    return proposal
