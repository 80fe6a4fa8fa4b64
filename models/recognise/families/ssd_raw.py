"""SSD and EfficientDet without the post-process operator, whose anchors are not in the file."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from tercel.models.recipe.settings import Column, OutputTensor
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feeding import SSD_INPUT, choose_input
from tercel.models.recognise.heads import find_heads
from tercel.models.recognise.proposal import Proposal

Sizes = list[tuple[float, float]]  # widths and heights, as fractions of the input


def propose(evidence: Evidence) -> Proposal | None:
    shapes = [[n for n in tensor.shape[:-1] if n != 1] for tensor in evidence.outputs]
    if len(shapes) != 2 or shapes[0] != shapes[1] or len(shapes[0]) != 1 or evidence.selects_rows:
        return None
    if evidence.has_query_decoder:
        return None
    at_rest = evidence.at_rest or [np.zeros(1)] * 2
    raw = [not values.any() for values in at_rest]
    fitting = [i for i in (0, 1) if evidence.outputs[i].shape[-1] == 4 and raw[i]]
    if not fitting:
        return None
    boxes, scores = fitting[0], 1 - fitting[0]
    maps = [head.shape[1:] for head in find_heads(evidence.graph, [evidence.outputs[boxes]])]
    if sum(map(math.prod, maps)) != evidence.outputs[boxes].size:
        maps = []
    per_cell = [channels // 4 for _, _, channels in maps]
    width = evidence.outputs[scores].shape[-1]
    efficientdet = set(per_cell) == {9}

    proposal = Proposal(
        "ssd-raw",
        "box codes and class scores for each anchor, with nothing that decodes them",
        likely=evidence.metadata.decoding is None,
        lacks_anchors="is an SSD or EfficientDet whose anchors are not in the file",
    )
    choose_input(proposal, evidence, SSD_INPUT, varies=True, takes_bytes=True)
    background = width > 1 and width not in (80, 90) and not efficientdet
    columns: tuple[Column, ...] = ("background", "scores") if background else ("scores",)
    proposal.output(
        "SSD has a background column and EfficientDet has none",
        guess=width not in (80, 90, 91) or len(fitting) > 1,
        tensors=(OutputTensor(boxes, ("box",)), OutputTensor(scores, columns)),
    )
    if raw[scores]:
        proposal.output("the scores are logits", guess=True, activation="sigmoid")
    scales = (1.0, 1.0, 1.0, 1.0) if efficientdet else (10.0, 10.0, 5.0, 5.0)
    proposal.output("usual for the family", box="anchor-exp", order="yx")
    proposal.output("TensorFlow's default", guess=True, box_scales=scales)
    grids = tuple((across, down) for down, across, _ in maps)
    proposal.output("from the head convolutions", grids=grids)
    sizes = _efficientdet_sizes(grids) if efficientdet else _ssd_sizes(per_cell)
    proposal.output("TensorFlow's default", guess=True, anchors=_in_pixels(sizes, evidence.size))
    proposal.nms("TensorFlow's default", method="per-class", iou=0.6)
    return proposal


def _efficientdet_sizes(grids: tuple[tuple[int, int], ...]) -> list[Sizes]:
    """Three octaves of three ratios, from three cells wide."""
    shapes = [(3 * 2 ** (octave / 3), ratio**0.5) for octave in range(3) for ratio in (1, 2, 0.5)]
    return [[(s * r / across, s / r / down) for s, r in shapes] for across, down in grids]


def _ssd_sizes(per_cell: list[int]) -> list[Sizes]:
    """The Object Detection API's anchors for MobileNet SSDs, if `per_cell` matches them."""
    if len(per_cell) < 2 or per_cell[0] != 3 or set(per_cell[1:]) != {6}:
        return []
    scales = [*np.linspace(0.2, 0.95, len(per_cell)).tolist(), 1.0]
    levels = [[(0.1, 1.0), (scales[0], 2.0), (scales[0], 0.5)]]
    for scale, following in pairwise(scales[1:]):
        between = math.sqrt(scale * following)
        levels.append([*((scale, ratio) for ratio in (1, 2, 0.5, 3, 1 / 3)), (between, 1.0)])
    return [[(s * math.sqrt(r), s / math.sqrt(r)) for s, r in level] for level in levels]


def _in_pixels(levels: list[Sizes], size: tuple[int, int]) -> list[Any]:
    return [np.round(np.multiply(level, size), 2).tolist() for level in levels]
