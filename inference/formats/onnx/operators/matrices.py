"""Matrix products."""

import string

from tercel.inference.formats.onnx.emitter import Emitter
from tercel.inference.formats.onnx.operators.elementwise import floats
from tercel.inference.formats.onnx.refusals import require
from tercel.inference.formats.onnx.translation import translates
from tercel.inference.graph import Tensor


@translates("MatMul")
def matmul(g: Emitter, left: Tensor, right: Tensor) -> Tensor:
    """A vector counts as a matrix of one row on the left, and of one column on the right."""
    floats(left, right)
    if len(right.shape) == 1:
        column = g.emit("EXPAND_DIMS", right, 1)
        return g.emit("SQUEEZE", matmul(g, left, column), squeeze_dims=(-1,))
    if len(left.shape) == 1:
        row = g.emit("EXPAND_DIMS", left, 0)
        return g.emit("SQUEEZE", matmul(g, row, right), squeeze_dims=(-2,))
    if len(right.shape) == 2 and right.data is not None:
        return g.emit("FULLY_CONNECTED", left, g.transpose(right, (1, 0)), keep_num_dims=True)
    return g.emit("BATCH_MATMUL", left, right, adj_x=False, adj_y=False)


@translates("Gemm")
def gemm(
    g: Emitter,
    left: Tensor,
    right: Tensor,
    bias: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Tensor:
    rank = len(left.shape)
    require((rank == 2 or g.opset >= 29) and len(right.shape) == 2, "its inputs are not matrices")
    if trans_a and rank >= 2:
        left = g.transpose(left, [*range(rank - 2), rank - 1, rank - 2])
    product = matmul(g, left, g.transpose(right, (1, 0)) if trans_b else right)
    product = product if alpha == 1 else g.each("MUL", product, alpha)
    if bias is None or beta == 0:
        return product
    floats(bias)
    return g.each("ADD", product, bias if beta == 1 else g.each("MUL", bias, beta))


@translates("Einsum")
def einsum(g: Emitter, *operands: Tensor, equation: str) -> Tensor:
    """Gives every axis a letter, and spells out the result's."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    require(len(terms) == len(operands), f"{equation!r} does not fit its inputs")
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    hidden = [
        max(len(x.shape) - len(term) + 3, 0) if "..." in term else 0
        for term, x in zip(terms, operands, strict=True)
    ]
    dots = spare[: max(hidden)]
    if not arrow:
        result = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    spelled = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return g.emit("EINSUM", *operands, terms=tuple(spelled), result=result.replace("...", dots))
