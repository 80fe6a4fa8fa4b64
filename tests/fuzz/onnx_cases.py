"""Mutants of ONNX files. Most changes are to a field, so that the file still parses."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tercel.inference.formats.onnx.model import OLDEST_OPSET, TRANSLATIONS
from tests.fuzz.mutate import FLOATS, INTEGERS
from tests.support.onnx_zoo import onnx_zoo

ONNX_KINDS = {
    "onnx-zoo": "a small ONNX model",
    "onnx-node": "one of ONNX's node tests",
    "onnx-whole": "the corpus's ONNX files",
}
_WORDS = [b"", b"\xff", b"SAME_LOWER", b"VALID", b"cubic", b"linear", b"reflect", b"wrap", b"CRD"]


def make_onnx_case(corpus, kind, rng):
    seeds = {"onnx-zoo": _zoo, "onnx-node": _node_tests, "onnx-whole": _files}[kind](corpus)
    name = rng.choice(list(seeds))
    if rng.random() < 0.1:
        content = bytearray(seeds[name])
        # The nodes come first in a file, and the weights after them.
        places = [rng.randrange(min(len(content), 4000)) for _ in range(rng.choice([1, 2, 8]))]
        for place in places:
            content[place] = rng.randrange(256)
        return bytes(content), f"{name}: bytes at {places}"
    model = onnx.ModelProto.FromString(seeds[name])
    changes = [_change(model, rng) for _ in range(rng.choice([1, 1, 1, 1, 2, 2, 3]))]
    return model.SerializeToString(), f"{name}: {'; '.join(changes)}"


@cache
def _zoo(_corpus):
    seeds = {}
    for name, original in onnx_zoo().items():
        model = onnx.ModelProto.FromString(original.SerializeToString())
        model.metadata_props.add(key="imgsz", value="[8, 6]")
        seeds[name] = model.SerializeToString()
    return seeds


@cache
def _files(corpus):
    return {path.name: path.read_bytes() for path in sorted(Path(corpus, "onnx").glob("*.onnx"))}


@cache
def _node_tests(_corpus):
    """Up to six for each operator, with all inputs but the first made constant."""
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases()
    by_operator = {}
    for case in cases:
        model, arrays = case.model, case.data_sets[0][0]
        plain = all(isinstance(a, np.ndarray | np.generic) and a.dtype.kind != "O" for a in arrays)
        if plain and len(model.graph.node) == 1 and model.graph.node[0].op_type in TRANSLATIONS:
            model.opset_import[0].version = max(model.opset_import[0].version, OLDEST_OPSET)
            for value, array in list(zip(model.graph.input, arrays, strict=True))[1:]:
                model.graph.initializer.append(numpy_helper.from_array(np.array(array), value.name))
            by_operator.setdefault(model.graph.node[0].op_type, []).append(case)
    chosen = (case for some in by_operator.values() for case in some[:: len(some) // 6 + 1])
    return {case.name: case.model.SerializeToString() for case in chosen}


def _integer_near(old, rng):
    near = [old + 1, old - 1, old * 2, old // 2, 0, -1, rng.randint(-5, 8)]
    far = [rng.choice(INTEGERS), -1 - rng.choice(INTEGERS), rng.choice([2**63 - 1, -(2**63)])]
    return min(max(rng.choice(near + far), -(2**63)), 2**63 - 1)


def _change_list(items, new, rng):
    """Replace, add or remove one item. `new` makes an item from an old one, or from 1."""
    place, action = rng.randrange(len(items) + 1), rng.random()
    if place == len(items) or action < 0.1:
        items.insert(place, new(1))
    elif action < 0.25:
        del items[place]
    else:
        items[place] = new(items[place])


def _change(model, rng):
    graph = model.graph
    if not graph.node:
        return "nothing"
    node = rng.choice(graph.node)
    names = ["", *(t.name for t in (*graph.input, *graph.initializer))]
    names += [name for other in graph.node for name in other.output]
    read = [t for t in graph.initializer if t.name in node.input] or graph.initializer
    kind = rng.choice(
        ["attribute"] * 5 + ["constant"] * 4 + ["shape"] * 3 + ["input", "operator"] * 2
        + ["new attribute", "new attribute", "output", "type", "opset", "node"]
    )  # fmt: skip
    if kind == "attribute" and node.attribute:
        _change_attribute(rng.choice(node.attribute), rng)
    elif kind == "new attribute" and onnx.defs.has(node.op_type):
        for name, known in _some(onnx.defs.get_schema(node.op_type).attributes.items(), rng):
            _change_attribute(node.attribute.add(name=name, type=int(known.type)), rng)
    elif kind == "constant" and read:
        _change_constant(rng.choice(read), rng)
    elif kind == "shape" and graph.input:
        axes = rng.choice(graph.input).type.tensor_type.shape.dim
        extents = [axis.dim_value for axis in axes]
        _change_list(extents, lambda old: _integer_near(old, rng), rng)
        del axes[:]
        for extent in extents:
            axes.add(**{"dim_value": extent} if rng.random() < 0.8 else {"dim_param": "n"})
    elif kind in ("input", "output"):
        _change_list(getattr(node, kind), lambda _: rng.choice(names), rng)
    elif kind == "type":
        rng.choice([*graph.input, *graph.output]).type.tensor_type.elem_type = rng.randrange(15)
    elif kind == "opset":
        model.opset_import[0].version = rng.randrange(9, 31)
    elif kind == "node":
        graph.node.remove(node)
    else:
        kind, node.op_type = "operator", rng.choice(sorted(TRANSLATIONS))
        if rng.random() < 0.7:
            del node.attribute[:]
    return f"{kind} of {node.op_type}"


def _some(items, rng):
    return rng.sample(sorted(items), min(len(items), 1))


def _change_attribute(attribute, rng):
    if rng.random() < 0.03:
        attribute.type = rng.randrange(9)
    elif attribute.type == attribute.INTS:
        _change_list(attribute.ints, lambda old: _integer_near(old, rng), rng)
    elif attribute.type == attribute.TENSOR:
        _change_constant(attribute.t, rng)
    else:
        attribute.i = _integer_near(attribute.i, rng)
        attribute.f, attribute.s = rng.choice(FLOATS), rng.choice(_WORDS)


def _change_constant(tensor, rng):
    try:
        array = numpy_helper.to_array(tensor).copy()
    except (ValueError, TypeError, KeyError):  # an earlier change has spoilt it
        return
    action = rng.random()
    with np.errstate(all="ignore"):
        if action < 0.1:
            _change_list(tensor.dims, lambda old: _integer_near(old, rng), rng)
            return
        if action < 0.2:
            array = array.astype(rng.choice(["f2", "f4", "i1", "u1", "i4", "i8", "u8", "?"]))
        elif action < 0.45 or not array.size:
            shape = list(array.shape)
            _change_list(shape, lambda old: rng.choice([0, 1, old + 1, max(old - 1, 0)]), rng)
            array = np.resize(array, shape)
        else:
            place = rng.randrange(array.size)
            is_float = array.dtype.kind not in "iub"
            new = rng.choice(FLOATS) if is_float else _integer_near(int(array.flat[place]), rng)
            array.flat[place] = np.array(new).astype(array.dtype)
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
