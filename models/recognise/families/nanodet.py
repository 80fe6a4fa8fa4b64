"""NanoDet and NanoDet-Plus: class scores, then each side's distance as logits over 8 bins."""

from tercel.models.recipe.settings import InputRecipe
from tercel.models.recognise.dense import only_dense
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feature_maps import is_like_picodet, propose_paired
from tercel.models.recognise.feeding import IMAGENET, choose_input
from tercel.models.recognise.proposal import Proposal

NANODET_INPUT = InputRecipe(colour="bgr", mean=IMAGENET[0][::-1], std=IMAGENET[1][::-1])
_BINS = 8


def propose(evidence: Evidence) -> Proposal | None:
    reason = f"class scores and {4 * _BINS} box logits for each level"
    proposal = _propose_joined(evidence) or propose_paired(evidence, "nanodet", reason, _BINS)
    if proposal is None:
        return None
    proposal.likely &= not is_like_picodet(evidence)
    choose_input(proposal, evidence, NANODET_INPUT, varies=True)
    if len(proposal.settings()["output.strides"]) > 3:
        # PicoDet has four levels too, but centres its cells and keeps its outputs apart.
        offset = 0.0 if len(evidence.outputs) == 1 else 0.5
        proposal.output("0 in NanoDet-Plus and 0.5 in PicoDet", guess=True, cell_offset=offset)
    proposal.nms("NanoDet's default", method="per-class", iou=0.6)
    return proposal


def _propose_joined(evidence: Evidence) -> Proposal | None:
    dense = only_dense(evidence)
    if dense is None or dense.per_cell != 1 or dense.width <= 4 * _BINS:
        return None
    coco = dense.width == 80 + 4 * _BINS and not dense.channels_first
    shown = dense.is_like("s+r{32}")
    likely = shown or (coco and dense.is_like("r*") and not evidence.metadata.ultralytics)
    reason = f"{dense}, ending in {4 * _BINS} box logits"
    proposal = Proposal("nanodet", reason, likely, guess=not shown)
    proposal.output("a score for each class, then a box", tensors=(dense.tensor("scores", "box"),))
    proposal.output("the family's form", box="distances", bins=_BINS, strides=dense.strides)
    if dense.is_like("r+"):
        proposal.output("the scores are logits", activation="sigmoid")
    return proposal
