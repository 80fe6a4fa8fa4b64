"""Operators that only move values."""

import numpy as np
import pytest

from tercel.inference.ops.registry import run_twin
from tests.support.agreement import (
    QUANTIZED,
    agrees,
    constant,
    fed,
    one_operator,
    scaled,
    variable,
)

every_type = pytest.mark.parametrize("dtype", ["float32", "int32", "int64", *QUANTIZED])

VIEWS = [
    ("RESHAPE", [[4, -1, 3]], {}),
    ("RESHAPE", [], {"new_shape": [-1, 6]}),
    ("SQUEEZE", [], {}),
    ("SQUEEZE", [], {"squeeze_dims": [-3]}),
    ("EXPAND_DIMS", [-1], {}),
    ("EXPAND_DIMS", [[2]], {}),
    ("TRANSPOSE", [[3, 0, 2, 1]], {}),
    ("TRANSPOSE", [[0, -1, 1, 2]], {}),
    ("BROADCAST_TO", [[3, 2, 5, 4, 6]], {}),
    ("SLICE", [[1, 0, 1, 2], [1, -1, 2, -1]], {}),
    ("REVERSE_V2", [[2]], {}),
    ("REVERSE_V2", [[2, 3]], {}),
    ("STRIDED_SLICE", [[0, 0, -1, 1], [9, 1, -9, -1], [1, 1, -2, 3]], {}),
    (
        "STRIDED_SLICE",
        [[1, 0, 2, 2], [0, 0, 0, 4], [1, 1, 1, -1]],
        {"begin_mask": 9, "end_mask": 15},
    ),
    ("STRIDED_SLICE", [[-1, 0, 2], [0, 1, 3], [1, 1, 1]], {"shrink_axis_mask": 5}),
    ("STRIDED_SLICE", [[1, 0, 3, 5], [2, 1, 4, 6], [1, 1, 1, 1]], {"shrink_axis_mask": 15}),
    ("STRIDED_SLICE", [[0, 0, 1], [0, 0, 5], [1, 1, 2]], {"ellipsis_mask": 1, "new_axis_mask": 2}),
    ("STRIDED_SLICE", [[1, 0, 1, 2], [1, 1, 2, 3], [1, 1, 1, 1]], {"offset": True}),
    ("SPLIT_V", [[1, -1, 2], 3], {}),
]


@every_type
@pytest.mark.parametrize(("op", "parameters", "options"), VIEWS, ids=str)
def test_view(op, parameters, options, dtype):
    agrees(op, variable([2, 1, 4, 6], dtype), *parameters, **options)


@pytest.mark.parametrize(("op", "parameters", "options"), VIEWS, ids=str)
def test_twin_of_a_view_copies_nothing(op, parameters, options):
    graph, inputs = one_operator(op, variable([2, 1, 4, 6]), *parameters, **options)
    (node,) = graph.nodes
    for view in run_twin(node, [inputs["x0"], *(tensor.data for tensor in node.inputs[1:])]):
        assert np.shares_memory(view, inputs["x0"])


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("dtype", ["float32", "int32", *QUANTIZED])
def test_split_and_join(dtype, axis):
    block = variable([3, 6, 9], dtype)
    agrees("SPLIT", axis, block, num_splits=3)
    agrees("UNPACK", block, axis=axis)
    agrees("PACK", block, block, axis=axis)
    thin = [3, 6, 9]
    thin[axis] = 1
    agrees("CONCATENATION", block, variable(thin, dtype), block, axis=axis)


def test_scalars():
    scalar = variable([], "int32")
    agrees("PACK", scalar, scalar, 7)
    agrees("UNPACK", variable([3], "int32"))
    agrees("RESHAPE", variable([1, 1]), [])
    agrees("RESHAPE", scalar, [1, 1])


def test_empty_tensors():
    agrees("STRIDED_SLICE", variable([4, 3]), [2, 0], [2, 3], [1, 1])
    agrees("CONCATENATION", variable([2, 3]), constant([0, 3]))


def test_concatenation_rescales_uint8():
    parts = variable([4, 9], "uint8", 3.3, 20), variable([4, 5], "uint8", 9.1)
    agrees("CONCATENATION", *parts, axis=1, steps=1, **scaled("uint8", 9.1, 3))


@every_type
def test_padding(dtype):
    image, margins = variable([1, 4, 5, 3], dtype), [[0, 1], [2, 0], [1, 3], [0, 2]]
    agrees("PAD", image, margins)
    agrees("PADV2", image, margins, constant([], dtype, **image.quantization))
    agrees("PADV2", image, margins, variable([1], dtype))
    agrees("MIRROR_PAD", image, margins, mode="SYMMETRIC")
    agrees("MIRROR_PAD", image, [[0, 0], *margins[1:]], mode="REFLECT")
    agrees("PAD", variable([5], dtype), np.array([[1, 2]], np.int64))


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", "int8", "uint8"])
def test_tiles_and_depth_blocks(dtype):
    agrees("TILE", variable([2, 1, 3], dtype), [2, 3, 2])
    agrees("SPACE_TO_DEPTH", variable([2, 6, 9, 2], dtype), block_size=3)
    agrees("DEPTH_TO_SPACE", variable([2, 3, 2, 12], dtype), block_size=2)


@every_type
def test_batch_blocks(dtype):
    agrees("SPACE_TO_BATCH_ND", variable([2, 5, 7, 3], dtype), [2, 3], [[1, 0], [0, 2]])
    agrees("BATCH_TO_SPACE_ND", variable([12, 3, 3, 2], dtype), [2, 3], [[1, 0], [1, 2]])
    agrees("SPACE_TO_BATCH_ND", variable([2, 5, 3], dtype), [4], [[1, 2]])
    agrees("BATCH_TO_SPACE_ND", variable([8, 2, 3], dtype), [4], [[1, 2]])


def test_parameters_given_at_run_time():
    block = variable([4, 6])
    agrees("RESHAPE", block, fed([3, -1], "int32"))
    agrees("SLICE", block, fed([1, 2], "int32"), fed([2, -1], "int32"))
    agrees("TRANSPOSE", block, fed([1, 0], "int32"))
    agrees("TILE", block, fed([2, 1], "int32"))
    agrees("PAD", block, fed([[1, 0], [2, 3]], "int32"))
