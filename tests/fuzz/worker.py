"""The child process: runs cases under caps on memory and time, and reports each on a line."""

import json
import resource
import signal
import sys
import traceback
import warnings

import numpy as np

import tercel
from tercel.inference.formats import read_model
from tests.fuzz.cases import make_case
from tests.support.models import random_array

ADDRESS_SPACE = 6 << 30
CPU_SECONDS = 60  # for one case, which may have to compile kernels


def make_inputs(graph, number):
    rng, free = np.random.default_rng(number), [1, 1, 2, 5, 0][number % 5]
    inputs = {}
    for name, tensor in graph.inputs.items():
        axes = zip(tensor.shape, tensor.shape_signature or tensor.shape, strict=True)
        shape = [extent * free if mark == -1 and extent < 9 else extent for extent, mark in axes]
        inputs[name] = array = random_array(rng, shape, tensor.dtype)
        if array.dtype == np.int32 and number % 4:  # ids must mostly be valid for a run to go far
            array %= 2
    return inputs


def attempt(content, number, compare):
    """Load and run. With `compare`, an integer network must give the same bits on both backends."""
    model = read_model(content)
    graph = model.graph
    if number % 16 == 1 and model.suffix == ".tflite":
        interpreter = tercel.Interpreter(model_content=content)
        interpreter.allocate_tensors()
        interpreter.get_tensor_details()
        interpreter.invoke()
    network, inputs = tercel.load(graph, threads=1), make_inputs(graph, number)
    outputs = network.session().run(inputs)
    if compare and all(array.dtype.kind != "f" for array in (*inputs.values(), *outputs.values())):
        expected = tercel.load(graph, backend="reference", threads=1).session().run(inputs)
        for name, array in outputs.items():
            np.testing.assert_array_equal(array, expected[name], strict=True)


def main(corpus, kind, start, stop):
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("error", RuntimeWarning)
    for number in range(int(start), int(stop)):
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # its signal ends the process
        content, description = make_case(corpus, kind, number)
        print(json.dumps([number, "started", description]), flush=True)
        try:
            attempt(content, number, compare=not kind.endswith("whole") or number % 8 == 0)
            outcome, detail = "ran", ""
        except tercel.TercelError:
            outcome, detail = "refused", ""
        except Exception:
            outcome, detail = "failed", traceback.format_exc(limit=-3)
        print(json.dumps([number, outcome, detail]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
