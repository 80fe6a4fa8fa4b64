"""YOLOX: a box, an objectness and class scores for each cell. Boxes are usually not decoded."""

from tercel.models.recipe.settings import InputRecipe
from tercel.models.recognise.dense import choose_decoded, has_objectness, only_dense
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feeding import choose_input
from tercel.models.recognise.proposal import Proposal

YOLOX_INPUT = InputRecipe(colour="bgr", std=(1.0,), fit="top-left", pad=114)


def propose(evidence: Evidence) -> Proposal | None:
    dense = only_dense(evidence)
    if dense is None or dense.per_cell != 1 or dense.width < 6:
        return None
    objectness = has_objectness(evidence, dense)
    if dense.is_like("rrrrss+"):
        likely = objectness is not False and not evidence.metadata.ultralytics
    elif dense.kinds:
        likely = bool(objectness) and dense.is_like("vv..ss+|r+")
    else:
        likely = dense.width == 85 if objectness is None else objectness
    proposal = Proposal("yolox", f"{dense}, with an objectness", likely, guess=not dense.kinds)
    choose_input(proposal, evidence, YOLOX_INPUT, varies=True)
    tensor = dense.tensor("box", "objectness", "scores")
    proposal.output("a box, an objectness, then a score for each class", tensors=(tensor,))
    if dense.decoded:
        choose_decoded(proposal, dense)
    else:
        reason = "the file leaves decoding out" if dense.kinds else "the family's usual form"
        proposal.output(reason, box="anchor-exp", strides=dense.strides, cell_offset=0.0)
    if dense.is_like("r+"):
        proposal.output("the scores are logits", activation="sigmoid")
    # Its demo suppresses across classes, which loses a rider or their bicycle, and 0.02 of AP.
    proposal.nms("by class, as YOLOX is scored, at its demo's IoU", method="per-class", iou=0.45)
    return proposal
