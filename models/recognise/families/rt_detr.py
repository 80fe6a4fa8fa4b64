"""Ultralytics' RT-DETR. Its list has an end-to-end YOLO's shape, but holds centres and sizes."""

from tercel.models.recipe.settings import Column, InputRecipe, OutputTensor
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feeding import choose_input
from tercel.models.recognise.proposal import Proposal


def propose(evidence: Evidence) -> Proposal | None:
    shape = evidence.only_shape
    if len(shape) != 3 or shape[2] < 5 or not evidence.has_query_decoder:
        return None
    known = bool(evidence.metadata.ultralytics)
    reason = "a transformer decoder follows the convolutions"
    proposal = Proposal("rt-detr", reason, guess=not known)
    choose_input(proposal, evidence, InputRecipe(), varies=not known)
    # The decoder picks its queries with one top-k. A second picks the best (query, class) pairs.
    picks = sum(node.op == "TOPK_V2" for node in evidence.graph.nodes)
    listed = shape[2] == 6 and (picks > 1 or len(evidence.metadata.labels) not in (0, 2))
    columns: tuple[Column, ...] = ("box", "score", "class") if listed else ("box", "scores")
    proposal.output(
        "as Ultralytics exports it",
        guess=not known,
        tensors=(OutputTensor(0, columns),),
        box="centre-size",
        units="fractions",
    )
    if listed and known:
        proposal.output("from the model's metadata", classes=len(evidence.metadata.labels) or None)
    proposal.nms("the model needs none", method="none")
    return proposal
