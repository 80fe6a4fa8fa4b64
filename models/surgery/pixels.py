"""Makes a float network take a picture's bytes, so that no float copy of the picture is made."""

import numpy as np
from msgspec.structs import replace

from tercel.inference.graph import Graph, Node, Quantization, Tensor
from tercel.inference.passes.editing import constant_of, like
from tercel.models.recipe.settings import InputRecipe

_AS_THEY_ARE = Quantization.per_tensor(1.0, 0)


def pixel_input(spec: InputRecipe, picture: Tensor) -> tuple[InputRecipe, Tensor]:
    """How to feed a graph from `taking_pixels`, and its input."""
    plain = replace(spec, layout="NHWC", mean=(0.0,), std=(1.0,))
    shape = plain.shape_for(spec.size_of(picture.shape))
    return plain, Tensor(picture.name, shape, np.dtype(np.uint8), _AS_THEY_ARE)


def taking_pixels(graph: Graph, spec: InputRecipe) -> Graph:
    """The same network after nodes that do what `spec` asks of the feeder."""
    ((name, picture),) = graph.inputs.items()
    pixels = pixel_input(spec, picture)[1]
    shifted, scaled, real = (like(picture, pixels.shape) for _ in range(3))
    mean, std = (np.array(values, np.float32) for values in (spec.mean, spec.std))
    order = (0, 1, 2, 3) if spec.layout == "NHWC" else (0, 3, 1, 2)
    nodes = [
        Node("DEQUANTIZE", [pixels], [real]),
        Node("ADD", [real, Tensor.constant(-mean)], [shifted]),
        Node("MUL", [shifted, Tensor.constant(1 / std)], [scaled]),
        Node("TRANSPOSE", [scaled, constant_of(order)], [picture]),
    ]
    return replace(graph, nodes=nodes + graph.nodes, inputs={name: pixels})
