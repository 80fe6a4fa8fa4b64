"""A kernel's loops as LLVM IR, by numba's type inference and lowering alone.

`numba.cfunc` would also load its support for arrays, strings and containers, compile its runtime,
and then optimise and generate code for every function, none of which would ever run. So the stages
are called directly, on contexts of our own. A program's own use of numba is left as it is.
"""

from collections.abc import Callable
from functools import cache, reduce
from importlib import import_module
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import (
    callconv,
    compiler,
    cpu,
    funcdesc,
    imputils,
    lowering,
    targetconfig,
    typed_passes,
    typing,
)
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing import templates

Generate = Callable[[Any, Any, Any, Any], Any]  # of numba's context, builder, signature, arguments

_IMPLEMENTATIONS = ("builtins", "iterators", "numbers", "rangeobj", "tupleobj")
_TYPED, _LOWERED = templates.Registry(), imputils.Registry()


class _Typing(typing.BaseContext):  # type: ignore[misc]
    def load_additional_registries(self) -> None:
        self.install_registry(_TYPED)

    def install_registry(self, registry: Any) -> None:
        super().install_registry(
            _built_in() if registry is templates.builtin_registry else registry
        )


@cache
def _built_in() -> Any:
    """numba's typing of Python, less its overloads, which need its whole pipeline."""

    def is_plain(template: Any) -> bool:
        return not hasattr(template, "_overload_func")

    everything, plain = templates.builtin_registry, templates.Registry()
    plain.functions += filter(is_plain, everything.functions)
    plain.attributes += filter(is_plain, everything.attributes)
    plain.globals += [
        (value, kind)
        for value, kind in everything.globals
        if all(map(is_plain, getattr(kind, "templates", ())))
    ]
    return plain


class _Target(cpu.CPUContext):  # type: ignore[misc]
    def init(self) -> None:
        super().init()
        self.error_model = callconv.create_error_model("numpy", self)

    def load_additional_registries(self) -> None:
        for name in _IMPLEMENTATIONS:
            import_module(f"numba.cpython.{name}")
        self.install_registry(_LOWERED)

    def post_lowering(self, module: Any, library: Any) -> None:
        """There is no runtime to link."""


class _Library:
    """Stands in for numba's, which compiles what it is given. All functions share one module."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def create_ir_module(self, _name: str) -> Any:
        return self._module

    def add_ir_module(self, _module: Any) -> None:
        pass


@cache
def _target() -> Any:
    return _Target(_Typing())


def declare(function: Callable[..., Any], result: Callable[..., Any], generate: Generate) -> None:
    """Let loops call `function`. `result` gives the type of a call from those of its arguments."""

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, _keywords: Any) -> Any:
            plain = [types.unliteral(argument) for argument in arguments]
            return result(*plain)(*plain)

    _TYPED.register_global(function, types.Function(Template))
    _LOWERED.lower(function, types.VarArg(types.Any))(generate)


def _extreme(comparison: str) -> Callable[..., int]:
    """numba's own `min` and `max` are Python, which only its whole pipeline can compile."""

    def extreme(*values: int) -> int:
        raise NotImplementedError

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        words = [context.cast(builder, value, kind, types.int64) for value, kind in pairs]
        return reduce(
            lambda a, b: builder.select(builder.icmp_signed(comparison, a, b), a, b), words
        )

    declare(extreme, lambda *_: types.int64, generate)
    return extreme


_BUILTINS = {"min": _extreme("<"), "max": _extreme(">")}


@cache
def _typed(function: Any, arguments: tuple[Any, ...]) -> tuple[Any, Any]:
    """numba's IR of a function, and its description with every variable's type."""
    target = _target()
    names = function.__globals__ | _BUILTINS
    code = compiler.run_frontend(
        FunctionType(function.__code__, names, closure=function.__closure__)
    )
    inferred = typed_passes.type_inference_stage(
        target.typing_context, target, code, arguments, None
    )
    return code, funcdesc.PythonFunctionDescriptor.from_specialized_function(
        code,
        inferred.typemap,
        inferred.return_type,
        inferred.calltypes,
        mangler=target.mangler,
        inline=True,
        noalias=False,
        abi_tags=(),
    )


def _call(function: Any, builder: Any, kinds: tuple[Any, ...], values: Any) -> Any:
    """A call that LLVM will inline. Loops raise nothing, so its status is not looked at."""
    target, (code, description) = _target(), _typed(function, kinds)
    if description.mangled_name not in builder.module.globals:
        library = _Library(builder.module)
        with target.push_code_library(library):
            lowering.Lower(target, library, description, code, metadata={}).lower()
    callee = builder.module.globals[description.mangled_name]
    return target.call_conv.call_function(builder, callee, description.restype, kinds, values)[1]


def declare_helper(function: Callable[..., Any]) -> None:
    declare(
        function,
        lambda *kinds: _typed(function, kinds)[1].restype,
        lambda _, builder, signature, values: _call(function, builder, signature.args, values),
    )


def translate(loops: Callable[[int, int, int, int], int], name: str) -> str:
    """Unoptimised IR for no CPU in particular, with `loops` as the C function `name`."""
    word, status = ir.IntType(64), ir.IntType(32)
    entry = ir.Function(ir.Module(), ir.FunctionType(status, [word] * 4), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    with global_compiler_lock, targetconfig.ConfigStack().enter(compiler.Flags()):
        _target().refresh()
        builder.ret(builder.trunc(_call(loops, builder, (types.int64,) * 4, entry.args), status))
    return str(entry.module)
