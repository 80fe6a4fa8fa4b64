"""x86 with AVX-512 VNNI: `vpdpbusd` on 512 bits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tercel.common.types import Array
from tercel.inference.kernels.simd.avx512 import Avx512
from tercel.inference.kernels.simd.avxvnni import AvxVnni

if TYPE_CHECKING:
    from tercel.inference.kernels.ir import Value


class Avx512Vnni(AvxVnni, Avx512):
    """The dot products of AVX-VNNI, in the registers of AVX-512."""

    name = "avx512vnni"
    rank = 30
    features: tuple[str, ...] = (*Avx512.features, "avx512vnni")
    byte_depthwise_widths = 5, 7


class Avx512VnniVbmi(Avx512Vnni):
    """From Ice Lake and Zen 4 on, bytes can be permuted, which makes a table cheaper."""

    rank = 31
    features = (*Avx512Vnni.features, "avx512vbmi")

    def arrange_table(self, table: Array) -> Array:
        return table

    def look_up(self, table: Value, indices: Value) -> Value:
        code = table.code
        parts = [code.load(table + 64 * part, np.uint8, 64) for part in range(4)]
        lower, upper = (
            code.call("x86.avx512.vpermi2var.qi.512", [first, indices, second], np.uint8, 64)
            for first, second in (parts[:2], parts[2:])
        )
        return (indices.view(np.int8) < 0).where(upper, lower)


VARIANTS = [Avx512Vnni(), Avx512VnniVbmi()]
