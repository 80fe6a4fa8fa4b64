"""Compares one operator, loaded from a file on each backend, with LiteRT."""

from dataclasses import dataclass

import numpy as np

import tercel
from tests.support.models import random_array, run_litert, to_tflite

QUANTIZED = ["int8", "uint8", "int16"]
EIGHT_BIT = ["int8", "uint8"]


def scaled(dtype, span=8.0, offset=0):
    """Keywords for a tensor whose stored values cover `span`, and none for an unquantised type."""
    if dtype not in QUANTIZED:
        return {}
    if dtype == "int16":
        return {"scale": span / 65536, "zero_point": 0}
    return {"scale": span / 256, "zero_point": offset + (128 if dtype == "uint8" else 0)}


@dataclass
class Given:
    """An operand: an input of the network, or a constant, that is random unless it has `values`."""

    shape: tuple
    dtype: str
    quantization: dict
    values: np.ndarray | None = None
    constant: bool = False


def variable(shape, dtype="float32", span=8.0, offset=3, *, plain=False):
    return Given(tuple(shape), dtype, {} if plain else scaled(dtype, span, offset))


def fed(values, dtype, **quantization):
    values = np.array(values, dtype)
    return Given(values.shape, dtype, quantization, values)


def constant(shape, dtype="float32", **quantization):
    return Given(tuple(shape), dtype, quantization, constant=True)


def one_operator(op, *operands, seed=0, **keywords):
    """The graph of a single operator, and arrays for its inputs."""
    rng, g = np.random.default_rng(seed), tercel.GraphBuilder()
    arguments, inputs = [], {}
    for position, operand in enumerate(operands):
        if isinstance(operand, Given):
            shape, dtype, values = operand.shape, operand.dtype, operand.values
            values = random_array(rng, shape, dtype) if values is None else values
            if operand.constant:  # converters keep weights symmetric
                values = np.maximum(values, -127) if dtype == "int8" else values
                operand = g.constant(values, dtype, **operand.quantization)
            else:
                inputs[f"x{position}"] = values
                operand = g.input(f"x{position}", shape, dtype, **operand.quantization)
        arguments.append(operand)
    results = getattr(g, op.lower())(*arguments, **keywords)
    results = results if isinstance(results, list) else [results]
    return g.build(**{f"y{i}": result for i, result in enumerate(results)}), inputs


def run(model, inputs, **options):
    return list(tercel.load(model, threads=1, **options).session().run(inputs).values())


def assert_close(actual, expected, steps=0, relative=1e-4):
    """Integers within `steps`, and floats within `relative` of the largest magnitude."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f":
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=relative * largest)
    elif steps:
        assert np.abs(actual.astype(np.int64) - expected).max(initial=0) <= steps
    else:
        np.testing.assert_array_equal(actual, expected)


def agrees(op, *operands, steps=0, relative=1e-5, kernels="reference", **keywords):
    """Assert that both backends match LiteRT, and each other exactly on integers."""
    graph, inputs = one_operator(op, *operands, **keywords)
    content = to_tflite(graph)
    expected = run_litert(content, inputs, kernels)
    twins, default = run(content, inputs, backend="reference"), run(content, inputs)
    for theirs, twin, ours in zip(expected, twins, default, strict=True):
        assert_close(twin, theirs, steps, relative)
        assert_close(ours, twin, 0, relative)
    return twins
