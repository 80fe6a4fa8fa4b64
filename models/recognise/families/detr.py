"""DETR and its heirs as transformers exports them: class logits and a box for each query."""

from tercel.models.recipe.settings import Column, InputRecipe, OutputTensor
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feeding import IMAGENET, choose_input
from tercel.models.recognise.proposal import Proposal

DETR_INPUT = InputRecipe(mean=IMAGENET[0], std=IMAGENET[1])
_COCO_IDS = 91  # COCO's own ids, which count from 1, each with a column
_FEWEST_CONVOLUTIONS = 20  # in RT-DETR and D-FINE. A vision transformer has a handful.


def propose(evidence: Evidence) -> Proposal | None:
    pair = _boxes_and_logits(evidence)
    if pair is None or not evidence.has_query_decoder:
        return None
    boxes, logits = pair
    width = evidence.outputs[logits].shape[2]
    # DETR itself has learnt queries, and a softmax whose last class is "no object". The later ones
    # mostly pick their queries with a top-k, and have a sigmoid for each class.
    picks_queries = evidence.selects_rows
    softmax = not picks_queries and width != _COCO_IDS
    convolutions = sum(node.op == "CONV_2D" for node in evidence.graph.nodes)
    real_time = picks_queries and width != _COCO_IDS and convolutions >= _FEWEST_CONVOLUTIONS

    proposal = Proposal("detr", "a transformer decoder gives class logits and a box for each query")
    choose_input(proposal, evidence, InputRecipe() if real_time else DETR_INPUT, varies=True)
    columns: list[Column] = ["scores", "background"] if softmax else ["scores"]
    if width - softmax == _COCO_IDS:
        columns.insert(0, "skip")
    tensors = (OutputTensor(boxes, ("box",)), OutputTensor(logits, tuple(columns)))
    proposal.output("by the outputs' widths", tensors=tensors)
    proposal.output(
        "a softmax in DETR itself, and a sigmoid in the later ones",
        guess=not picks_queries and width not in (_COCO_IDS, _COCO_IDS + 1),
        activation="softmax" if softmax else "sigmoid",
    )
    proposal.output("the family's form", box="centre-size", order="xy", units="fractions")
    proposal.nms("the model needs none", method="none", multi_label=not softmax)
    return proposal


def _boxes_and_logits(evidence: Evidence) -> tuple[int, int] | None:
    """Their positions among the outputs, which may also hold the decoder's hidden states."""
    names = list(evidence.graph.outputs)
    if {"pred_boxes", "logits"} <= set(names):
        orders = [(names.index("pred_boxes"), names.index("logits"))]
    else:
        orders = [(0, 1), (1, 0)] if len(names) == 2 else []
    for boxes, logits in orders:
        first, second = evidence.outputs[boxes].shape, evidence.outputs[logits].shape
        if len(second) == 3 and first == (*second[:2], 4):
            return boxes, logits
    return None
