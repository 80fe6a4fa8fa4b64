"""Operator names, enums and option tables, from the generated code of the `tflite` package."""

import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from tercel.inference.formats.tflite.flatbuffer import DamagedError, Table

# Most tables are named after their operator, as ADD has AddOptions. These are the others.
_IRREGULAR_TABLES = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"), "Pool2DOptions"),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX"), "ReducerOptions"),
    **dict.fromkeys(("REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL"), "ReducerOptions"),
    "L2_NORMALIZATION": "L2NormOptions",
}
# The generated code does not say which fields are enums. Those named `..._type` are TensorTypes.
_ENUM_FIELDS = {
    "fused_activation_function": "ActivationFunctionType",
    "mode": "MirrorPadMode",
    "padding": "Padding",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
}
_EMPTY_TABLE = (b"\x04\x00\x04\x00\x04\x00\x00\x00", 4)  # a vtable of no fields, then the table


@cache
def _generated(name: str) -> ModuleType:
    """The module of `tflite` that defines `name`.

    Importing the package would load some 190 modules and slow every start, so the one file is run
    by its path. If the package no longer has that file, its public names serve instead.
    """
    package = find_spec("tflite")
    path = Path(str(package and package.origin)).with_name(f"{name}.py")
    spec = spec_from_file_location(f"tflite.{name}", path)
    if not (package and path.is_file() and spec and spec.loader):
        return import_module("tflite")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def enum_names(enum: str) -> dict[int, str]:
    members = vars(getattr(_generated(enum), enum))
    return {value: name for name, value in members.items() if not name.startswith("_")}


def enum_of_field(field: str) -> str | None:
    return "TensorType" if field.endswith("_type") else _ENUM_FIELDS.get(field)


@cache
def _tables_by_lower_name() -> dict[str, str]:
    unions = ("BuiltinOptions", "BuiltinOptions2")
    return {name.lower(): name for union in unions for name in enum_names(union).values()}


@cache
def options_table(op: str) -> str | None:
    """The name of the table that holds a builtin operator's options, if it has one."""
    regular = op.replace("_", "").lower() + "options"
    return _IRREGULAR_TABLES.get(op) or _tables_by_lower_name().get(regular)


@cache
def option_fields(table: str) -> dict[str, str]:
    """Each field's name in the schema, with its name in the generated code."""
    adder = f"{table}Add"
    names = [name.removeprefix(adder) for name in vars(_generated(table)) if name.startswith(adder)]
    return {re.sub("(?<=.)(?=[A-Z])", "_", name).lower(): name for name in names}


def read_options(op: str, kind: str | None = None, stored: Table | None = None) -> dict[str, Any]:
    """Every option of a builtin operator. A `stored` table of another `kind` counts as absent."""
    table = options_table(op)
    if table is None or not option_fields(table):
        return {}
    if stored is None or kind != table:
        return _decode(op, table, None)
    key = table, stored.scalars()
    options = stored.file.decoded.get(key) or _decode(op, table, stored)
    if not any(isinstance(value, tuple | bytes | None) for value in options.values()):
        stored.file.decoded[key] = options
    return dict(options)


def _decode(op: str, table: str, stored: Table | None) -> dict[str, Any]:
    accessors = getattr(_generated(table), table)()
    accessors.Init(*((stored.file.content, stored.position) if stored else _EMPTY_TABLE))
    options = {}
    for field, name in option_fields(table).items():
        try:
            value = _read_field(accessors, name)
        except (TypeError, ValueError) as error:  # how the generated code meets a bad offset
            raise DamagedError(f"option {field} of {op} is unreadable") from error
        if stored and isinstance(value, tuple | bytes):
            stored.file.spend(len(value))
        enum = enum_of_field(field)
        options[field] = enum_names(enum).get(value, f"number {value}") if enum else value
    return options


def _read_field(accessors: Any, name: str) -> Any:
    if not hasattr(accessors, f"{name}AsNumpy"):
        return getattr(accessors, name)()
    if getattr(accessors, f"{name}IsNone")():
        return ()
    return tuple(getattr(accessors, f"{name}AsNumpy")().tolist())
