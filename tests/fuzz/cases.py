"""Each case is a function of its kind and number alone, so that any finding can be run again."""

import random
from functools import cache, lru_cache
from pathlib import Path

from tercel.inference.formats import read_model
from tercel.inference.graph import Graph
from tercel.inference.passes.specialize import specialize
from tests.fuzz.mutate import find_sites, mutate
from tests.fuzz.onnx_cases import ONNX_KINDS, make_onnx_case
from tests.fuzz.zoo import zoo
from tests.support.corpus_models import REFUSED_MODELS, RUNNABLE_MODELS
from tests.support.models import pack, to_schema

KINDS = {
    "whole": "the corpus's files, the small ones far more often",
    "excerpt": "a few neighbouring layers of a corpus model",
    "zoo": "one operator",
    **ONNX_KINDS,
}
EXCERPTS_PER_MODEL = 60


def make_case(corpus, kind, number):
    """The mutant's bytes, and a description of it."""
    rng = random.Random(f"{kind} {number}")
    if kind in ONNX_KINDS:
        return make_onnx_case(corpus, kind, rng)
    if kind == "zoo":
        key = (rng.randrange(len(zoo())),)
    elif kind == "excerpt":
        key = corpus, rng.choice(RUNNABLE_MODELS), rng.randrange(EXCERPTS_PER_MODEL)
    else:
        names = RUNNABLE_MODELS + REFUSED_MODELS
        weights = [1 / (_path(corpus, name).stat().st_size + 100_000) ** 1.5 for name in names]
        key = corpus, *rng.choices(names, weights)
    name, content, sites = {"whole": _whole, "excerpt": _excerpt, "zoo": _specimen}[kind](*key)
    mutant, changes = mutate(content, sites, rng)
    return mutant, f"{name}: {'; '.join(changes)}"


def _path(corpus, name):
    return Path(corpus, "models", f"{name}.tflite")


@cache
def _whole(corpus, name):
    content = _path(corpus, name).read_bytes()
    return name, content, find_sites(content)


@cache
def _specimen(index):
    return _written(zoo()[index])


@cache
def _folded(corpus, name):
    return specialize(read_model(_path(corpus, name)).graph)


@lru_cache(256)
def _excerpt(corpus, name, part):
    nodes = _folded(corpus, name).nodes
    start = part * len(nodes) // EXCERPTS_PER_MODEL
    nodes = nodes[start : start + 2 + part % 5]
    written = [tensor for node in nodes for tensor in node.outputs]
    read = list(dict.fromkeys(t for node in nodes for t in node.inputs if t.data is None))
    inputs = {f"x{i}": tensor for i, tensor in enumerate(read) if tensor not in written}
    outputs = {f"y{i}": tensor for i, tensor in enumerate(written) if tensor not in read}
    label, content, sites = _written(Graph(nodes, inputs, outputs))
    return f"{name} {label}", content, sites


def _written(graph):
    """Defaults are written out too, since only a field that is present can be changed."""
    content = pack(to_schema(graph, signature="main"), force_defaults=True)
    types = "/".join(sorted({tensor.dtype.name for tensor in graph.inputs.values()}))
    return f"{'+'.join(node.op for node in graph.nodes)} {types}", content, find_sites(content)
