"""A whole `.onnx` file: its opset, inputs, outputs and metadata."""

import logging
import re
from pathlib import Path

from google.protobuf.message import DecodeError

import tercel.inference.formats.onnx.operators  # noqa: F401  (registers the translations)
from tercel.common.errors import ModelError
from tercel.inference.formats.model import Model
from tercel.inference.formats.onnx.dynamic_range import join_dynamic_range_layers
from tercel.inference.formats.onnx.emitter import Emitter
from tercel.inference.formats.onnx.external import inline_external_data
from tercel.inference.formats.onnx.idioms import fold_scales_and_shifts, name_activations
from tercel.inference.formats.onnx.integer_layers import move_to_integers
from tercel.inference.formats.onnx.nodes import (
    DEFAULT_DOMAINS,
    OnnxGraph,
    operators_in,
    read_graph,
)
from tercel.inference.formats.onnx.refusals import DamagedError, UnsupportedError, require
from tercel.inference.formats.onnx.schema import Proto, model_class
from tercel.inference.formats.onnx.tensors import stored_type, working_type
from tercel.inference.formats.onnx.translation import TRANSLATIONS, translate_graph
from tercel.inference.graph import Graph, Shape, Tensor
from tercel.inference.limits import check_tensor_size
from tercel.inference.ops.support import check_operators

_log = logging.getLogger(__name__)

OLDEST_OPSET, NEWEST_OPSET = 11, 29
# Example extents for free axes, in the order in which they are tried.
_PICTURE_SIDES, _OTHER_EXTENTS = (640, 224, 64, 1), (8, 64, 1)


def read_onnx(name: str, content: bytes, path: Path | None) -> Model:
    """`path` is where the file lies, for weights that it keeps beside it."""
    try:
        proto = model_class().FromString(content)
        opset = _opset(name, proto)
        # Checked first, since the tensors of an unsupported operator are often unsupported too.
        check_operators(operators_in(proto.graph), name, TRANSLATIONS)
        if inline_external_data(proto.graph, name, path):
            content = proto.SerializeToString()
        metadata = {entry.key: entry.value for entry in proto.metadata_props}
        graph = _translated(proto.graph, opset, metadata)
    except (DamagedError, DecodeError) as error:
        cause = error if isinstance(error, DamagedError) else "it cannot be parsed as ONNX"
        raise ModelError(
            f"{name} is damaged or cut short ({cause}); download or export it again."
        ) from None
    except UnsupportedError as error:
        raise ModelError(f"{name} cannot be run: {str(error).removesuffix('.')}.") from None
    return Model(name, ".onnx", content, graph, {}, metadata)


def _opset(name: str, proto: Proto) -> int:
    versions = {entry.version for entry in proto.opset_import if entry.domain in DEFAULT_DOMAINS}
    if len(versions) != 1 or not proto.graph.output:
        raise DamagedError("it lacks its graph or its opset")
    opset: int = versions.pop()
    if opset < OLDEST_OPSET:
        raise ModelError(
            f"{name} is in ONNX's opset {opset}; export it with opset {OLDEST_OPSET} or later, or"
            " convert it with `onnx.version_converter`."
        )
    if opset > NEWEST_OPSET:
        _log.warning(
            "%s is in ONNX's opset %d, and is read as the newest that Tercel knows.", name, opset
        )
    return opset


def _translated(proto: Proto, opset: int, metadata: dict[str, bytes]) -> Graph:
    """Translate at the first example shapes that work."""
    graph = join_dynamic_range_layers(read_graph(proto))
    # Old files also list their weights as inputs.
    inputs = [value for value in proto.input if value.name not in graph.constants]
    signatures = [_signature(value) for value in inputs]
    failures = []
    for shapes in _example_shapes(signatures, metadata):
        tensors = [
            Tensor(value.name, shape, stored_type(value.type.tensor_type.elem_type))
            for value, shape in zip(inputs, shapes, strict=True)
        ]
        for tensor, signature in zip(tensors, signatures, strict=True):
            tensor.shape_signature = signature if -1 in signature else None
        try:
            return _translated_for(tensors, graph, proto.output, opset)
        except (UnsupportedError, ModelError) as error:
            failures.append(error)
    raise failures[0]


def _signature(value: Proto) -> Shape:
    described = value.type.tensor_type
    require(described.HasField("shape"), f"its input {value.name!r} is no tensor of a known rank")
    axes = described.shape.dim
    return tuple(max(axis.dim_value, -1) if axis.HasField("dim_value") else -1 for axis in axes)


def _example_shapes(signatures: list[Shape], metadata: dict[str, bytes]) -> list[tuple[Shape, ...]]:
    """A batch of 1. A picture has 3 channels, and first the size that Ultralytics noted, if any."""
    has_picture = any(len(signature) == 4 for signature in signatures)
    sizes = [(n, n) for n in (_PICTURE_SIDES if has_picture else _OTHER_EXTENTS)]
    if noted := re.fullmatch(rb"\[(\d{1,5}), (\d{1,5})\]", metadata.get("imgsz", b"")):
        sizes.insert(0, (int(noted[1]), int(noted[2])))

    def example(signature: Shape, height: int, width: int) -> Shape:
        extents = [1, *[height] * (len(signature) - 2), width][: len(signature)]
        if len(signature) == 4:
            extents = [1, height, width, 3] if signature[3] in (1, 3) else [1, 3, height, width]
        return tuple(free if n < 0 else n for n, free in zip(signature, extents, strict=True))

    return list(dict.fromkeys(tuple(example(s, *size) for s in signatures) for size in sizes))


def _translated_for(inputs: list[Tensor], graph: OnnxGraph, declared: Proto, opset: int) -> Graph:
    g = Emitter(opset)
    g.varying.update(tensor for tensor in inputs if tensor.shape_signature)
    for tensor in inputs:
        check_tensor_size(tensor)
        if not tensor.name or tensor.name in g.values:
            raise DamagedError("its inputs do not each have a name")
        g.values[tensor.name] = g.cast(tensor, working_type(tensor.dtype))
    results = translate_graph(g, graph)
    outputs, g.index = {}, -1
    for value, result in zip(declared, results, strict=True):
        code = value.type.tensor_type.elem_type
        dtype = stored_type(code) if code else result.dtype
        if working_type(dtype) != result.dtype:
            raise DamagedError(f"its output {value.name!r} is {result.dtype}, and not {dtype}")
        outputs[value.name] = g.cast(result, dtype)
    translated = Graph(g.nodes, {tensor.name: tensor for tensor in inputs}, outputs).pruned()
    translated = fold_scales_and_shifts(name_activations(translated), g.stored)
    return move_to_integers(translated, g.stored, graph.dynamic_range)
