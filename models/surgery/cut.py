"""Ways to cut a detector before its decoding tail, so that we decode only the rows that score.

A cut is a guess, made from the shapes of the heads. None is used until it has been shown to agree
with the tail that it replaces.
"""

from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tercel.common.types import Array, Size
from tercel.inference.arithmetic import dequantize
from tercel.inference.graph import Graph, Node, Tensor
from tercel.inference.ops.detection import DETECTION_POSTPROCESS, DetectionOptions
from tercel.models.recipe.output_layout import OutputLayout, fit_layout
from tercel.models.recipe.settings import (
    DECODED_BOXES,
    MOST_FRACTION,
    Column,
    NmsRecipe,
    OutputRecipe,
    OutputTensor,
    Recipe,
)
from tercel.models.recognise.dense import only_dense
from tercel.models.recognise.evidence import NMS_OPS, Evidence
from tercel.models.recognise.heads import body_of, find_heads, head_name, tail_of


class Cut(Struct, frozen=True):
    """A body, with the recipe for its outputs.

    `nms` is how the tail itself picks rows. `deferred` names the heads that hold only boxes or
    key points, which need computing only for the rows that score.
    """

    body: Graph
    tail: Graph
    output: OutputRecipe
    nms: NmsRecipe
    description: str
    deferred: tuple[str, ...] = ()
    anchors: Array | None = None

    def layout(self, outputs: dict[str, Tensor], size: Size) -> OutputLayout:
        return fit_layout(self.output, outputs, size, self.anchors)


def propose_cuts(evidence: Evidence, recipe: Recipe) -> Iterator[Cut]:
    operators = [node for node in evidence.graph.nodes if node.op == DETECTION_POSTPROCESS]
    if operators:
        return _before_post_process(evidence.graph, operators[0])
    decodes = recipe.output.box in DECODED_BOXES or recipe.family == "yolox"
    strides = () if evidence.has_query_decoder else evidence.strides_of(evidence.levels)
    if not strides or len({len(level) for level in evidence.levels}) > 1:
        return iter(())
    if recipe.family in ("picodet", "yunet"):
        return _before_flattening(evidence, recipe)
    if not decodes:
        return iter(())
    if len(evidence.levels[0]) == 1:
        return _anchor_based(evidence, recipe, strides)
    return _anchor_free(evidence, recipe, strides)


def _before_post_process(graph: Graph, node: Node) -> Iterator[Cut]:
    """Cut at the operator's inputs, but before any dequantising and before the scores' sigmoid."""
    producers = graph.producers()

    def before(tensor: Tensor, *ops: str) -> Tensor:
        while (source := producers.get(tensor)) and source.op in ops:
            tensor = source.inputs[0]
        return tensor

    codes, scores, anchors = node.inputs
    codes, scores = (before(tensor, "DEQUANTIZE", "QUANTIZE") for tensor in (codes, scores))
    logits = before(scores, "LOGISTIC")
    if anchors.data is None or codes.data is not None or logits.data is not None:
        return
    options = DetectionOptions.of(node)
    background: list[Column] = ["background"] if scores.shape[2] > options.num_classes else []
    unused: list[Column] = ["skip" for _ in range(4, codes.shape[2])]
    ends = [codes, before(logits, "DEQUANTIZE")]
    output = OutputRecipe(
        tensors=(OutputTensor(0, ("box", *unused)), OutputTensor(1, (*background, "scores"))),
        activation="none" if logits is scores else "sigmoid",
        box="anchor-exp",
        order="yx",
        box_scales=(options.x_scale, options.y_scale, options.w_scale, options.h_scale),
    )
    nms = NmsRecipe(
        method="per-class" if options.use_regular_nms else "across-classes",
        iou=round(options.nms_iou_threshold, 6),
        multi_label=options.use_regular_nms,
    )
    description = "before the post-process operator"
    stored = dequantize(anchors.data, anchors)
    body, tail = body_of(graph, ends), tail_of(graph, ends)
    yield Cut(body, tail, output, nms, description, anchors=stored)


def _before_flattening(evidence: Evidence, recipe: Recipe) -> Iterator[Cut]:
    """For a tail that only splits and flattens the heads, and takes the sigmoid of the scores."""
    columns: dict[Tensor, list[Column]] = {}
    for tensor in recipe.output.tensors:
        heads = find_heads(evidence.graph, [evidence.outputs[tensor.index]])
        if len(heads) != 1:
            return
        columns.setdefault(heads[0], []).extend(tensor.columns)
    for order in (-1, 1):  # PicoDet has one convolution for both scores and boxes
        tensors = tuple(
            OutputTensor(evidence.heads.index(head), tuple(held[::order]))
            for head, held in columns.items()
        )
        output = replace(recipe.output, tensors=tensors, activation="sigmoid")
        yield _at_heads(evidence, output, _suppressions(evidence, recipe)[0])


