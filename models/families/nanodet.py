"""NanoDet and NanoDet-Plus: class scores, then each side's distance as logits over 8 bins."""

from tercel.models.dense import only_dense
from tercel.models.draft import Draft
from tercel.models.evidence import Evidence
from tercel.models.feeding import IMAGENET, choose_input
from tercel.models.maps import paired_levels
from tercel.models.recipe import InputRecipe

NANODET_INPUT = InputRecipe(colour="bgr", mean=IMAGENET[0][::-1], std=IMAGENET[1][::-1])
_BINS = 8


def propose(evidence: Evidence) -> Draft | None:
    draft = _propose_joined(evidence)
    if draft is None and (levels := paired_levels(evidence, 4 * _BINS)):
        draft = Draft("nanodet", f"class scores and {4 * _BINS} box logits for each level")
        levels.describe(draft, _BINS)
    if draft is None:
        return None
    choose_input(draft, evidence, NANODET_INPUT, varies=True)
    if len(draft.settings()["output.strides"]) > 3:
        # PicoDet has four levels too, but centres its cells and keeps its outputs apart.
        offset = 0.0 if len(evidence.outputs) == 1 else 0.5
        draft.output("0 in NanoDet-Plus and 0.5 in PicoDet", guess=True, cell_offset=offset)
    draft.nms("NanoDet's default", method="per-class", iou=0.6)
    return draft


def _propose_joined(evidence: Evidence) -> Draft | None:
    dense = only_dense(evidence)
    if dense is None or dense.per_cell != 1 or dense.width <= 4 * _BINS:
        return None
    coco = dense.width == 80 + 4 * _BINS and not dense.channels_first
    shown = dense.is_like("s+r{32}")
    likely = shown or (coco and dense.is_like("r*") and not evidence.metadata.ultralytics)
    draft = Draft("nanodet", f"{dense}, ending in {4 * _BINS} box logits", likely, guess=not shown)
    draft.output("a score for each class, then a box", tensors=(dense.tensor("scores", "box"),))
    draft.output("the family's form", box="distances", bins=_BINS, strides=dense.strides)
    if dense.is_like("r+"):
        draft.output("the scores are logits", activation="sigmoid")
    return draft
