"""Calibrating a float graph on given inputs, with no room added to the ranges."""

import numpy as np
from msgspec.structs import replace

from tercel.inference.backends import BACKENDS
from tercel.inference.graph import Calibration, Graph
from tercel.inference.passes.pipeline import simplified
from tercel.inference.passes.quantize.origins import Origins
from tercel.inference.passes.specialize import specialize
from tercel.inference.run.plans import Plans
from tercel.inference.run.runner import Runner


def run_graph(graph, inputs, backends=BACKENDS):
    """Unlike `tercel.load`, this takes the operators that passes make."""
    return Runner(Plans(graph, backends, 1, ())).run(inputs)


def calibrated(graph, inputs, float_layers=()):
    plain = simplified(specialize(graph))
    watched = {key: tensor for tensor, key in Origins(plain).keys.items()}
    found = run_graph(Graph(plain.nodes, plain.inputs, watched), inputs, ("reference",))
    rows = {key: values.reshape(-1, values.shape[-1]) for key, values in found.items()}
    ranges = {key: np.stack([r.min(0), r.max(0), r.mean(0)]) for key, r in rows.items()}
    return replace(graph, calibration=Calibration(ranges, frozenset(float_layers)))