def _anchor_free(evidence: Evidence, recipe: Recipe, strides: tuple[int, ...]) -> Iterator[Cut]:
    """YOLOv8 has a convolution for boxes and one for scores; YOLOX has one more, for objectness."""
    first = evidence.levels[0]
    if len(first) > 3 or len({tuple(h.shape[3] for h in level) for level in evidence.levels}) > 1:
        return
    roles: tuple[Column, ...] = ("box", "scores", "objectness")
    for order in permutations(roles[: len(first)]):
        channels = {role: head.shape[3] for role, head in zip(order, first, strict=True)}
        bins, left = divmod(channels["box"], 4)
        if left or channels.get("objectness", 1) != 1 or (len(first) == 3 and bins != 1):
            continue
        coding: dict[str, Any] = {"box": "distances", "bins": bins}
        if "objectness" in channels:
            coding = {"box": "anchor-exp", "cell_offset": 0.0}
        by_head = {
            h: role for level in evidence.levels for h, role in zip(level, order, strict=True)
        }
        # Tensors are listed level by level, which is how a recipe pairs them.
        tensors = tuple(OutputTensor(evidence.heads.index(h), (r,)) for h, r in by_head.items())
        output = OutputRecipe(tensors=tensors, activation="sigmoid", strides=strides, **coding)
        for nms in _suppressions(evidence, recipe):
            yield _at_heads(evidence, output, nms)


def _suppressions(evidence: Evidence, recipe: Recipe) -> list[NmsRecipe]:
    """The ways in which the tail may pick among the rows that it has decoded."""
    if not evidence.selects_rows:
        return [NmsRecipe(method="none", multi_label=recipe.nms.multi_label)]
    for node in evidence.graph.nodes:
        if node.op in NMS_OPS and (threshold := node.inputs[3].data) is not None:
            iou = round(float(threshold.reshape(-1)[0]), 6)
            return [
                NmsRecipe(iou=iou),
                NmsRecipe(method="across-classes", iou=iou),
                NmsRecipe(iou=iou, multi_label=True),  # ONNX's operator, given every class's score
            ]
    return [NmsRecipe(method="none", multi_label=multi_label) for multi_label in (True, False)]


def _anchor_based(evidence: Evidence, recipe: Recipe, strides: tuple[int, ...]) -> Iterator[Cut]:
    """YOLOv5 and YOLOv3. Their tails decode zeros to the anchors, which reveals them."""
    dense = only_dense(evidence)
    if dense is None or dense.at_rest is None or not dense.decoded or dense.strides != strides:
        return
    if any(head.shape[3] != dense.per_cell * dense.width for head in evidence.heads):
        return
    boxes = dense.at_rest[:, :4].astype(np.float64)
    if recipe.output.box == "corners":
        boxes = np.hstack([(boxes[:, 2:] + boxes[:, :2]) / 2, boxes[:, 2:] - boxes[:, :2]])
    if recipe.output.order == "yx":
        boxes = boxes[:, [1, 0, 3, 2]]
    if boxes[:, :2].max() <= MOST_FRACTION:
        boxes *= np.tile(evidence.size, 2)
    anchors = []
    for stride in strides:
        cells = evidence.cells([stride])
        level, boxes = np.split(boxes, [cells * dense.per_cell])
        by_cell = np.ptp(level[: dense.per_cell, :2], axis=0).max() < stride / 2
        sizes = level[: dense.per_cell, 2:] if by_cell else level[::cells, 2:]
        anchors.append(tuple((width, height) for width, height in sizes.tolist()))
    tensors = tuple(OutputTensor(i, ("box", "objectness", "scores")) for i in range(len(strides)))
    for box in ("yolov5", "darknet"):
        output = OutputRecipe(
            tensors=tensors, activation="sigmoid", box=box, strides=strides, anchors=tuple(anchors)
        )
        yield _at_heads(evidence, output, _suppressions(evidence, recipe)[0])


def _at_heads(evidence: Evidence, output: OutputRecipe, nms: NmsRecipe) -> Cut:
    assert evidence.tail is not None
    places = (tensor for tensor in output.tensors if set(tensor.columns) <= {"box", "keypoints"})
    deferred = tuple(head_name(tensor.index) for tensor in places)
    body = body_of(evidence.graph, evidence.heads)
    description = f"at its {len(evidence.heads)} head convolutions"
    return Cut(body, evidence.tail, output, nms, description, deferred)
