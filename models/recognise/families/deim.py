"""DEIM, D-FINE and the original RT-DETR: finished lists of classes, corners and scores."""

from tercel.inference.graph import Tensor
from tercel.models.recipe.settings import Column, InputRecipe, OutputTensor
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feeding import choose_input
from tercel.models.recognise.proposal import Proposal


def propose(evidence: Evidence) -> Proposal | None:
    outputs = evidence.outputs
    if len(outputs) != 3 or not evidence.selects_rows or not evidence.has_query_decoder:
        return None
    columns = [_column(tensor) for tensor in outputs]
    if set(columns) != {"class", "box", "score"} or len({t.shape[:2] for t in outputs}) > 1:
        return None
    proposal = Proposal("deim", "a transformer decoder lists classes, boxes and scores")
    # The larger DEIMv2 models, on a DINOv3 backbone, expect ImageNet's mean and deviation.
    choose_input(proposal, evidence, InputRecipe(), varies=True)
    tensors = tuple(OutputTensor(index, (column,)) for index, column in enumerate(columns))
    proposal.output("by the outputs' shapes and types", tensors=tensors)
    proposal.output("the family's form", box="corners", order="xy")
    proposal.output("coordinates above 2 are taken as pixels, on each frame", units="auto")
    if classes := _classes(evidence, outputs[columns.index("score")]):
        proposal.output("from the table in which it picks its best scores", classes=classes)
    proposal.nms("the model needs none", method="none")
    return proposal


def _column(tensor: Tensor) -> Column:
    if len(tensor.shape) == 2:
        return "class" if tensor.dtype.kind == "i" else "score"
    return "box" if tensor.shape[2:] == (4,) else "skip"


def _classes(evidence: Evidence, scores: Tensor) -> int | None:
    """The scores are the top k of a [1, queries, classes] table that was flattened."""
    producers, tensor = evidence.graph.producers(), scores
    while len(tensor.shape) < 3 and (node := producers.get(tensor)):
        if node.op not in ("TOPK_V2", "RESHAPE", "LOGISTIC"):
            return None
        tensor = node.inputs[0]
    return tensor.shape[2] if len(tensor.shape) == 3 else None
