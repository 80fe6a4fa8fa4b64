"""x86 with AVX-VNNI: `vpdpbusd` on 256 bits, four unsigned by four signed bytes to a lane."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tercel.inference.kernels.simd.avx2 import Avx2
from tercel.inference.kernels.simd.portable import BYTE_QUADS

if TYPE_CHECKING:
    from tercel.inference.kernels.ir import Value


class AvxVnni(Avx2):
    name = "avxvnni"
    rank = 20
    features: tuple[str, ...] = (*Avx2.features, "avxvnni")
    tuning = ("fast-dpwssd",)  # or LLVM splits vpdpwssd in two
    for_bytes = BYTE_QUADS
    for_small_bytes = None

    def dot(self, sums: Value, data: Value, weights: Value) -> Value:
        if data.lanes == sums.lanes:
            return super().dot(sums, data, weights)
        instruction = "vpdpbusd" if data.dtype == np.uint8 else "vpdpwssd"
        name = f"x86.avx512.{instruction}.{32 * self.lanes}"
        return sums.code.call(name, [sums, data, weights], np.int32, self.lanes)


VARIANTS = [AvxVnni()]
