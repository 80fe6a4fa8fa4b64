"""YOLOv3 and YOLOv4, tiny or not, with their boxes decoded in the graph."""

from tercel.models.dense import Dense, choose_decoded, find_dense, only_dense
from tercel.models.draft import Draft
from tercel.models.evidence import Evidence
from tercel.models.feeding import choose_input
from tercel.models.recipe import InputRecipe, OutputTensor

ARM_INPUT = InputRecipe(std=(1.0,), fit="top-left")  # the YOLOv3-tiny of Arm's model zoo


def propose(evidence: Evidence) -> Draft | None:
    dense = only_dense(evidence)
    if dense is None:
        return _propose_split(evidence)
    if dense.per_cell == 1 or dense.width < 6:
        return None
    if dense.kinds:
        likely = dense.is_like("vv..ss+") and "EXP" in evidence.ops
    else:
        likely = dense.strides == (16, 32)
    draft = Draft("yolov3", f"{dense}, with an objectness", likely, guess=not dense.kinds)
    tensor = dense.tensor("box", "objectness", "scores")
    draft.output("a box, an objectness, then a score for each class", tensors=(tensor,))
    return _finish(draft, evidence, dense)


def _propose_split(evidence: Evidence) -> Draft | None:
    """Boxes in one output and finished scores in another."""
    if len(evidence.outputs) != 2:
        return None
    for index in (0, 1):
        dense, scores = find_dense(evidence, index), evidence.outputs[1 - index]
        if dense is None or dense.at_rest is None or evidence.at_rest is None:
            continue
        products = abs(evidence.at_rest[1 - index] - 0.25).max() < 1e-3
        same_rows = scores.shape[-2:-1] == dense.at_rest.shape[:1]
        if dense.per_cell > 1 and dense.is_like("vv..") and products and same_rows:
            draft = Draft("yolov3", f"{dense}, and their scores in a second output")
            tensors = (dense.tensor("box"), OutputTensor(1 - index, ("scores",)))
            draft.output("the class scores include the objectness", tensors=tensors)
            return _finish(draft, evidence, dense)
    return None


def _finish(draft: Draft, evidence: Evidence, dense: Dense) -> Draft:
    choose_decoded(draft, dense, "corners")
    like_arm = draft.settings()["output.box"] == "corners"
    choose_input(draft, evidence, ARM_INPUT if like_arm else InputRecipe(), varies=True)
    draft.nms("Darknet's default", method="per-class", iou=0.45)
    return draft
