"""What the parser refuses, said as every other error is: the cause, and then the remedy."""

import os
from difflib import get_close_matches

import click

# What other programs call our options.
_SYNONYMS = {
    "--conf": "--score",
    "--confidence": "--score",
    "--threshold": "--score",
    "--imgsz": "--input-size",
    "--weights": "--model",
    "-o": "--out",
}
# The flags that people put before an argument that takes none.
_NOT_FLAGS = {
    "MODEL": ("-m", "--model"),
    "SOURCE": ("-i", "--input", "--source"),
    "INPUT": ("-i", "--input", "--source"),
    "CONFIG": ("-c", "--config"),
}


def explain(error: click.UsageError) -> str:
    command = error.ctx.command_path if error.ctx else "tercel"
    cause, remedy = error.format_message().removesuffix("."), None
    if isinstance(error, click.NoSuchOption) and error.ctx:
        cause = f"`{command}` has no option {error.option_name}"
        remedy = _instead_of_option(error.option_name, error.ctx.command)
    elif isinstance(error, click.exceptions.NoSuchCommand):
        cause = f"`{command}` has no command {error.command_name!r}"
        if error.possibilities:
            remedy = f"did you mean {error.possibilities[0]}?"
        elif command == "tercel" and os.path.lexists(error.command_name):
            remedy = "put a command before it, such as `detect` or `batch`."
    elif isinstance(error, click.MissingParameter) and (missing := error.param):
        flag = f"{missing.opts[-1]} " if isinstance(missing, click.Option) else ""
        cause = f"`{command}` needs {flag}{(missing.metavar or '').removesuffix('...')}"
    elif isinstance(error, click.BadOptionUsage):
        needs_value = "requires" in error.message
        cause = f"{error.option_name} {'needs a' if needs_value else 'takes no'} value"
    return f"{cause}; {remedy or f'see `{command} --help`.'}"


def _instead_of_option(given: str, command: click.Command) -> str | None:
    for parameter in command.params:
        name = (parameter.metavar or "").removesuffix("...")
        if isinstance(parameter, click.Argument) and given in _NOT_FLAGS.get(name, ()):
            return f"give the {name.lower()} without {given}."
    if given == "--json" and command.name == "detect":
        return "give `-o -` for JSON records on standard output."
    wanted = _SYNONYMS.get(given, given)
    if len(wanted) <= 2:  # one letter could stand for anything
        return None
    flags = [flag for option in command.params for flag in option.opts if flag.startswith("--")]
    close = [flag for flag in flags if flag.startswith(wanted) or wanted.startswith(flag)]
    close += get_close_matches(wanted, flags, 1, 0.8)
    return f"did you mean {close[0]}?" if close else None
