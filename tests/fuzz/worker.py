"""The child process: runs cases under caps on memory and time, and reports each on a line."""

import json
import resource
import signal
import sys
import traceback
import warnings

import numpy as np

import tercel
from tests.fuzz.cases import make_case
from tests.support.models import random_array

ADDRESS_SPACE = 6 << 30
CPU_SECONDS = 60  # for one case, which may have to compile kernels


def attempt(content, number, compare):
    """Load and run. With `compare`, an integer network must give the same bits on both backends."""
    network = tercel.load(content, threads=1)
    rng = np.random.default_rng(number)
    inputs = {t.name: random_array(rng, t.shape, t.dtype) for t in network.inputs}
    if number % 4:  # token ids and indices mostly have to be valid for a run to go far
        inputs = {
            k: np.asarray(v % 2, v.dtype) if v.dtype == np.int32 else v for k, v in inputs.items()
        }
    outputs = network.session().run(inputs)
    if compare and all(array.dtype.kind != "f" for array in (*inputs.values(), *outputs.values())):
        expected = tercel.load(content, backend="reference", threads=1).session().run(inputs)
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
            attempt(content, number, compare=kind != "whole" or number % 8 == 0)
            outcome, detail = "ran", ""
        except tercel.TercelError:
            outcome, detail = "refused", ""
        except Exception:
            outcome, detail = "failed", traceback.format_exc(limit=-3)
        print(json.dumps([number, outcome, detail]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
