"""`${NAME}` in a config, which stands for an environment variable.

Values go in after the YAML is parsed, so they may hold any character. Before that, each reference
loses its braces, which would end a `{host: ..., password: ${NAME}}` too early.
"""

import os
import re

from tercel.common.values import MistakeError
from tercel.preprocess.sources.address import fill_in

# Private-use characters, which YAML takes as ordinary letters.
_OPEN, _CLOSE, _ESCAPED = "\ue000", "\ue001", "\ue002"
_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def mask(text: str) -> str:
    return _REFERENCE.sub(f"{_OPEN}\\1{_CLOSE}", text.replace("$${", _ESCAPED))


def as_written(masked: str) -> str:
    return masked.replace(_OPEN, "${").replace(_CLOSE, "}").replace(_ESCAPED, "$${")


def expand(masked: str, *, is_source: bool = False) -> str:
    """The text with each variable's value, and with `${` for each `$${`."""
    if "${" in masked:
        raise MistakeError(
            "has a ${ that starts no variable; write ${NAME}, or $${ for a plain ${."
        )
    template = as_written(masked.replace(_ESCAPED, "${}"))
    if unset := [name for name in _REFERENCE.findall(template) if name not in os.environ]:
        raise MistakeError(
            f"needs {' and '.join(dict.fromkeys(unset))} from the environment, where it is not"
            " set; set it before Tercel starts."
        )

    def value_of(name: str) -> str:
        return os.environ[name] if name else "${"

    if is_source:
        return fill_in(template, value_of)
    return re.sub(r"\$\{(\w*)\}", lambda reference: value_of(reference[1]), template)
