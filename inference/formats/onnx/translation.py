"""The table of ONNX's operators, and the walk that translates a graph's nodes with it.

A translation is a function of an `Emitter`, the node's inputs, and its attributes as keywords.
Its signature is all that a node may have: a node with any other input or attribute means something
that Tercel does not know, and is refused. An attribute that a later opset turned into an input
arrives as that input.
"""

import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar, get_origin

from tercel.common.errors import TercelError
from tercel.inference.formats.onnx.emitter import Emitter, constant
from tercel.inference.formats.onnx.nodes import OnnxGraph, OnnxNode
from tercel.inference.formats.onnx.refusals import DamagedError, UnsupportedError, require
from tercel.inference.graph import Tensor

Translation = Callable[..., Tensor | list[Tensor]]
_T = TypeVar("_T", bound=Translation)

TRANSLATIONS: dict[str, Translation] = {}
_KEYWORDS = {"transA": "trans_a", "transB": "trans_b"}


def translates(*ops: str) -> Callable[[_T], _T]:
    def register(translation: _T) -> _T:
        TRANSLATIONS.update(dict.fromkeys(ops, translation))
        return translation

    return register


def translate_graph(g: Emitter, graph: OnnxGraph) -> list[Tensor]:
    """Emit a graph's nodes, and give its outputs. It may read what `g.values` already has."""
    g.values.update(graph.constants)
    for node in graph.nodes:
        g.index, g.output_count = node.index, len(node.outputs)
        inputs = [_value(g, name) if name else None for name in node.inputs]
        try:
            results = _translate(g, node, inputs)
        except (UnsupportedError, TercelError) as error:
            reason = re.sub(r"^op (\d+ )?\(\w+\): ", "", str(error))
            raise UnsupportedError(f"node {node.index} ({node.op}): {reason}") from None
        for name, tensor in zip(node.outputs, results, strict=False):
            if name in g.values:
                raise DamagedError(f"{name!r} gets its value twice")
            if name:
                g.values[name] = tensor
                for named in (tensor, g.images.get(tensor, tensor)):
                    named.name = named.name or name
    return [_value(g, name) for name in graph.outputs]


def _value(g: Emitter, name: str) -> Tensor:
    if name not in g.values:
        raise DamagedError(f"{name!r} is read before it has a value")
    return g.values[name]


class _Signature(NamedTuple):
    inputs: list[str]
    required_inputs: int
    is_variadic: bool
    attributes: dict[str, Any]  # their types
    required_attributes: set[str]


@cache
def _signature(translation: Translation) -> _Signature:
    _, *parameters = inspect.signature(translation).parameters.values()
    inputs = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    keywords = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
    return _Signature(
        [p.name for p in inputs],
        sum(p.default is p.empty for p in inputs),
        any(p.kind is p.VAR_POSITIONAL for p in parameters),
        {p.name: tuple if get_origin(p.annotation) is tuple else p.annotation for p in keywords},
        {p.name for p in keywords if p.default is p.empty},
    )


def _translate(g: Emitter, node: OnnxNode, inputs: list[Tensor | None]) -> list[Tensor]:
    translation = TRANSLATIONS[node.op]
    signature = _signature(translation)
    count = len(inputs)
    require(signature.is_variadic or count <= len(signature.inputs), f"it has {count} inputs")
    inputs += [None] * (len(signature.inputs) - count)
    keywords = {}
    for name, value in node.attributes.items():
        keyword = _KEYWORDS.get(name, name)
        if name in signature.inputs[count:] and isinstance(value, tuple):
            inputs[signature.inputs.index(name)] = constant(value)
        elif isinstance(value, signature.attributes.get(keyword, ())) and value is not None:
            keywords[keyword] = value
        else:
            raise UnsupportedError(f"its attribute {name!r} is unknown, or of the wrong type")
    for name in signature.required_attributes - keywords.keys():
        raise UnsupportedError(f"it lacks the attribute {name!r}")
    needed = inputs if signature.is_variadic else inputs[: signature.required_inputs]
    require(None not in needed, "it lacks an input")

    result = translation(g, *inputs, **keywords)
    results = result if isinstance(result, list) else [result]
    require(not any(node.outputs[len(results) :]), f"it has {len(node.outputs)} outputs")
    return results
