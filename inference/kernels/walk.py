"""Runs a table of kernel calls, on as many threads as arrive.

Each call is cut into chunks. A thread waits until every chunk of the earlier calls is finished,
then claims chunks, starting with its own share so that it meets the data it has just written.
Chunks are counted, never threads, so a thread that is late or descheduled holds nobody up.

Arm reorders memory, so threads synchronise on the count of finished chunks: `publish` releases a
thread's stores, any fault among them, and `observe` acquires them. A claim orders nothing. The
queue that invites a worker makes the inputs visible to it.
"""

import numpy as np
from llvmlite import ir

from tercel.inference.kernels.codegen.tile import Fields, helper, read, tile, words
from tercel.inference.kernels.ir import Code, Value
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import CALL_FIELDS, CLAIMS, FAULT, FINISHED, Walk, WalkParams

_SPINS = 256  # before the core is offered to other threads; about ten microseconds
_ROW_BYTES = 8 * len(CALL_FIELDS)


def loops(params: int, thread: int, counters: int, scratch: int) -> int:
    """Returns 0, or one more than the number of a call that had a fault."""
    p = read(WalkParams, params)
    finished, total = counters + 8 * FINISHED, 0
    for number in range(p.length):
        call = words(p.calls + number * _ROW_BYTES)
        units, size, first, chunks = call[2], call[3], call[4], call[5]
        _wait(params, finished, first)
        done, own = 0, thread * chunks // p.threads
        for turn in range(chunks):
            chunk = (own + turn) % chunks
            if p.threads == 1 or claim(params, counters + 8 * (CLAIMS + first + chunk)):
                end = min(chunk * size + size, units)
                if run_kernel(params, call[0], call[1], chunk * size, end, scratch):
                    words(counters)[FAULT] = number + 1
                done += 1
        if done:
            publish(params, finished, done)
        total = first + chunks
    _wait(params, finished, total)
    return words(counters)[FAULT]


@helper
def _wait(params: int, finished: int, count: int) -> None:
    spins = 0
    while observe(params, finished) < count:
        spins += 1
        rest(params, spins > _SPINS)


@tile
def observe(code: Code, isa: Isa, spec: Walk, p: Fields, counter: Value) -> Value:
    word = ir.IntType(64)
    return counter.like(code.builder.load_atomic(code.pointer(counter), "acquire", 8, typ=word))


@tile
def publish(code: Code, isa: Isa, spec: Walk, p: Fields, counter: Value, count: Value) -> None:
    code.builder.atomic_rmw("add", code.pointer(counter), count.ir, "acq_rel")


@tile
def claim(code: Code, isa: Isa, spec: Walk, p: Fields, flag: Value) -> Value:
    before = code.builder.atomic_rmw("xchg", code.pointer(flag), code.constant(1).ir, "monotonic")
    return flag.like(before) ^ 1


@tile
def rest(code: Code, isa: Isa, spec: Walk, p: Fields, give_way: Value) -> None:
    isa.pause(code)
    with code.when(give_way.differs(0)):
        _call(p.yield_core, [])


@tile
def run_kernel(
    code: Code,
    isa: Isa,
    spec: Walk,
    p: Fields,
    kernel: Value,
    params: Value,
    begin: Value,
    end: Value,
    scratch: Value,
) -> Value:
    with isa.flushing_denormals(code):
        return _call(kernel, [params, begin, end, scratch]).to(np.int64)


def _call(function: Value, arguments: list[Value]) -> Value:
    builder = function.code.builder
    signature = ir.FunctionType(ir.IntType(32), [ir.IntType(64)] * len(arguments))
    pointer = builder.inttoptr(function.ir, signature.as_pointer())
    return Value(function.code, builder.call(pointer, [a.ir for a in arguments]), np.int32)
