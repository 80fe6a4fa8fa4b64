"""TensorFlow's label maps, which are in the text format of protocol buffers (`.pbtxt`)."""

import re

from tercel.common.errors import ModelError
from tercel.models.labels.ids import by_id

_STRING = r""""(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'"""
_TOKEN = re.compile(
    rf"\#.*|(?P<brace>[{{}}])|\b(?P<key>\w++)\s*+:\s*+(?P<value>(?:(?:{_STRING})\s*+)+|[-\w.]+)"
)
_ESCAPE = re.compile(
    rb"\\(?:(?P<octal>[0-3]?[0-7]{1,2})|[xX](?P<hex>[0-9a-fA-F]{1,2})"
    rb"|(?P<points>u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|(?P<letter>.))"
)
_LETTERS = dict(zip(b"abfnrtv?'\"\\", b"\a\b\f\n\r\t\v?'\"\\", strict=True))


def is_label_map(text: str) -> bool:
    return re.search(r"^[^\S\n]*+item\s*+:?\s*+\{", text, re.MULTILINE) is not None


def read_label_map(text: str, source: str) -> list[str]:
    """Blocks within an item, such as `keypoints`, have ids of their own, which do not count."""
    items: list[dict[str, str]] = []
    depth = 0
    for token in _TOKEN.finditer(text):
        if token["brace"]:
            depth += 1 if token["brace"] == "{" else -1
            if token["brace"] == "{" and depth == 1:
                items.append({})
        elif token["key"] and depth == 1:
            items[-1][token["key"]] = token["value"]
    pairs = []
    for position, item in enumerate(items, 1):
        where = f"Item {position} of {source}"
        name = _text(item.get("display_name", ""), where) or _text(item.get("name", ""), where)
        number = _text(item.get("id", ""), where)
        if not name or not number.isdecimal():
            raise ModelError(f"{where} needs an id and a quoted name; add them.")
        pairs.append((int(number[:10]), name))
    if depth or not pairs:
        raise ModelError(f"The braces of {source} do not pair up; check that it is complete.")
    return by_id(pairs, source)


def _text(value: str, where: str) -> str:
    r"""Adjacent strings are joined. Octal and hex escapes are bytes of UTF-8: \303\251 is é."""
    strings = re.findall(_STRING, value)
    if not strings:
        return value
    content = b"".join(_ESCAPE.sub(_unescaped, string[1:-1].encode()) for string in strings)
    try:
        return content.decode(errors="surrogatepass").strip()
    except UnicodeDecodeError:
        raise ModelError(
            f"{where} has {value.strip()[:60]}, whose escapes are not UTF-8; write the letters"
            " themselves."
        ) from None


def _unescaped(escape: re.Match[bytes]) -> bytes:
    if escape["octal"] or escape["hex"]:
        return bytes([int(escape["octal"], 8) if escape["octal"] else int(escape["hex"], 16)])
    if escape["points"]:
        return chr(int(escape["points"][1:], 16)).encode(errors="surrogatepass")
    letter = escape["letter"][0]
    return bytes([_LETTERS[letter]]) if letter in _LETTERS else escape[0]
