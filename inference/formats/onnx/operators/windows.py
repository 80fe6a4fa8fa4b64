"""Convolutions and pools, over images or over rows, which count as images of one line."""

from collections.abc import Callable
from typing import Any

from tercel.inference.formats.onnx.emitter import END, TO_NHWC, Emitter
from tercel.inference.formats.onnx.nodes import Ints
from tercel.inference.formats.onnx.operators.elementwise import floats
from tercel.inference.formats.onnx.refusals import require
from tercel.inference.formats.onnx.translation import translates
from tercel.inference.graph import Quantization, Tensor

Pair = tuple[int, int]
Margins = tuple[Pair, Pair]  # (top, bottom), (left, right)

_MOST = 1 << 24  # for a window's size, stride or padding
_MOST_GROUPS = 1024  # of a transposed convolution, where each is a node


def as_image(g: Emitter, x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The NHWC form of an input, and the function that puts a result in the input's own form."""
    require(len(x.shape) in (3, 4), f"its input, {list(x.shape)}, is neither rows nor images")
    if len(x.shape) == 4:
        return g.transpose(x, TO_NHWC) if x.data is not None else g.nhwc(x), g.nchw
    image = g.transpose(g.emit("EXPAND_DIMS", x, 2), TO_NHWC)
    return image, lambda result: g.emit("SQUEEZE", g.nchw(result), squeeze_dims=(2,))


def _pair(x: Tensor, values: Ints, default: int, what: str) -> Pair:
    """An attribute for the height and the width."""
    axes = len(x.shape) - 2
    fits = len(values) in (0, axes) and all(default <= value <= _MOST for value in values)
    require(fits, f"its {what} cannot be {list(values)}")
    *_, down, across = default, default, *values
    return down, across


def _margins(x: Tensor, pads: Ints) -> Margins:
    half = len(pads) // 2
    require(len(pads) == 2 * half, f"its padding cannot be {list(pads)}")
    (top, left), (bottom, right) = (_pair(x, p, 0, "padding") for p in (pads[:half], pads[half:]))
    return (top, bottom), (left, right)


def _same_margins(g: Emitter, x: Tensor, mode: str, reach: Pair, strides: Pair) -> Margins:
    """Padding that keeps the size, but for the stride. An odd pixel goes after it in SAME_UPPER."""
    require(mode in ("SAME_UPPER", "SAME_LOWER"), f"padding {mode!r} is unknown")
    require(x not in g.varying or strides == (1, 1), f"{mode} padding needs a fixed input size")
    margins = []
    for extent, size, stride in zip((1, *x.shape[2:])[-2:], reach, strides, strict=True):
        total = max(size - (extent % stride or stride), 0)
        less, more = total // 2, total - total // 2
        margins.append((less, more) if mode == "SAME_UPPER" else (more, less))
    return margins[0], margins[1]


def convolution_options(
    g: Emitter, x: Tensor, size: Ints, auto_pad: str, dilations: Ints, pads: Ints, strides: Ints
) -> dict[str, Any]:
    steps, gaps = _pair(x, strides, 1, "strides"), _pair(x, dilations, 1, "dilations")
    height, width = _pair(x, size, 1, "window")
    reach = (height - 1) * gaps[0] + 1, (width - 1) * gaps[1] + 1
    padding: str | Margins = "SAME"
    if auto_pad in ("NOTSET", "VALID"):
        padding = _margins(x, pads if auto_pad == "NOTSET" else ())
    elif auto_pad != "SAME_UPPER":
        padding = _same_margins(g, x, auto_pad, reach, steps)
    names = "stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"
    options = dict(zip(names, steps + gaps, strict=True))
    return options | {"padding": padding, "fused_activation_function": "NONE"}


def as_filters(g: Emitter, x: Tensor, weights: Tensor, kernel_shape: Ints) -> Tensor:
    """The weights with four axes, checked against the input."""
    fits = len(weights.shape) == len(x.shape) and kernel_shape in ((), weights.shape[2:])
    require(fits, f"weights of shape {list(weights.shape)} do not fit input {list(x.shape)}")
    return weights if len(x.shape) == 4 else g.emit("EXPAND_DIMS", weights, 2)


@translates("Conv")
def convolution(
    g: Emitter,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    floats(x, weights)
    (image, restore), oihw = as_image(g, x), as_filters(g, x, weights, kernel_shape)
    require(x.shape[1] == group * oihw.shape[1], f"its input does not have {group} groups")
    options = convolution_options(g, x, weights.shape[2:], auto_pad, dilations, pads, strides)
    op, order = "CONV_2D", TO_NHWC
    if group > 1 and oihw.shape[1] == 1:
        op, order = "DEPTHWISE_CONV_2D", (1, 2, 3, 0)
    return restore(g.emit(op, image, g.transpose(oihw, order), *filter(None, [bias]), **options))


@translates("ConvTranspose")
def transposed_convolution(
    g: Emitter,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    """Computes all that the windows reach, and then crops the padding off."""
    floats(x, weights)
    (image, restore), iohw = as_image(g, x), as_filters(g, x, weights, kernel_shape)
    require(_pair(x, dilations, 1, "dilations") == (1, 1), "it is dilated")
    require(0 < group <= _MOST_GROUPS, f"it has {group} groups")
    steps, extra = _pair(x, strides, 1, "strides"), _pair(x, output_padding, 0, "output padding")
    # The whole result is (extent - 1) * stride + size + extra, which is extent * stride + surplus.
    surplus = [k + e - s for k, e, s in zip(iohw.shape[2:], extra, steps, strict=True)]
    margins = list(_margins(x, pads if auto_pad == "NOTSET" else ()))
    if output_shape or auto_pad not in ("NOTSET", "VALID"):
        require(auto_pad in ("NOTSET", "SAME_UPPER", "SAME_LOWER"), f"padding is {auto_pad!r}")
        require(x not in g.varying or not output_shape, "its output's shape needs a fixed input")
        spans = [n * stride for n, stride in zip(image.shape[1:3], steps, strict=True)]
        wanted = _pair(x, output_shape, 1, "output's shape") if output_shape else spans
        for axis in (0, 1):
            total = spans[axis] + surplus[axis] - wanted[axis]
            surplus[axis], total = surplus[axis] - min(total, 0), max(total, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            margins[axis] = before, total - before

    size = g.each("ADD", g.each("MUL", g.extent(image, [1, 2]), steps), surplus)
    target = g.join(g.extent(image, [0]), size, [iohw.shape[1]])
    options: dict[str, Any] = {"stride_h": steps[0], "stride_w": steps[1], "padding": "VALID"}

    def groups(tensor: Tensor, axis: int) -> list[Tensor]:
        parts = [tensor.dtype] * group
        return g.emit_several("SPLIT", [axis, tensor], parts) if group > 1 else [tensor]

    operands = [groups(g.transpose(iohw, (1, 2, 3, 0)), 3), groups(image, 3)]
    operands += [groups(bias, 0)] if bias else []
    parts = [
        g.emit("TRANSPOSE_CONV", target, *inputs, dtype=x.dtype, **options)
        for inputs in zip(*operands, strict=True)
    ]
    result = g.emit("CONCATENATION", *parts, axis=3) if group > 1 else parts[0]
    (top, bottom), (left, right) = margins
    if top or bottom or left or right:
        ends = [END, -bottom or END, -right or END, END]
        result = g.slice(result, [0, top, left, 0], ends, [1] * 4)
    return restore(result)


def _pool(name: str, op: str) -> None:
    @translates(name)
    def translate(
        g: Emitter,
        x: Tensor,
        *,
        kernel_shape: Ints,
        auto_pad: str = "NOTSET",
        ceil_mode: int = 0,
        count_include_pad: int = 0,
        dilations: Ints = (),
        pads: Ints = (),
        storage_order: int = 0,  # of the indices, which are not given
        strides: Ints = (),
    ) -> Tensor:
        image, restore = as_image(g, x)
        require(kernel_shape and _pair(x, dilations, 1, "dilations") == (1, 1), "it is dilated")
        size, steps = _pair(x, kernel_shape, 1, "window"), _pair(x, strides, 1, "strides")
        padding = convolution_options(g, x, kernel_shape, auto_pad, (), pads, strides)["padding"]
        counts_padding = count_include_pad and op == "AVERAGE_POOL_2D"
        if padding == "SAME" and counts_padding:
            padding = _same_margins(g, x, auto_pad, size, steps)
        if padding != "SAME":
            fits = all(max(margins) < n for margins, n in zip(padding, size, strict=True))
            require(fits, "its padding is as wide as its window")
            written = padding if counts_padding else ((0, 0), (0, 0))
            if any(written[0] + written[1]):
                image = g.emit("PAD", image, [(0, 0), *written, (0, 0)])
            # Rounding the count up is padding by a stride less 1. No window may start in padding.
            reach = [(stride - 1) * (bool(ceil_mode) and auto_pad == "NOTSET") for stride in steps]
            padding = tuple(
                (before - done[0], min(after + more, n - 1) - done[1])
                for (before, after), done, more, n in zip(
                    padding, written, reach, size, strict=True
                )
            )
        names = "filter_height", "filter_width", "stride_h", "stride_w"
        options: dict[str, Any] = dict(zip(names, size + steps, strict=True), padding=padding)
        if x.dtype.kind == "f":
            return restore(g.emit(op, image, **options))
        require(op == "MAX_POOL_2D" and x.dtype.itemsize == 1, f"it cannot pool {x.type_name}")
        unit = Quantization.per_tensor(1, 0)  # pools take integers only with a scale
        pooled = g.emit(op, g.emit("CAST", image, quantization=unit), quantization=unit, **options)
        return restore(g.emit("CAST", pooled))


_pool("MaxPool", "MAX_POOL_2D")
_pool("AveragePool", "AVERAGE_POOL_2D")
