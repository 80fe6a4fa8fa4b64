"""YOLOv3 and YOLOv4, tiny or not, with their boxes decoded in the graph."""

from tercel.models.recipe.settings import InputRecipe, OutputTensor
from tercel.models.recognise.dense import Dense, choose_decoded, find_dense, only_dense
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feeding import choose_input
from tercel.models.recognise.proposal import Proposal

ARM_INPUT = InputRecipe(std=(1.0,), fit="top-left")  # the YOLOv3-tiny of Arm's model zoo


def propose(evidence: Evidence) -> Proposal | None:
    dense = only_dense(evidence)
    if dense is None:
        return _propose_split(evidence)
    if dense.per_cell == 1 or dense.width < 6:
        return None
    if dense.kinds:
        likely = dense.is_like("vv..ss+") and "EXP" in evidence.ops
    else:
        likely = dense.strides == (16, 32)
    proposal = Proposal("yolov3", f"{dense}, with an objectness", likely, guess=not dense.kinds)
    tensor = dense.tensor("box", "objectness", "scores")
    proposal.output("a box, an objectness, then a score for each class", tensors=(tensor,))
    return _finish(proposal, evidence, dense)


def _propose_split(evidence: Evidence) -> Proposal | None:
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
            proposal = Proposal("yolov3", f"{dense}, and their scores in a second output")
            tensors = (dense.tensor("box"), OutputTensor(1 - index, ("scores",)))
            proposal.output("the class scores include the objectness", tensors=tensors)
            return _finish(proposal, evidence, dense)
    return None


def _finish(proposal: Proposal, evidence: Evidence, dense: Dense) -> Proposal:
    choose_decoded(proposal, dense, "corners")
    like_arm = proposal.settings()["output.box"] == "corners"
    choose_input(proposal, evidence, ARM_INPUT if like_arm else InputRecipe(), varies=True)
    proposal.nms("Darknet's default", method="per-class", iou=0.45)
    return proposal
