"""Operators that take positions as data, and those that describe or generate tensors."""

import numpy as np
import pytest

from tercel.common.errors import InputError
from tests.support.agreement import QUANTIZED, agrees, constant, fed, one_operator, run, variable

every_type = pytest.mark.parametrize("dtype", ["float32", "int32", "int64", "bool", *QUANTIZED])


@every_type
@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_gather(dtype, index_type):
    table, indices = variable([2, 4, 5, 3], dtype), fed([[0, 2, 2], [1, 0, 2]], index_type)
    agrees("GATHER", table, indices, axis=1)
    agrees("GATHER", table, indices, axis=-1)
    agrees("GATHER", table, indices, axis=2, batch_dims=1)
    agrees("GATHER", table, indices, axis=1, batch_dims=-1)
    agrees("GATHER", table, fed(1, index_type))
    agrees("GATHER_ND", table, indices)
    agrees("GATHER_ND", table, fed([1, 3, 4, 2], index_type))


@pytest.mark.parametrize(
    "table",
    [
        constant([6, 2, 5]),
        constant([6, 10], "int8", scale=0.02),
        constant([6, 10], "int8", scale=np.linspace(0.01, 0.06, 6)),
    ],
)
def test_embedding_lookup(table):
    agrees("EMBEDDING_LOOKUP", fed([5, 0, 3, 3], "int32"), table)


@pytest.mark.parametrize("bad", [-1, 6, 2**31 - 1])
def test_index_out_of_range_is_an_error(bad):
    table, ids = constant([6, 2]), fed([[0], [bad]], "int32")
    for op, *operands in [
        ("GATHER", table, ids),
        ("GATHER_ND", table, ids),
        ("EMBEDDING_LOOKUP", ids, table),
        ("SCATTER_ND", ids, variable([2]), [6]),
        ("SPARSE_TO_DENSE", ids, [6], 1.0, 0.0),
    ]:
        with pytest.raises(InputError, match="index"):
            run(*one_operator(op, *operands))


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_scattering(dtype):
    coordinates = fed([[0, 1], [2, 3], [0, 1]], "int32")
    agrees("SCATTER_ND", coordinates, variable([3, 5], dtype), [3, 4, 5])
    distinct, default = fed([[0, 1], [2, 3]], "int32"), variable([], dtype)
    agrees("SPARSE_TO_DENSE", distinct, [3, 4], variable([2], dtype), default)
    agrees("SPARSE_TO_DENSE", fed([1, 4], "int32"), [6], variable([], dtype), default)
    for corner in ([1, 2], [9, -3]):
        whole, update = variable([4, 6], dtype), variable([2, 3], dtype)
        agrees("DYNAMIC_UPDATE_SLICE", whole, update, fed(corner, "int32"))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_segments(dtype):
    values = variable([5, 3], dtype)
    agrees("SEGMENT_SUM", values, fed([0, 0, 1, 2, 2], "int32"))
    for op in (
        *("UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_PROD"),
        *("UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN"),
    ):
        agrees(op, values, fed([2, 0, -1, 2, 0], "int32"), 4, relative=0)


def test_reverse_sequence():
    lengths = fed([0, 3, 5], "int32")
    agrees("REVERSE_SEQUENCE", variable([3, 5, 2]), lengths, seq_dim=1)
    agrees("REVERSE_SEQUENCE", variable([5, 2, 3]), lengths, seq_dim=0, batch_dim=2)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_describing_and_filling(dtype):
    block = variable([2, 3, 4], dtype)
    agrees("SHAPE", block)
    agrees("SHAPE", block, dtype="int64")
    agrees("RANK", block)
    agrees("ZEROS_LIKE", block)
    agrees("FILL", [2, 3], variable([], dtype))
    agrees("FILL", fed([4, 1, 2], "int64"), variable([], dtype))
    agrees("MATRIX_DIAG", block)
    agrees("MATRIX_SET_DIAG", block, variable([2, 3], dtype))
    agrees("BUCKETIZE", block, boundaries=[-1.0, 0.0, 0.5, 20.0])


def test_broadcast_args():
    agrees("BROADCAST_ARGS", fed([4, 1, 3], "int32"), fed([5, 1], "int32"))


@pytest.mark.parametrize(
    ("dtype", "bounds"),
    [("int32", (2, 11, 3)), ("int64", (5, -4, -2)), ("int32", (3, 3, 1)), ("float32", (0, 1, 0.1))],
)
def test_range(dtype, bounds):
    agrees("RANGE", *(fed(bound, dtype) for bound in bounds), relative=0)


@pytest.mark.parametrize("axis", [-1, 0, 1])
@pytest.mark.parametrize(("on", "off"), [(1.0, 0.0), (5, -1), (True, False)])
def test_one_hot(on, off, axis):
    agrees("ONE_HOT", fed([[0, 3, -1], [2, 4, 1]], "int32"), 4, on, off, axis=axis)


@pytest.mark.parametrize("dtype", ["bool", "float32", "int32"])
def test_shapes_that_depend_on_data(dtype):
    agrees("WHERE", fed([[[0, 1], [2, 0]], [[0, 0], [1, 1]]], dtype))
    agrees("WHERE", fed([0, 0], dtype))
    if dtype != "bool":
        agrees("UNIQUE", fed([4, 1, 4, 9, 1, 0], dtype))


@pytest.mark.parametrize(
    ("source", "target"), [("int32", "uint32"), ("float32", "uint8"), ("int16", "int64")]
)
def test_bitcast(source, target):
    agrees("BITCAST", variable([3, 4], source, plain=True), dtype=target)
