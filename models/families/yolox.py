"""YOLOX: a box, an objectness and class scores for each cell. Boxes are usually not decoded."""

from tercel.models.dense import choose_decoded, has_objectness, only_dense
from tercel.models.draft import Draft
from tercel.models.evidence import Evidence
from tercel.models.feeding import choose_input
from tercel.models.recipe import InputRecipe

YOLOX_INPUT = InputRecipe(colour="bgr", std=(1.0,), fit="top-left", pad=114)


def propose(evidence: Evidence) -> Draft | None:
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
    draft = Draft("yolox", f"{dense}, with an objectness", likely, guess=not dense.kinds)
    choose_input(draft, evidence, YOLOX_INPUT, varies=True)
    tensor = dense.tensor("box", "objectness", "scores")
    draft.output("a box, an objectness, then a score for each class", tensors=(tensor,))
    if dense.decoded:
        choose_decoded(draft, dense)
    else:
        reason = "the file leaves decoding out" if dense.kinds else "the family's usual form"
        draft.output(reason, box="anchor-exp", strides=dense.strides, cell_offset=0.0)
    if dense.is_like("r+"):
        draft.output("the scores are logits", activation="sigmoid")
    draft.nms("YOLOX's default", method="across-classes", iou=0.45)
    return draft
