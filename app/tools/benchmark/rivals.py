"""Other runtimes, set up to do the same work as a session of ours, and at their best."""

import os
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from tercel.common.errors import TercelError, UsageError
from tercel.common.types import Array
from tercel.inference.formats import Model

Arrays = Mapping[str, Array]
RivalRun = Callable[[], Arrays]  # returns the outputs, under our names for them

_LEAST_RANGE = 1e-3  # on noise, a detector's scores may all be so near 0 that only rounding is left


@dataclass(frozen=True)
class Rival:
    title: str
    suffix: str  # of the files that it reads
    package: str
    module: str
    load: Callable[[Any, Model, Arrays, int], RivalRun]

    def check(self, model: Model) -> Any:
        """Its module, if it is installed and reads this format."""
        if model.suffix != self.suffix:
            fitting = next(key for key, each in RIVALS.items() if each.suffix == model.suffix)
            raise UsageError(
                f"{self.title} reads only {self.suffix} files, and {model.name} is {model.suffix};"
                f" give --against {fitting}."
            )
        # ONNX Runtime reports on its use to Microsoft, unless this is set before it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        try:
            return import_module(self.module)
        except ImportError:
            raise TercelError(
                f"{self.title} is not installed; run `pip install {self.package}`."
            ) from None

    def prepare(self, model: Model, inputs: Arrays, threads: int) -> RivalRun:
        """One run on `inputs`, which has been tried once."""
        module = self.check(model)
        try:
            run = self.load(module, model, inputs, threads)
            run()
        except Exception as error:  # ONNX Runtime's errors have no other base in common
            reason = textwrap.shorten(str(error), 200)
            raise TercelError(
                f"{self.title} cannot run this model ({reason}); leave out --against."
            ) from None
        return run


def _litert(litert: Any, model: Model, inputs: Arrays, threads: int) -> RivalRun:
    """With its default XNNPACK delegate, copying in and out as a session does."""
    graph = model.graph
    arrays = {graph.inputs[name].index: array for name, array in inputs.items()}
    outputs = {name: tensor.index for name, tensor in graph.outputs.items()}
    interpreter = litert.Interpreter(model_content=model.content, num_threads=threads)
    for name, array in inputs.items():
        if array.shape != graph.inputs[name].shape:
            interpreter.resize_tensor_input(graph.inputs[name].index, array.shape)
    interpreter.allocate_tensors()

    def run() -> Arrays:
        for index, array in arrays.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return {name: interpreter.get_tensor(index) for name, index in outputs.items()}

    return run


def _onnxruntime(ort: Any, model: Model, inputs: Arrays, threads: int) -> RivalRun:
    """On its CPU provider, with every graph optimisation."""
    ort.disable_telemetry_events()  # for the builds that do not read the variable
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # its errors are raised too
    # Its threads still spin between layers, but not on into our turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")

    def session() -> Any:
        return ort.InferenceSession(model.content, options, providers=["CPUExecutionProvider"])

    # We compile for the inputs' shapes, so it is told them too, and can optimise for them.
    loaded = session()
    named_axes = {
        axis: extent
        for each in loaded.get_inputs()
        for axis, extent in zip(each.shape, inputs[each.name].shape, strict=False)
        if isinstance(axis, str)
    }
    if named_axes:
        for axis, extent in named_axes.items():
            options.add_free_dimension_override_by_name(axis, extent)
        loaded = session()
    feed = {
        each.name: np.asarray(inputs[each.name], "f2" if each.type == "tensor(float16)" else None)
        for each in loaded.get_inputs()
    }
    names = list(model.graph.outputs)
    return lambda: dict(zip(names, loaded.run(names, feed), strict=True))


RIVALS = {
    "litert": Rival("LiteRT", ".tflite", "ai-edge-litert", "ai_edge_litert.interpreter", _litert),
    "onnxruntime": Rival("ONNX Runtime", ".onnx", "onnxruntime", "onnxruntime", _onnxruntime),
}


def difference(ours: Arrays, theirs: Arrays) -> float | None:
    """The largest gap in any output, as a share of that output's range with 0 included.

    None if they differ in a shape, or in a value that is not finite.
    """
    largest = 0.0
    for name, array in ours.items():
        if array.shape != theirs[name].shape:
            return None
        both = np.array([array.ravel(), theirs[name].ravel()], float)
        is_finite = np.isfinite(both).all(axis=0)
        if not np.array_equal(both[0, ~is_finite], both[1, ~is_finite], equal_nan=True):
            return None
        both = both[:, is_finite]
        extent = max(both.max(initial=0) - both.min(initial=0), _LEAST_RANGE)
        largest = max(largest, float(np.abs(both[0] - both[1]).max(initial=0) / extent))
    return largest
