"""The seam between a kernel's numba loops and its vector tiles.

To numba a tile is an external function of int64 arguments. Its body is written afterwards, for
one variant and one instruction set, so the loops are compiled only once.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.extending import intrinsic

from tercel.inference.kernels.ir import Code, Value
from tercel.inference.kernels.simd import Isa

TILES: dict[str, Callable[..., Value | None]] = {}  # by symbol

_Params = TypeVar("_Params")
_Function = TypeVar("_Function")


class Fields:
    """A kernel's parameters, as a tile sees them. Each use of a field loads it."""

    def __init__(self, address: Value, layout: type) -> None:
        self._address, self._kinds = address, layout.__annotations__

    def __getattr__(self, name: str) -> Value:
        slot = self._address + 8 * list(self._kinds).index(name)
        return slot.code.load(slot, np.float32 if self._kinds[name] is float else np.int64)


def tile(write: Callable[..., Value | None]) -> Callable[..., int]:
    """Declare `write(code, isa, spec, fields, *values)`; loops call it as `(params, *values)`."""
    symbol = f"tile.{write.__module__.rpartition('.')[2]}.{write.__name__}"
    TILES[symbol] = write
    binding.add_symbol(symbol, 1)  # any address will do, as numba's own copy never runs
    declared: Callable[..., int] = types.ExternalFunction(
        symbol, types.int64(*[types.int64] * _argument_count(write))
    )
    return declared


def _argument_count(write: Callable[..., Any]) -> int:
    return len(inspect.signature(write).parameters) - 3


def define_tile(module: Any, symbol: str, isa: Isa, spec: Any) -> None:
    write, word = TILES[symbol], ir.IntType(64)
    function = ir.Function(module, ir.FunctionType(word, [word] * _argument_count(write)), symbol)
    # Inlined, the loops' many values would compete with the tile for registers.
    function.attributes.add("noinline")
    function.attributes.add("nounwind")
    code = Code(function)
    params, *values = (Value(code, argument, np.int64) for argument in function.args)
    result = write(code, isa, spec, Fields(params, spec.Params), *values)
    code.builder.ret(word(0) if result is None else result.ir)


def _read(_context: Any, layout: Any, _address: Any) -> Any:
    fields = layout.instance_class
    result = types.NamedUniTuple(types.int64, len(fields._fields), fields)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[1], context.get_value_type(result).as_pointer())
        return builder.load(pointer)

    return result(layout, types.int64), generate


def _viewer(element: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return intrinsic(lambda _context, _address: (types.CPointer(element)(types.int64), generate))


# For use in a kernel's loops. `read` gives the parameters at an address, of which only the integers
# are meaningful. `words` and `octets` view memory as int64 and uint8.
read: Callable[[type[_Params], int], _Params] = intrinsic(_read)
words: Callable[[int], list[int]] = _viewer(types.int64)
octets: Callable[[int], list[int]] = _viewer(types.uint8)
helper: Callable[[_Function], _Function] = njit(
    error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
