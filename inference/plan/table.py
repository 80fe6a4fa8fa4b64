"""Steps in the form that kernels read, short of the address of a session's arena."""

import struct

import numpy as np
from msgspec import Struct

from tercel.common.arrays import Array
from tercel.inference.kernels.specs import Spec
from tercel.inference.lowering.registry import Step
from tercel.inference.memory.buffers import address_of, buffer_of, region_of

# Handing a chunk to another core costs about a microsecond. More chunks than threads let the
# others make up for one that is slow.
_LEAST_CHUNK_CYCLES = 6000
_CHUNKS_PER_THREAD = 4


class Entry(Struct, frozen=True):
    spec: Spec
    params: Array  # int64
    in_arena: Array  # int64: 1 where the arena's address is to be added
    constants: list[Array]  # what `params` points to
    units: int
    chunk: int
    cycles: int

    @classmethod
    def of(cls, step: Step, threads: int) -> "Entry":
        """Buffers must have been placed."""
        params, in_arena, constants = [], [], []
        for kind, value in zip(step.spec.Params.__annotations__.values(), step.params, strict=True):
            in_arena.append(isinstance(value, np.ndarray) and buffer_of(value) is not None)
            if kind is float:
                params.append(struct.unpack("I", struct.pack("f", value))[0])
            elif in_arena[-1]:
                params.append(region_of(value).offset)
            elif isinstance(value, np.ndarray):
                params.append(address_of(value))
                constants.append(value)
            else:
                params.append(int(value))

        each = min(_CHUNKS_PER_THREAD, max(step.units // (threads * step.batch), 1))
        chunks = min(step.cycles // _LEAST_CHUNK_CYCLES, threads * each) if threads > 1 else 1
        chunks -= chunks % threads * (chunks > threads)
        chunk = -(-step.units // (max(chunks, 1) * step.grain)) * step.grain
        words = np.array(params, np.int64), np.array(in_arena, np.int64)
        return cls(step.spec, *words, constants, step.units, chunk, step.cycles)

    @property
    def chunks(self) -> int:
        return -(-self.units // self.chunk)
