"""MediaPipe's custom transposed convolution, which its segmentation models use."""

import numpy as np
from msgspec.structs import replace

from tercel.common.types import Array
from tercel.inference.graph import Node, Shape, Tensor
from tercel.inference.ops.checks import require_rank
from tercel.inference.ops.registry import OPERATORS, operator

TRANSPOSE_CONV_BIAS = "Convolution2DTransposeBias"


def as_transpose_conv(node: Node) -> Node:
    """The equivalent TRANSPOSE_CONV, for the present shape of the node's input."""
    image, weights, bias = node.inputs
    require_rank(node, image, 4, 4)
    require_rank(node, weights, 4, 4)
    extents = []
    for axis, letter in ((1, "h"), (2, "w")):
        stride, overhang = node.options[f"stride_{letter}"], weights.shape[axis]
        node.require(stride > 0, "a stride is under 1")
        steps = image.shape[axis] - 1
        if node.options["padding"] == "SAME":
            overhang = min(overhang, steps % stride + 1)
        extents.append(stride * steps + overhang)
    target = Tensor.constant(np.array([image.shape[0], *extents, weights.shape[0]], np.int64))
    options = node.options | {"fused_activation_function": "NONE"}
    return replace(
        node, op="TRANSPOSE_CONV", inputs=[target, weights, image, bias], options=options
    )


def _shape(node: Node) -> Shape | list[Shape]:
    return OPERATORS["TRANSPOSE_CONV"].shape_rule(as_transpose_conv(node))


@operator(TRANSPOSE_CONV_BIAS, _shape, 3)
def transpose_conv_bias(
    node: Node, image: Array, weights_ohwi: Array, bias: Array
) -> Array | list[Array]:
    builtin = as_transpose_conv(node)
    return OPERATORS[builtin.op].twin(builtin, builtin.inputs[0].value, weights_ohwi, image, bias)
