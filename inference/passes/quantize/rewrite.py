"""The pass: gives tensors a copy in bytes, and has convolutions read that copy.

Every float node stays at first, with a twin in bytes beside each node that only moves data. Pruning
then drops whichever is not read, and `fuse_epilogues` joins each rounding to the layer before it.
So a layer's activation is computed in float, and whatever is left in float reads unrounded values.
"""

from typing import Any

import numpy as np
from msgspec.structs import replace

from tercel.common.types import Array
from tercel.inference.graph import Calibration, Graph, Node, Quantization, Tensor, rewired
from tercel.inference.ops.product import activation_of
from tercel.inference.passes.quantize.origins import Origins
from tercel.inference.passes.quantize.weights import Steps, quantized_layer

_LEAST_SPAN = 1e-12  # of a channel that was always 0


def quantize(graph: Graph, calibration: Calibration, dtype: str) -> Graph:
    """`dtype` is int8 or uint8, whichever the CPU multiplies. Results do not depend on it."""
    rewriter = _Rewriter(graph, calibration, np.dtype(dtype))
    for tensor in graph.inputs.values():
        rewriter.store(tensor)
    for node in graph.nodes:
        rewriter.add(node)
    return Graph(rewriter.nodes, graph.inputs, graph.outputs).pruned()


def _pictures(graph: Graph) -> dict[Tensor, tuple[Tensor, Array, Array]]:
    """For each float tensor that is just bytes, scaled and shifted: the bytes, scale and zero."""
    found: dict[Tensor, tuple[Tensor, Array, Array]] = {}
    for node in graph.nodes:
        source, other = node.inputs[0], node.inputs[-1]
        if node.output.dynamic:
            continue
        if node.op == "DEQUANTIZE" and source.dtype.itemsize == 1 and source.data is None:
            found[node.output] = source, np.array(source.scale), np.array(source.zero_point)
        elif (
            source in found
            and source.shape
            and other.data is not None
            and other.shape in ((), (1,), source.shape[-1:])
            and activation_of(node) == "NONE"
        ):
            stored, scale, zero = found[source]
            if node.op == "MUL" and (other.data > 0).all():
                found[node.output] = stored, scale * other.data, zero
            elif node.op == "ADD":
                found[node.output] = stored, scale, zero - other.data / scale

    def has_zero(stored: Tensor, zero: Array) -> bool:  # without one, a layer cannot be padded
        limits = np.iinfo(stored.dtype)
        return bool(np.all((limits.min <= np.rint(zero)) & (np.rint(zero) <= limits.max)))

    return {real: how for real, how in found.items() if has_zero(how[0], how[2])}


class _Rewriter:
    def __init__(self, graph: Graph, calibration: Calibration, dtype: np.dtype[Any]) -> None:
        self.nodes: list[Node] = []
        self._origins = origins = Origins(graph)
        self._dtype, self._pictures = dtype, _pictures(graph)
        self._ranges = {
            origin: calibration.ranges[key]
            for origin, key in origins.keys.items()
            if key in calibration.ranges and calibration.ranges[key].shape == (3, origin.shape[-1])
        }
        known = self._ranges.keys() | self._pictures.keys()
        self._layers = {
            layer
            for layer in origins.layers
            if layer.index not in calibration.float_layers
            and known.issuperset(origins.of(layer.inputs[0]))
        }
        self._stored = {origin for layer in self._layers for origin in origins.of(layer.inputs[0])}
        self._bytes: dict[Tensor, Tensor] = {}
        self._steps = np.zeros((len(Steps._fields), origins.channel_count))
        self._unrounded: set[Tensor] = set()  # the outputs of the layers that are now in 8 bits

    def add(self, node: Node) -> None:
        image = node.inputs[0]
        if node in self._layers and image in self._bytes:
            if layer := quantized_layer(node, self._bytes[image], self._steps_of(image)):
                self._unrounded.add(node.output)
            self.nodes.append(layer or node)
        elif node.op == "SILU" and image in self._unrounded:
            self.nodes.append(replace(node, op="QUICK_SILU"))
        elif node.output in self._pictures and node.op != "DEQUANTIZE":
            source, *steps = self._pictures[node.output]
            scales, zeros = (np.broadcast_to(values, source.shape[-1]) for values in steps)
            self._scale(source, node.output, scales, -zeros * scales)  # in one step, if it is read
        elif node.op == "ADD":
            self.nodes.append(self._with_stored_residual(node))
        else:
            self.nodes.append(node)
        if node in self._origins.moves:
            self._move_bytes(node)
        for tensor in node.outputs:
            self.store(tensor)

    def store(self, tensor: Tensor) -> None:
        """If `tensor` is an origin that an 8-bit layer reads, give it its bytes."""
        if tensor not in self._stored:
            return
        channels = self._origins.channels(tensor)
        if tensor in self._pictures:
            source, scales, zeros = self._pictures[tensor]
            stored = self._new_bytes(tensor, source.dtype)
            middle = np.iinfo(source.dtype).min + 114  # of most pictures
            steps = Steps(scales, zeros, (middle - zeros) * scales)
            shape = Tensor.constant(np.array(tensor.shape))
            self.nodes.append(Node("RESHAPE", [source, shape], [stored]))
        else:
            low, high, means = self._ranges[tensor].astype(np.float64)
            low, high = np.minimum(low, 0), np.maximum(high, 0)
            scales = np.maximum(high - low, _LEAST_SPAN) / 255
            zeros = np.rint(-low / scales) + np.iinfo(self._dtype).min
            stored, steps = self._new_bytes(tensor, self._dtype), Steps(scales, zeros, means)
            self._scale(tensor, stored, 1 / scales, zeros)
        for row, values in zip(self._steps, steps, strict=True):
            row[channels] = values

    def _new_bytes(self, tensor: Tensor, dtype: np.dtype[Any]) -> Tensor:
        self._bytes[tensor] = Tensor(
            tensor.name, tensor.shape, dtype, Quantization.per_tensor(1, 0)
        )
        return self._bytes[tensor]

    def _steps_of(self, tensor: Tensor) -> Steps:
        return Steps(*self._steps[:, self._origins.channels(tensor)])

    def _scale(self, source: Tensor, output: Tensor, factors: Array, addends: Array) -> None:
        options = {"factors": factors.astype(np.float32), "addends": addends.astype(np.float32)}
        self.nodes.append(Node("SCALE_CHANNELS", [source], [output], options))

    def _move_bytes(self, node: Node) -> None:
        sources = [self._bytes.get(tensor) for tensor in node.inputs if tensor.data is None]
        types = {source.dtype for source in sources if source}
        if all(sources) and len(types) == 1 and not any(map(self._origins.is_origin, node.outputs)):
            for tensor in node.outputs:
                self._new_bytes(tensor, *types)
            moved = rewired(node, self._bytes)
            if node.op == "PADV2":
                moved.inputs[2] = Tensor.constant(np.array(np.iinfo(*types).min, *types))
            self.nodes.append(moved)

    def _with_stored_residual(self, node: Node) -> Node:
        """A shortcut that is stored in bytes anyway is read from there, not kept in float too."""
        stored = [t for t in node.inputs if t in self._bytes]
        if len(stored) != 1 or self._origins.channels(residual := stored[0]) is None:
            return node
        real, (scales, zeros, _) = replace(residual), self._steps_of(residual)
        self._scale(self._bytes[residual], real, scales, -zeros * scales)
        return rewired(node, {residual: real})
