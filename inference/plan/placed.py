"""Kernel calls and nodes once memory is placed. They lack only the address of an arena."""

import struct

import numpy as np
from msgspec import Struct

from tercel.common.types import Array
from tercel.inference.graph import Node
from tercel.inference.kernels.specs import Spec
from tercel.inference.lowering.registry import KernelCall
from tercel.inference.memory.buffers import address_of, buffer_of, region_of
from tercel.inference.ops.fused import name_of
from tercel.inference.plan.lowered import LoweredNode

# Handing a chunk to another core costs about a microsecond. More chunks than threads let the
# other threads make up for a slow thread.
_LEAST_CHUNK_CYCLES = 6000
_CHUNKS_PER_THREAD = 4


class PlacedCall(Struct, frozen=True):
    """A `KernelCall` with its parameters as words, and its work cut into chunks for threads."""

    spec: Spec
    params: Array  # int64
    in_arena: Array  # int64: 1 where the arena's address is to be added
    constants: list[Array]  # what `params` points to
    units: int
    chunk: int  # units in a chunk
    cycles: int

    @classmethod
    def of(cls, call: KernelCall, threads: int) -> "PlacedCall":
        """The buffers of `call` must have been placed."""
        params, in_arena, constants = [], [], []
        for kind, value in zip(call.spec.Params.__annotations__.values(), call.params, strict=True):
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

        each = min(_CHUNKS_PER_THREAD, max(call.units // (threads * call.batch), 1))
        chunks = min(call.cycles // _LEAST_CHUNK_CYCLES, threads * each) if threads > 1 else 1
        chunks -= chunks % threads * (chunks > threads)
        chunk = -(-call.units // (max(chunks, 1) * call.grain)) * call.grain
        words = np.array(params, np.int64), np.array(in_arena, np.int64)
        return cls(call.spec, *words, constants, call.units, chunk, call.cycles)

    @property
    def chunks(self) -> int:
        return -(-self.units // self.chunk)


class PlacedNode(Struct, frozen=True, eq=False):
    """A `LoweredNode` once memory is placed. It runs by its `calls` if native, else by its twin."""

    node: Node
    backend: str
    reason: str
    calls: list[PlacedCall]

    @classmethod
    def of(cls, lowered: LoweredNode, threads: int) -> "PlacedNode":
        calls = [PlacedCall.of(call, threads) for call in lowered.calls]
        return cls(lowered.node, lowered.backend, lowered.reason, calls)

    @property
    def op(self) -> str:
        return name_of(self.node)

    @property
    def kernel(self) -> str:
        return ", ".join(dict.fromkeys(call.spec.name for call in self.calls))
