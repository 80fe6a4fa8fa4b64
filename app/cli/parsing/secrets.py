"""Keeping the passwords in a command line out of messages and file names.

An address may be given where none belongs, and then the parser or a command would quote it. So
they get it without its credentials, and only the code that opens a camera asks for those.
"""

import os
import re
from collections.abc import Sequence
from itertools import takewhile

from tercel.common.errors import UsageError
from tercel.preprocess.sources.address import Address, is_address, public, refuse_as_output

_OPTION_AND_VALUE = re.compile(r"(--[\w-]+=|-[a-z](?=.))?(.*)", re.S)
_WELL_FORMED = re.compile(r"\w+://([^/?#]*@)?[\w.-]+(:[0-9]+)?/")
_OUTPUT_OPTIONS = {"-o", "--output", "--out"}
_MODEL_OPTIONS = {"-m", "--model"}
_TENSOR_OPTIONS = {"--input", "--shape"}  # whose names may hold anything
_COMMANDS_ON_MODELS = {"inspect", "eval", "run", "bench", "models", "prepare"}

_concealed: dict[str, str] = {}


def conceal(arguments: Sequence[str]) -> list[str]:
    _concealed.clear()
    command = next((word for word in arguments if not word.startswith("-")), None)
    safe = []
    for place, argument in enumerate(arguments):
        joined, value = _OPTION_AND_VALUE.findall(argument)[0]
        option = joined.rstrip("=") or (arguments[place - 1] if place else "")
        if option in _OUTPUT_OPTIONS:
            refuse_as_output(value)
        elif is_address(value) and option not in _TENSOR_OPTIONS and not value.startswith("hf://"):
            _refuse_if_split(arguments[place + 1 :])
            is_model = option in _MODEL_OPTIONS or command in _COMMANDS_ON_MODELS
            if is_model and value.lower().startswith(("http://", "https://")):
                # Downloads hide credentials themselves, if the address is well formed.
                if "@" in value and not _WELL_FORMED.match(value):
                    value = Address.parse(value).secret_urls()[0]
            else:
                _concealed[public(value)] = value
                value = public(value)
        safe.append(joined + value)
    return safe


def reveal(argument: str) -> str:
    """An argument as it was typed."""
    return _concealed.get(argument, argument)


def _refuse_if_split(following: Sequence[str]) -> None:
    words = takewhile(lambda word: not word.startswith("-"), following)
    if any("@" in word and "://" not in word and not os.path.lexists(word) for word in words):
        raise UsageError("An address seems to be split at a space; put it in single quotes.")
