"""Pools and resizing."""

import numpy as np
import pytest

from tests.support.agreement import QUANTIZED, agrees, fed, one_operator, run, variable

WINDOWS = [
    {"size": 2, "padding": "VALID"},
    {"size": 3, "stride": 2},
    {"size": (5, 2), "stride": (1, 3), "activation": "RELU_N1_TO_1"},
    {"size": (9, 11), "padding": "VALID"},
    {"size": 30, "stride": 4, "activation": "RELU"},
    {"size": 1, "stride": 2},
]
MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
SIZES = [[14, 10], [3, 2], [1, 1], [23, 31]]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("dtype", ["float32", *QUANTIZED])
@pytest.mark.parametrize("op", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
def test_pool(op, dtype, window):
    agrees(op, variable([2, 9, 11, 5], dtype), **window)


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_l2_pool(window):
    agrees("L2_POOL_2D", variable([2, 9, 11, 5]), **window)


def test_window_far_larger_than_its_input_costs_nothing():
    image = fed(np.arange(4).reshape(1, 2, 2, 1), "float32")
    (means,) = run(*one_operator("AVERAGE_POOL_2D", image, size=(1, 10**7), stride=1))
    assert means.ravel().tolist() == [0.5, 0.5, 2.5, 2.5]


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("dtype", ["float32", *QUANTIZED])
def test_resize(dtype, mode):
    for size in SIZES:
        image = variable([2, 7, 5, 3], dtype)
        agrees("RESIZE_NEAREST_NEIGHBOR", image, size, **mode)
        agrees("RESIZE_BILINEAR", image, size, steps=1, **mode)


@pytest.mark.parametrize("op", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
def test_size_given_at_run_time(op):
    agrees(op, variable([1, 4, 4, 2]), fed([5, 9], "int32"))
