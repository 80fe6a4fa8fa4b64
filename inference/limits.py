"""How much memory a model may ask for. Checked before anything is allocated."""

import os
from math import prod

from tercel.common.errors import ModelError, UsageError
from tercel.inference.graph import Tensor

DEFAULT_MEMORY_LIMIT_MB = 2048
MAX_RANK = 8


def memory_limit() -> int:
    """The limit in bytes, from `TERCEL_MEMORY_LIMIT_MB`."""
    setting = os.environ.get("TERCEL_MEMORY_LIMIT_MB") or str(DEFAULT_MEMORY_LIMIT_MB)
    if not setting.isdecimal():
        raise UsageError(f"TERCEL_MEMORY_LIMIT_MB is {setting!r}; set it to a whole number.")
    return int(setting) << 20


def check_memory(nbytes: int, what: str) -> None:
    # Most sizes are under any limit, and reading the setting is slow.
    if nbytes > 1 << 20 and nbytes > (limit := memory_limit()):
        raise ModelError(
            f"{what} needs {-(-nbytes >> 20):,} MB, which is over the limit of {limit >> 20:,} MB;"
            " raise TERCEL_MEMORY_LIMIT_MB if you trust the model."
        )


def check_tensor_size(tensor: Tensor) -> None:
    if len(tensor.shape) > MAX_RANK:
        raise ModelError(f"tensor {tensor.name!r} has over {MAX_RANK} axes, which is the limit.")
    # An empty axis must not hide a huge axis, over which loops and index arrays still run.
    elements = tensor.size or prod(max(extent, 1) for extent in tensor.shape)
    check_memory(elements * tensor.dtype.itemsize, f"tensor {tensor.name!r}")
