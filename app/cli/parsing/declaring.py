"""Makes a click command from a function whose annotations declare its arguments and options.

A parameter is annotated with a type and an `Option` or `Argument`, or with an `OptionGroup`, whose
fields are annotated that way and which arrives as one object. Every command also gets -v and -q.
"""

import inspect
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import click

from tercel.common.errors import UsageError


class Argument(NamedTuple):
    metavar: str
    help: str
    if_several: str = ""  # the remedy, where only one may be given


class Option(NamedTuple):
    """A number must be above 0, unless it `is_fraction`, from 0 to 1."""

    flags: str
    metavar: str | None
    help: str
    section: str = "Options"
    is_fraction: bool = False


def split_list(flag: str, text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not names:
        raise UsageError(f"{flag} is empty; give names with commas between them.")
    return names


class OptionGroup:
    """The base of a frozen dataclass."""

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as the library's functions take them."""
        given = {name: v for name, v in vars(self).items() if v is not None and v is not False}
        for name in given.keys() & {"classes", "backend"}:
            given[name] = split_list(f"--{name}", given[name])
        return given


@dataclass(frozen=True)
class _Verbosity(OptionGroup):
    verbose: Annotated[bool, Option("-v --verbose", None, "Log details.")] = False
    quiet: Annotated[bool, Option("-q --quiet", None, "Log only problems.")] = False

    def __post_init__(self) -> None:
        if self.verbose and self.quiet:
            raise UsageError("-v and -q contradict each other; give one of them.")
        if self.verbose or self.quiet:
            logging.getLogger("tercel").setLevel(logging.DEBUG if self.verbose else logging.WARNING)


class _Number(click.ParamType[float]):
    name = "number"

    def __init__(self, kind: type, is_fraction: bool) -> None:
        self._kind, self._is_fraction = kind, is_fraction

    def convert(self, value: Any, param: click.Parameter | None, ctx: object) -> float:
        try:
            number: float = self._kind(value)
        except ValueError:
            number = math.nan
        if self._is_fraction:
            fits, wanted = 0 <= number <= 1, "a number from 0 to 1, such as 0.5"
        else:
            fits = 0 < number < math.inf
            wanted = "a whole number above 0" if self._kind is int else "a number above 0"
        if fits:
            return number
        raise UsageError(f"{param.opts[-1] if param else 'It'} is {value!r}; give {wanted}.")


class _Argument(click.Argument):
    if_several = ""


class _Option(click.Option):
    section = "Options"


class _Command(click.Command):
    allow_extra_args = True  # so that they can be refused in our own words

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            _, _, given = self.make_parser(ctx).parse_args(list(args))
        except click.UsageError as error:
            error.ctx = ctx  # which the parser leaves out of some
            raise
        extra = super().parse_args(ctx, args)
        # Of an option that is given twice, click keeps the last and ignores the first.
        for option in given:
            takes_one = isinstance(option, _Option) and not (option.multiple or option.is_flag)
            if takes_one and given.count(option) > 1:
                commas = ", with commas between the names" if option.metavar == "A,B" else ""
                raise UsageError(f"{option.opts[-1]} is given twice; give it once{commas}.")
        if extra:
            last = [each for each in self.params if isinstance(each, _Argument)][-1:]
            remedy = (last and last[0].if_several) or f"see `{ctx.command_path} --help`."
            if lists := [option.opts[-1] for option in given if option.metavar == "A,B"]:
                remedy = f"if it belongs to {lists[0]}, join the names with commas and no spaces."
            raise UsageError(f"`{ctx.command_path}` has no use for {extra[0]!r}; {remedy}")
        return extra

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "section", "Options"), []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # as given, not sorted


def as_command(
    name: str, function: Callable[..., None], subcommands: list[click.Command], **settings: Any
) -> click.Command:
    """The function's docstring is the help. `settings` are click's, for a group."""
    groups: dict[str, Any] = {}
    declared: list[inspect.Parameter] = []
    for parameter in inspect.signature(function, eval_str=True).parameters.values():
        kind = parameter.annotation
        if isinstance(kind, type) and issubclass(kind, OptionGroup):
            groups[parameter.name] = kind
            declared += inspect.signature(kind).parameters.values()
        else:
            declared.append(parameter)
    declared += inspect.signature(_Verbosity).parameters.values()

    def run(**values: Any) -> None:
        def gather(group: Any) -> Any:
            return group(**{field.name: values.pop(field.name) for field in fields(group)})

        values = {k: list(v) or None if isinstance(v, tuple) else v for k, v in values.items()}
        gather(_Verbosity)
        gathered = {name: gather(group) for name, group in groups.items()}
        function(**values, **gathered)

    settings.update(callback=run, params=list(map(_as_parameter, declared)), help=function.__doc__)
    settings["short_help"] = (function.__doc__ or "").partition(". ")[0].removesuffix(".") + "."
    if subcommands:
        return _Group(name, subcommands, **settings)
    return _Command(name, **settings)


def _as_parameter(parameter: inspect.Parameter) -> click.Parameter:
    kind, declaration = get_args(parameter.annotation)
    if isinstance(kind, UnionType):  # with None
        kind = get_args(kind)[0]
    repeats = get_origin(kind) is list
    kind = get_args(kind)[0] if repeats else kind
    settings: dict[str, Any] = {"metavar": declaration.metavar, "help": declaration.help}
    # A path's faults are told where it is opened.
    settings["type"] = click.Path(readable=False, path_type=Path) if kind is Path else kind
    if isinstance(declaration, Argument):
        argument = _Argument([parameter.name], True, nargs=-1 if repeats else 1, **settings)
        argument.if_several = declaration.if_several
        return argument

    if kind in (int, float):
        settings["type"] = _Number(kind, declaration.is_fraction)
    if parameter.default is parameter.empty:
        settings["required"] = True
    elif parameter.default is not None:
        settings["default"] = parameter.default
    names = [*declaration.flags.split(), parameter.name]
    # is_flag=False would make the value optional.
    option = _Option(names, is_flag=kind is bool or None, multiple=repeats, **settings)
    option.section = declaration.section
    return option
