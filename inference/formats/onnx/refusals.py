"""Why a file is refused. The reader adds the file's name and the remedy."""


class DamagedError(Exception):
    """The file breaks the format's rules."""


class UnsupportedError(Exception):
    """The file may be sound, but Tercel cannot run this part of it."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)
