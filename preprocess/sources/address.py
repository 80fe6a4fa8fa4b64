"""Stream addresses as people type them, and the part of one that may be shown.

People paste passwords into addresses without escaping them, so the rules of URLs do not say where
the host begins. Only one reading of that is ever used: trying another would send a piece of the
password to some other host.
"""

import os
import re
import string
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote, quote_from_bytes, unquote_to_bytes

from tercel.common.errors import UsageError

SCHEMES = ("rtsp", "rtsps", "rtsp+udp", "http", "https")

_SCHEME = re.compile(r"\s*([a-z][a-z0-9+.-]*)://", re.I)
# Every command imports this module, so the rarer patterns are compiled only on first use.
_MISTYPED_SCHEME = r"(?i)\W*[a-z][a-z0-9+.-]+[:;]?[/\\]+"
_HOST = r"(?i)(\[[0-9a-f:.]+(?:%\w+)?\]|[\w.-]+)(?::([0-9]{1,5}))?(?=[/?#]|\Z)"
_NUMERIC_HOST = r"[0-9]+(\.[0-9]+){3}|\[.*\]|localhost"
_IN_QUERY = r"[?&][\w.-]+="
# Some cameras take the login in the path, as in /user=admin&password=x&channel=1.sdp.
_LOGIN_IN_PATH = r"(?i)(user|usr|login|pass|pw|token|auth|key|secret)[a-z]*="
# A secret in a query can go by any name, so only what tells streams apart is shown.
_HARMLESS = r"(?i)(action|camera|channel|fps|profile|resolution|src|stream|subtype)=[\w.-]{1,20}"
_VARIABLE = r"\$\{([^}]*)\}"
_LONGEST_RTSP_LOGIN = 127  # bytes, once escaped: FFmpeg cuts off the rest
_AS_TYPED_IN_LOGIN = "!$&'()*+,;=:"


@dataclass(frozen=True, repr=False)
class Address:
    scheme: str
    host: str  # with its port
    login: str = field(compare=False)
    path: str  # with its query

    @classmethod
    def parse(cls, text: str) -> "Address":
        address = _split(text)
        if address is None or address.scheme not in SCHEMES:
            starts = ", ".join(f"{scheme}://" for scheme in SCHEMES)
            raise UsageError(
                f"{public(text)} is no file, and no address that Tercel can open; write it as"
                f" rtsp://USER:PASSWORD@HOST:PORT/PATH, starting with one of {starts}."
            )
        if address.is_rtsp and len(address.secret_logins()[0]) > _LONGEST_RTSP_LOGIN:
            raise UsageError(
                f"The user name and password of {address} are over FFmpeg's limit of"
                f" {_LONGEST_RTSP_LOGIN} characters, where some symbols count as three; shorten"
                " them."
            )
        return address

    def __repr__(self) -> str:
        """The address without credentials."""
        return f"{self.scheme}://{self.host}{_public_path(self.path)}"

    @property
    def is_rtsp(self) -> bool:
        return self.scheme.startswith("rtsp")

    @property
    def has_login(self) -> bool:
        return bool(self.login or re.search(_LOGIN_IN_PATH, self.path))

    def secret_urls(self) -> list[str]:
        """What to give FFmpeg. There are two if the login may or may not be percent-encoded."""
        path = re.sub(r"^([^=#]*)#.*", r"\1", self.path)  # after a =, a # is part of a value
        path = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", path)
        path = quote_from_bytes(os.fsencode(path), string.punctuation.replace("#", ""))
        start = self.scheme.removesuffix("+udp")
        return [
            f"{start}://{login}{'@' * bool(login)}{self.host}{path}"
            for login in self.secret_logins()
        ]

    def secret_logins(self) -> list[str]:
        """The login, escaped: first read as percent-encoded, then as literal if that differs."""
        typed = os.fsencode(self.login)
        readings = dict.fromkeys([unquote_to_bytes(typed), typed])
        return [quote_from_bytes(reading, _AS_TYPED_IN_LOGIN) for reading in readings]


def is_address(text: str) -> bool:
    """Whether `text` was meant as an address, however it was mistyped."""
    if _SCHEME.match(text):
        return True
    first = re.split(r"[/\\]", text)[0]
    if os.path.lexists(text) or os.path.lexists(first or "/") or re.fullmatch("[A-Za-z]:", first):
        return False
    has_login = re.match(r"([^/]*:|\w+//.*:).*@", text, re.S)
    has_query = re.search("[.:]", first) and first != text and _holds_values(text)
    return bool(has_login or has_query or re.match(r"\W*(rtsps?|https?)([:;]|//)", text, re.I))


def refuse_as_output(text: str) -> None:
    if "/" in text and is_address(text):
        raise UsageError(f"{public(text)} is an address; outputs are files, so give a path.")


def public(text: str) -> str:
    """An address without its credentials, even a mistyped one. Anything else stays as it is."""
    if not is_address(text):
        return text
    if address := _split(text):
        return str(address)
    scheme = re.match(_MISTYPED_SCHEME, text)
    start = scheme.group() if scheme else ""
    before, _, rest = text[len(start) :].rpartition("@")
    # Unless it starts with a host, `rest` may be all or part of a password.
    is_safe = re.match(_HOST, rest) and not _holds_values(before)
    return start + (_public_path(rest) if is_safe else "...")


def fill_in(template: str, value_of: Callable[[str], str]) -> str:
    """Replace each ${NAME}. In an address's login or query, a value stands for exactly itself."""
    plain = re.sub(_VARIABLE, lambda variable: value_of(variable[1]), template)
    if not _SCHEME.match(plain):
        return plain

    def escaped(variable: re.Match[str]) -> str:
        before, after = template[: variable.start()], template[variable.end() :]
        in_login = "://" in before and "@" in after
        if in_login or _holds_values(before):
            return quote(os.fsencode(value_of(variable[1])), safe=":" if in_login else "")
        return value_of(variable[1])

    return re.sub(_VARIABLE, escaped, template)


def _split(text: str) -> Address | None:
    scheme = _SCHEME.match(text)
    if scheme is None:
        return None
    rest = text[scheme.end() :].strip()
    host = re.match(_HOST, rest)
    # A user's name holds no slash, so without a colon no later @ can end a login.
    if not (host and host[2] is None):
        for at in re.finditer("@", rest):
            if host and _is_beyond_doubt(host, rest[host.end() : at.start()]):
                break
            host = re.compile(_HOST).match(rest, at.end())
    if host is None or int(host[2] or 0) > 65535:
        return None
    login = rest[: max(host.start() - 1, 0)]
    return Address(scheme[1].lower(), host.group(), login, rest[host.end() :])


def _is_beyond_doubt(host: re.Match[str], path: str) -> bool:
    """Whether `host` is surely the host and not part of a password, though an @ follows `path`."""
    is_full = "." in host[1] or host[2] is not None
    return bool(re.fullmatch(_NUMERIC_HOST, host[1]) or (is_full and _holds_values(path)))


def _holds_values(text: str) -> bool:
    return bool(re.search(_IN_QUERY, text) or re.search(_LOGIN_IN_PATH, text))


def _public_path(path: str) -> str:
    path, _, query = path.partition("?")
    if login := re.search(_LOGIN_IN_PATH, path):
        return path[: login.start()] + "..."
    if "@" in path and ":" in path.rpartition("@")[0]:
        return "/..."
    kept = "&".join(pair for pair in query.split("&") if re.fullmatch(_HARMLESS, pair))
    return path.partition("#")[0] + (f"?{kept}" if kept else "")
