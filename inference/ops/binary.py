"""Operators that combine tensors element by element, with NumPy's broadcasting."""

from collections.abc import Callable, Collection
from functools import reduce

import numpy as np

from tercel.common.errors import InputError
from tercel.common.types import Array
from tercel.inference import arithmetic
from tercel.inference.arithmetic import multiplier
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import (
    BOOL,
    FLOAT,
    INTEGER,
    NUMBERS,
    QUANTIZED,
    broadcast,
    checked_activation,
    is_quantized,
    require_kind,
    require_same_type,
)
from tercel.inference.ops.registry import operator

ELEMENTWISE_BINARY: set[str] = set()
COMPARISONS: set[str] = set()

Function = Callable[[Array, Array], Array]
# Takes float32 inputs less their zero points, then the scales of both and of the output.
# Returns the result in units of the output's scale.
Steps = Callable[[Array, Array, float, float, float], Array]


def _broadcast_shape(node: Node) -> Shape:
    return broadcast(node, *(tensor.shape for tensor in node.inputs))


def _binary(
    name: str, function: Function, kinds: Collection[str], steps: Steps | None = None
) -> None:
    """Without `steps`, quantised values are combined as they are stored."""

    def shape_rule(node: Node) -> Shape:
        require_kind(node, kinds, *node.inputs, node.output)
        unsigned = node.output.dtype.kind == "u" and not is_quantized(node.output)
        node.require(checked_activation(node) == "NONE" or not unsigned, "it has an activation")
        return _broadcast_shape(node)

    def twin(node: Node, left: Array, right: Array) -> Array:
        activation = checked_activation(node)
        if steps and is_quantized(node.output):
            first, second = node.inputs
            a = left.astype(np.float32) - np.float32(first.zero_point)
            b = right.astype(np.float32) - np.float32(second.zero_point)
            result = steps(a, b, first.scale, second.scale, node.output.scale)
            return arithmetic.store(result, node.output, activation)
        if name in _DIVISIONS and right.dtype.kind != "f" and not right.all():
            raise InputError(
                f"op {node.index} ({name}) divides an integer by 0; check the values of the inputs."
            )
        return arithmetic.activate(np.asarray(function(left, right)), activation)

    operator(name, shape_rule, 2)(twin)
    ELEMENTWISE_BINARY.add(name)


def _divide(left: Array, right: Array) -> Array:
    """Integers round towards zero."""
    if left.dtype.kind == "f":
        return np.asarray(left / right)
    return np.asarray((left - np.fmod(left, right)) // right)


def _floor_divide(left: Array, right: Array) -> Array:
    return np.asarray(np.floor(left / right) if left.dtype.kind == "f" else left // right)


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind != "f" and (exponent < 0).any():
        raise InputError("POW has a negative integer exponent; check the values of the inputs.")
    return np.asarray(base**exponent)


def _shift_right(values: Array, counts: Array) -> Array:
    return np.asarray(values >> np.clip(counts, 0, 8 * values.itemsize - 1))


def _add_steps(a: Array, b: Array, sa: float, sb: float, so: float) -> Array:
    return np.asarray(a * multiplier(sa / so) + b * multiplier(sb / so))


def _subtract_steps(a: Array, b: Array, sa: float, sb: float, so: float) -> Array:
    return np.asarray(a * multiplier(sa / so) - b * multiplier(sb / so))


def _multiply_steps(a: Array, b: Array, sa: float, sb: float, so: float) -> Array:
    return np.asarray(a * b * multiplier(sa * sb / so))


def _divide_steps(a: Array, b: Array, sa: float, sb: float, so: float) -> Array:
    return np.asarray(a / b * multiplier(sa / (sb * so)))


def _prelu_steps(a: Array, b: Array, sa: float, sb: float, so: float) -> Array:
    return np.where(a >= 0, a * multiplier(sa / so), _multiply_steps(a, b, sa, sb, so))


def _squared_difference_steps(a: Array, b: Array, sa: float, sb: float, so: float) -> Array:
    return np.asarray(np.square(a.astype(np.float64) * sa - b.astype(np.float64) * sb) / so)


_DIVISIONS = {"DIV", "FLOOR_DIV", "FLOOR_MOD"}

_binary("ADD", np.add, NUMBERS, _add_steps)
_binary("ATAN2", np.arctan2, [FLOAT])
_binary("BITWISE_XOR", np.bitwise_xor, [INTEGER])
_binary("DIV", _divide, NUMBERS, _divide_steps)
_binary("FLOOR_DIV", _floor_divide, [FLOAT, INTEGER])
_binary("FLOOR_MOD", np.mod, [FLOAT, INTEGER])
_binary("LOGICAL_AND", np.logical_and, [BOOL])
_binary("LOGICAL_OR", np.logical_or, [BOOL])
_binary("MAXIMUM", np.maximum, NUMBERS)
_binary("MINIMUM", np.minimum, NUMBERS)
_binary("MUL", np.multiply, NUMBERS, _multiply_steps)
_binary("POW", _power, [FLOAT, INTEGER])
_binary("PRELU", lambda x, slope: np.where(x >= 0, x, x * slope), [FLOAT, QUANTIZED], _prelu_steps)
_binary("RIGHT_SHIFT", _shift_right, [INTEGER])
_binary("SQUARED_DIFFERENCE", lambda a, b: np.square(a - b), NUMBERS, _squared_difference_steps)
_binary("SUB", np.subtract, NUMBERS, _subtract_steps)


def _comparison(name: str, function: Function) -> None:
    def shape_rule(node: Node) -> Shape:
        require_kind(node, (*NUMBERS, BOOL), *node.inputs)
        require_kind(node, [BOOL], node.output)
        return _broadcast_shape(node)

    def twin(node: Node, left: Array, right: Array) -> Array:
        if is_quantized(node.inputs[0]):
            left, right = map(arithmetic.dequantize_exactly, (left, right), node.inputs)
        return function(left, right)

    operator(name, shape_rule, 2)(twin)
    ELEMENTWISE_BINARY.add(name)
    COMPARISONS.add(name)


_comparison("EQUAL", np.equal)
_comparison("GREATER", np.greater)
_comparison("GREATER_EQUAL", np.greater_equal)
_comparison("LESS", np.less)
_comparison("LESS_EQUAL", np.less_equal)
_comparison("NOT_EQUAL", np.not_equal)


def _add_n_shape(node: Node) -> Shape:
    require_kind(node, [FLOAT, INTEGER], *node.inputs, node.output)
    return _broadcast_shape(node)


@operator("ADD_N", _add_n_shape, (1, None))
def add_n(_node: Node, *terms: Array) -> Array:
    return reduce(np.add, terms)


def _condition_shape(node: Node) -> Shape:
    """SELECT lines a vector of conditions up with the first axis, and SELECT_V2 with the last."""
    condition, chosen, _ = node.inputs
    if node.op == "SELECT" and len(condition.shape) == 1:
        return condition.shape + (1,) * (len(chosen.shape) - 1)
    return condition.shape


def _select_shape(node: Node) -> Shape:
    condition, chosen, otherwise = node.inputs
    require_kind(node, [BOOL], condition)
    require_same_type(node, chosen, otherwise, node.output)
    return broadcast(node, _condition_shape(node), chosen.shape, otherwise.shape)


@operator("SELECT", _select_shape, 3)
@operator("SELECT_V2", _select_shape, 3)
def select(node: Node, condition: Array, chosen: Array, otherwise: Array) -> Array:
    return np.where(condition.reshape(_condition_shape(node)), chosen, otherwise)
