"""PicoDet: NanoDet's scores and binned distances, but in RGB and with four levels kept apart."""

from tercel.models.recipe.settings import InputRecipe
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feature_maps import is_like_picodet, propose_paired
from tercel.models.recognise.feeding import IMAGENET, choose_input
from tercel.models.recognise.proposal import Proposal

PICODET_INPUT = InputRecipe(mean=IMAGENET[0], std=IMAGENET[1])
_BINS = 8


def propose(evidence: Evidence) -> Proposal | None:
    reason = f"class scores and {4 * _BINS} box logits for each of four levels"
    proposal = propose_paired(evidence, "picodet", reason, _BINS)
    if proposal is None:
        return None
    proposal.likely = is_like_picodet(evidence)
    choose_input(proposal, evidence, PICODET_INPUT, varies=False)
    proposal.nms("PicoDet's default", method="per-class", iou=0.6)
    return proposal
