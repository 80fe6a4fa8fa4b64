"""The features of this CPU, by LLVM's names."""

import ctypes
import sys

_AT_HWCAP = 16
_HWCAP_ASIMDDP = 1 << 20


def host_features(triple: str) -> set[str]:
    if triple.startswith(("aarch64", "arm64")):
        return {"dotprod"} if _has_dot_products() else set()
    from llvmlite import binding

    return {name for name, present in binding.get_host_cpu_features().items() if present}


def _has_dot_products() -> bool:
    """LLVM does not report this feature. Linux reports it only if every core has it."""
    if sys.platform == "linux":
        getauxval = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(
            ("getauxval", ctypes.CDLL(None))
        )
        return bool(getauxval(_AT_HWCAP) & _HWCAP_ASIMDDP)
    return sys.platform == "darwin"  # every Arm Mac has them
