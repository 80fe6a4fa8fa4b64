"""Edge Impulse's FOMO: a coarse map of class probabilities, which gives centres and no sizes."""

from tercel.models.recipe.settings import InputRecipe, OutputTensor
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feeding import choose_input
from tercel.models.recognise.proposal import Proposal

# A segmentation network can end in the same map, but it looks wider or upsamples on the way.
_SEGMENTATION_OPS = {"RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "TRANSPOSE_CONV"}


def propose(evidence: Evidence) -> Proposal | None:
    shape = evidence.only_shape
    stride = evidence.stride_of(*shape[1:3]) if len(shape) == 4 else None
    if stride is None or shape[3] < 2 or "SOFTMAX" not in evidence.ops:
        return None
    proposal = Proposal(
        "fomo",
        f"a softmax over {shape[3]} channels for each cell at stride {stride}",
        likely=evidence.ops.isdisjoint(_SEGMENTATION_OPS),
        guess=stride != 8,
    )
    choose_input(proposal, evidence, InputRecipe(), varies=False)
    proposal.input("each project sets its own", guess=True, fit="stretch")
    proposal.output(
        "channel 0 is the background, and a box is the cell itself",
        tensors=(OutputTensor(0, ("background", "scores")),),
        box="cell",
        strides=(stride,),
    )
    proposal.nms(
        "cells of a class that touch are one object", method="merge-cells", multi_label=True
    )
    return proposal
