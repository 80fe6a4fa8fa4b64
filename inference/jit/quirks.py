"""Where compiling leans on the insides of numba and llvmlite, and what happens if those change."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import binding

from tercel.common.errors import TercelError


@contextmanager
def fixed_width_loops() -> Iterator[None]:
    """Let numba vectorise only on x86, since it does so for the very CPU that it runs on.

    SVE's scalable vectors have no form in NEON, and abort LLVM. numba has only a global setting for
    this. If it ignores the setting, `ir_of` refuses the result.
    """
    before = numba.config.LOOP_VECTORIZE
    numba.config.LOOP_VECTORIZE = before and binding.get_process_triple().startswith("x86")
    try:
        yield
    finally:
        numba.config.LOOP_VECTORIZE = before


def ir_of(function: Any) -> str:
    """The IR of a numba `cfunc`, with its body free to be inlined into its C wrapper.

    numba marks that call `noinline`, and llvmlite cannot remove an attribute, so the text is
    edited. If the edit misses, each kernel merely makes one more call.
    """
    text: str = function.inspect_llvm()
    if "<vscale x " in text:
        raise TercelError(
            f"numba {numba.__version__} made a kernel with scalable vectors, which cannot be used;"
            " install Tercel again, so that pip picks a version of numba that fits."
        )
    return text.replace("{ noinline }", "{ nounwind }")


def free_pass_manager(manager: Any) -> None:
    """`close` alone leaks half a megabyte, since an empty `_dispose` hides the real one."""
    if dispose := getattr(binding.NewPassManager, "_dispose", None):
        dispose(manager)
        manager.detach()
    manager.close()
