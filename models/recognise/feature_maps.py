"""Models that hand out their feature maps level by level, with nothing decoded."""

from msgspec import Struct

from tercel.models.recipe.settings import OutputTensor
from tercel.models.recognise.dense import USUAL_STRIDES
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.proposal import Proposal

_STRIDES = sorted({stride for strides in USUAL_STRIDES for stride in strides})


class Map(Struct, frozen=True):
    index: int
    stride: int
    channels: int
    channels_first: bool = False


def output_maps(evidence: Evidence, *, flattened: bool = False) -> list[Map]:
    """Every output as a map, finest first, or nothing if one is not a map.

    With `flattened`, [1, cells, channels] counts as a map too.
    """
    maps = []
    for index, tensor in enumerate(evidence.outputs):
        shape = tensor.shape
        readings = []  # the grid, its channels, and whether they come first
        if len(shape) == 4:
            readings = [(shape[1:3], shape[3], False), (shape[2:], shape[1], True)]
        elif len(shape) == 5:
            readings = [(shape[1:3], shape[3] * shape[4], False)]
            readings += [(shape[2:4], shape[1] * shape[4], False)]
        found = [
            Map(index, stride, channels, first)
            for grid, channels, first in readings
            if (stride := evidence.stride_of(*grid))
        ]
        if flattened and len(shape) == 3:
            found = [Map(index, s, shape[2]) for s in _STRIDES if evidence.cells([s]) == shape[1]]
        if not found:
            return []
        maps.append(found[0])
    return sorted(maps, key=lambda found: found.stride)


def is_like_picodet(evidence: Evidence) -> bool:
    """Of paired maps. NanoDet has three levels or joins its four, and is built on leaky ReLU."""
    return len(evidence.outputs) == 8 and "LEAKY_RELU" not in evidence.ops


def propose_paired(evidence: Evidence, family: str, reason: str, bins: int) -> Proposal | None:
    """For a model with a map of binned distances and a map of class scores for each level."""
    box_channels = 4 * bins
    maps = output_maps(evidence, flattened=True)
    if len(maps) < 4 or len(maps) % 2:
        return None

    def is_raw(found: Map) -> bool:
        return evidence.at_rest is not None and not evidence.at_rest[found.index].any()

    pairs, tensors = [], []
    for pair in zip(maps[::2], maps[1::2], strict=True):
        boxes, scores = sorted(pair, key=lambda m: (m.channels != box_channels, not is_raw(m)))
        if boxes.stride != scores.stride or boxes.channels != box_channels:
            return None
        pairs.append((boxes, scores))
        tensors.append(OutputTensor(boxes.index, ("box",), boxes.channels_first))
        tensors.append(OutputTensor(scores.index, ("scores",), scores.channels_first))
    if len({scores.channels for _, scores in pairs}) > 1:
        return None
    scores = pairs[0][1]
    # With as many classes as box logits, only a sigmoid on the scores tells the two maps apart.
    in_doubt = is_raw(scores) and scores.channels == box_channels
    proposal = Proposal(family, reason)
    proposal.output("by the outputs' shapes", guess=in_doubt, tensors=tuple(tensors))
    proposal.output(
        "the file leaves decoding out",
        box="distances",
        bins=bins,
        strides=tuple(boxes.stride for boxes, _ in pairs),
        activation="sigmoid" if is_raw(scores) else "none",
    )
    return proposal
