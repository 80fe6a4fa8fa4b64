"""Turns the keywords of a builder method into a node's options."""

from dataclasses import asdict
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np

from tercel.common.errors import UsageError
from tercel.inference.formats.tflite.schema import enum_names, enum_of_field, read_options
from tercel.inference.ops.detection import DETECTION_POSTPROCESS, DetectionOptions
from tercel.inference.ops.mediapipe import TRANSPOSE_CONV_BIAS

# Keywords that set several fields, from one value for all or from one value for each field.
_SHORTHANDS = {
    "activation": ("fused_activation_function",),
    "dilation": ("dilation_d_factor", "dilation_h_factor", "dilation_w_factor"),
    "size": ("filter_height", "filter_width"),
    "stride": ("stride_d", "stride_h", "stride_w"),
}
# TensorFlow's defaults, for options where the schema's default, usually 0, is of no use.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "FAKE_QUANT": {"min": -6.0, "max": 6.0, "num_bits": 8},
    "LEAKY_RELU": {"alpha": 0.2},
    "LOCAL_RESPONSE_NORMALIZATION": {"radius": 5, "bias": 1.0, "alpha": 1.0, "beta": 0.5},
    "ONE_HOT": {"axis": -1},
    "SOFTMAX": {"beta": 1.0},
    TRANSPOSE_CONV_BIAS: {"padding": "SAME", "stride_h": 1, "stride_w": 1},
    DETECTION_POSTPROCESS: asdict(
        DetectionOptions(
            max_detections=10,
            max_classes_per_detection=1,
            nms_iou_threshold=0.6,
            y_scale=10.0,
            x_scale=10.0,
            h_scale=5.0,
            w_scale=5.0,
        )
    ),
}
_ANY_OPERATOR = {"filter_height": 2, "filter_width": 2, "stride_d": 1, "stride_h": 1, "stride_w": 1}


def default_options(op: str) -> dict[str, Any]:
    options = read_options(op) | _DEFAULTS.get(op, {})
    return options | {key: value for key, value in _ANY_OPERATOR.items() if key in options}


def resolve_options(op: str, keywords: dict[str, Any]) -> dict[str, Any]:
    options, given = default_options(op), {}
    shorthands = {
        key: tuple(field for field in fields if field in options)
        for key, fields in _SHORTHANDS.items()
        if fields[-1] in options
    }
    for key, value in keywords.items():
        if key not in options and key not in shorthands:
            known = [*shorthands, *options]
            close = get_close_matches(key, known, 1)
            hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(known) or 'none'}."
            raise UsageError(f"{op.lower()} has no option {key}; {hint}")
        fields = shorthands.get(key, (key,))
        one_each = isinstance(value, tuple | list) and len(value) == len(fields) > 1
        for field, part in zip(fields, value if one_each else [value] * len(fields), strict=True):
            given[field] = _converted(f"{key} of {op.lower()}", field, part, options[field])
    options |= given
    if "filter_height" in options:  # a pool's windows lie side by side unless told otherwise
        options |= {"stride_h": options["filter_height"], "stride_w": options["filter_width"]}
    return options | given


def _converted(subject: str, field: str, value: Any, default: Any) -> Any:
    """`value` as a file would hold it."""
    if enum := enum_of_field(field):
        names = list(enum_names(enum).values())
        if str(value).upper() in names:
            return str(value).upper()
        expected = "one of " + ", ".join(names)
    elif isinstance(default, tuple):
        items = np.atleast_1d(value)
        if items.ndim == 1 and (field == "boundaries" or not items.size or items.dtype.kind == "i"):
            return tuple(items.tolist())
        expected = "a list of whole numbers"
    elif isinstance(default, bool):
        if isinstance(value, Integral | np.bool_):
            return bool(value)
        expected = "True or False"
    elif isinstance(default, int):
        if isinstance(value, Integral) and abs(int(value)) < 1 << 31:
            return int(value)
        expected = "a whole number of 32 bits"
    else:
        if isinstance(value, Real):
            return float(np.float32(float(value)))
        expected = "a number"
    raise UsageError(f"{subject} is {value!r}; give {expected}.")
