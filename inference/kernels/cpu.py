"""The features of this CPU, by LLVM's names."""

import ctypes
import re
import sys
from pathlib import Path

_AT_HWCAP = 16
_HWCAP_ASIMDDP = 1 << 20
# The Cortex-A55, A510, A520 and A320, and Qualcomm's own A55s.
_IN_ORDER_PARTS = {"0xd05", "0xd46", "0xd80", "0xd8f", "0x803", "0x805"}


def host_features(triple: str) -> set[str]:
    if triple.startswith(("aarch64", "arm64")):
        found = {"dotprod": _has_dot_products(), "out-of-order": _has_out_of_order_core()}
        return {name for name, present in found.items() if present}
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


def _has_out_of_order_core() -> bool:
    """Where there are both kinds, those do most of the work."""
    listing = Path("/proc/cpuinfo")
    parts = re.findall(r"CPU part\s*: (\w+)", listing.read_text()) if listing.exists() else []
    return not (parts and _IN_ORDER_PARTS.issuperset(parts))
