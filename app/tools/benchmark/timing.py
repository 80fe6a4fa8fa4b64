"""Timing runs, alone or in turns, and a network layer by layer."""

import platform
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Graph, Shape
from tercel.inference.limits import check_memory
from tercel.inference.ops.product import Scheme
from tercel.inference.passes.free_axes import example_shapes
from tercel.inference.run.peak import peak_macs_per_second
from tercel.inference.run.plans import Plans
from tercel.inference.run.runner import Runner

Run = Callable[[], object]

_WARM_UP_RUNS = 3
_RUNS_PER_TURN = 2
_SETTLE_SECONDS = 0.01  # for a rival's idle threads to stop spinning


def cpu_name() -> str:
    """A board's name, or else the processor's."""
    with suppress(OSError):
        return Path("/proc/device-tree/model").read_text(errors="replace").strip("\0\n")
    with suppress(OSError):
        listing = Path("/proc/cpuinfo").read_text(errors="replace")
        if found := re.search(r"^model name\s*: (.+)", listing, re.MULTILINE):
            return found[1]
    return platform.processor() or platform.machine()


def describe(plans: Plans, runs: int, shapes: Mapping[str, Shape]) -> dict[str, Any]:
    """What a report's times are of."""
    return {
        "cpu": cpu_name(),
        "isa": plans.default.isa.name,
        "threads": plans.threads,
        "runs": runs,
        "shapes": {name: list(shape) for name, shape in shapes.items()},
    }


def sample_inputs(graph: Graph, shapes: Mapping[str, Shape]) -> dict[str, Array]:
    """Seeded noise. Wide integers are 1, which is valid as a token, a mask or an index.

    An input with no given shape takes that of an input with the same signature, as an attention
    mask takes the shape of its tokens.
    """
    rng = np.random.default_rng(0)
    alike = {graph.inputs[name].shape_signature: shape for name, shape in shapes.items()}
    followed = {
        name: alike[tensor.shape_signature]
        for name, tensor in graph.inputs.items()
        if tensor.shape_signature and tensor.shape_signature in alike
    }
    shapes = {**example_shapes(graph), **followed, **shapes}
    inputs: dict[str, Array] = {}
    for name, tensor in graph.inputs.items():
        shape, dtype = shapes[name], tensor.dtype
        check_memory(int(np.prod(shape, dtype=float)) * dtype.itemsize, f"input {name!r}")
        if dtype.kind == "f":
            inputs[name] = np.asarray(rng.random(shape, np.float32), dtype)
        elif dtype.kind == "b" or dtype.itemsize > 2:
            inputs[name] = np.ones(shape, dtype)
        else:
            limits = np.iinfo(dtype)
            inputs[name] = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return inputs


def race(runs: Mapping[str, Run], count: int, threads: int) -> dict[str, dict[str, float]]:
    """Times in milliseconds. Contenders take short turns, so that all meet the same noise."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for run in [*runs.values()] * _WARM_UP_RUNS:
        run()
    for done in range(0, count, _RUNS_PER_TURN):
        for name, run in runs.items():
            if len(runs) > 1:
                time.sleep(_SETTLE_SECONDS * (threads > 1))
                run()  # to fill the caches again
            for _ in range(min(_RUNS_PER_TURN, count - done)):
                start = time.perf_counter()
                run()
                times[name].append((time.perf_counter() - start) * 1e3)
    return {
        name: {"median_ms": float(np.median(ms)), "min_ms": min(ms), "max_ms": max(ms)}
        for name, ms in times.items()
    }


def profile_layers(plans: Plans, inputs: Mapping[str, Array], count: int) -> list[dict[str, Any]]:
    """Each layer's median time, and its rate beside the peak of the cores that it may use."""
    runner, samples = Runner(plans, profile=True), []
    for _ in range(_WARM_UP_RUNS + count):
        runner.run(inputs)
        samples.append([layer.seconds for layer in runner.times])

    @cache
    def peak(arithmetic: str) -> float:
        return plans.threads * peak_macs_per_second(plans.default.isa, Scheme(arithmetic))

    rows = []
    for layer, seconds in zip(
        runner.times, np.median(samples[_WARM_UP_RUNS:], 0).tolist(), strict=True
    ):
        row, rate = asdict(layer), layer.macs / seconds
        del row["seconds"]
        share = rate / peak(layer.arithmetic) if layer.arithmetic else None
        rows.append(row | {"ms": seconds * 1e3, "gmac_per_s": rate / 1e9, "share_of_peak": share})
    return rows
