"""Arithmetic, comparisons, activations and casts."""

import math
from functools import reduce

import numpy as np

from tercel.inference.formats.onnx.emitter import Emitter, scalar
from tercel.inference.formats.onnx.refusals import require
from tercel.inference.formats.onnx.tensors import FLOAT32, stored_type, working_type
from tercel.inference.formats.onnx.translation import translates
from tercel.inference.graph import Tensor
from tercel.inference.ops.binary import COMPARISONS
from tercel.inference.ops.fused import CLAMPS

_UNARY = {
    **{op: op.upper() for op in ("Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "Log", "Neg")},
    **{op: op.upper() for op in ("Relu", "Round", "Sign", "Sin", "Softplus", "Sqrt", "Tanh")},
    "HardSwish": "HARD_SWISH",
    "Not": "LOGICAL_NOT",
    "Sigmoid": "LOGISTIC",
}
_BINARY = {
    **{op: op.upper() for op in ("Add", "Div", "Equal", "Greater", "Less", "Mul", "Sub")},
    "And": "LOGICAL_AND",
    "GreaterOrEqual": "GREATER_EQUAL",
    "LessOrEqual": "LESS_EQUAL",
    "Or": "LOGICAL_OR",
    "PRelu": "PRELU",
    "Xor": "NOT_EQUAL",
}
_VARIADIC = {"Max": "MAXIMUM", "Min": "MINIMUM", "Sum": "ADD"}


def _unary(name: str, op: str) -> None:
    translates(name)(lambda g, x: g.each(op, x))


def _binary(name: str, op: str) -> None:
    translates(name)(lambda g, a, b: g.each(op, a, b, dtype=bool if op in COMPARISONS else None))


def _variadic(name: str, op: str) -> None:
    translates(name)(lambda g, x, *more: reduce(lambda a, b: g.each(op, a, b), more, x))


for _register, _table in ((_unary, _UNARY), (_binary, _BINARY), (_variadic, _VARIADIC)):
    for _name, _op in _table.items():
        _register(_name, _op)


def floats(*tensors: Tensor) -> None:
    for tensor in tensors:
        require(tensor.dtype == FLOAT32, f"it takes floats, not {tensor.type_name}")


@translates("Identity")
def identity(g: Emitter, x: Tensor) -> Tensor:
    return x


@translates("Dropout")
def dropout(
    g: Emitter,
    x: Tensor,
    _ratio: Tensor | None = None,
    training_mode: Tensor | None = None,
    *,
    ratio: float = 0.5,
    seed: int = 0,
) -> list[Tensor]:
    require(training_mode is None or scalar(training_mode) == 0, "it is in training mode")
    if g.output_count == 1:
        return [x]
    return [x, g.emit("BROADCAST_TO", Tensor.constant(np.array(True)), g.shape(x))]


@translates("Cast")
def cast(g: Emitter, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The last two attributes apply only to 8-bit floats."""
    return g.cast(x, working_type(stored_type(to)))


@translates("CastLike")
def cast_like(
    g: Emitter, x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up"
) -> Tensor:
    return g.cast(x, like.dtype)


@translates("Where")
def where(g: Emitter, condition: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    return g.each("SELECT_V2", condition, chosen, otherwise, dtype=chosen.dtype)


@translates("Pow")
def power(g: Emitter, base: Tensor, exponent: Tensor) -> Tensor:
    shortcut = {2: "SQUARE", 0.5: "SQRT"}.get(scalar(exponent) or 0)
    if shortcut and base.dtype == FLOAT32 and len(exponent.shape) <= len(base.shape):
        return g.each(shortcut, base)
    common = FLOAT32 if exponent.dtype == FLOAT32 else base.dtype
    return g.cast(g.each("POW", g.cast(base, common), g.cast(exponent, common)), base.dtype)


@translates("Mod")
def modulo(g: Emitter, a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    if not fmod:
        return g.each("FLOOR_MOD", a, b)
    size = g.each("FLOOR_MOD", g.each("ABS", a), g.each("ABS", b))
    return g.each("MUL", size, g.each("SIGN", a))


@translates("Mean")
def mean(g: Emitter, x: Tensor, *more: Tensor) -> Tensor:
    floats(x)
    return g.each("DIV", reduce(lambda a, b: g.each("ADD", a, b), more, x), 1 + len(more))


@translates("Reciprocal")
def reciprocal(g: Emitter, x: Tensor) -> Tensor:
    floats(x)
    return g.each("DIV", 1, x)


@translates("Atan")
def arctangent(g: Emitter, x: Tensor) -> Tensor:
    return g.each("ATAN2", x, 1)


@translates("IsNaN")
def is_nan(g: Emitter, x: Tensor) -> Tensor:
    return g.each("NOT_EQUAL", x, x, dtype=bool)


@translates("IsInf")
def is_infinite(
    g: Emitter, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1
) -> Tensor:
    floats(x)
    low, high = (
        g.each("EQUAL", x, infinity if wanted else math.nan, dtype=bool)
        for infinity, wanted in ((-math.inf, detect_negative), (math.inf, detect_positive))
    )
    return g.each("LOGICAL_OR", low, high)


@translates("Clip")
def clip(g: Emitter, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    bounds = (scalar(low) if low else -math.inf, scalar(high) if high else math.inf)
    for op, clamped in CLAMPS.items():
        if bounds == clamped and x.dtype == FLOAT32:
            return g.each(op, x)
    raised = g.each("MAXIMUM", x, low) if low else x
    return g.each("MINIMUM", raised, high) if high else raised


@translates("LeakyRelu")
def leaky_relu(g: Emitter, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return g.each("LEAKY_RELU", x, alpha=alpha)


@translates("Elu")
def elu(g: Emitter, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    plain = g.each("ELU", x)
    return plain if alpha == 1 else g.each("LEAKY_RELU", plain, alpha=alpha)


@translates("HardSigmoid")
def hard_sigmoid(g: Emitter, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    floats(x)
    return g.each("RELU_0_TO_1", g.each("ADD", g.each("MUL", x, alpha), beta))


@translates("Gelu")
def gelu(g: Emitter, x: Tensor, *, approximate: str = "none") -> Tensor:
    require(approximate in ("none", "tanh"), f"approximation {approximate!r} is unknown")
    return g.each("GELU", x, approximate=approximate == "tanh")


@translates("Swish")
def swish(g: Emitter, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    floats(x)
    return g.each("MUL", x, g.each("LOGISTIC", x if alpha == 1 else g.each("MUL", x, alpha)))


@translates("Mish")
def mish(g: Emitter, x: Tensor) -> Tensor:
    return g.each("MUL", x, g.each("TANH", g.each("SOFTPLUS", x)))
