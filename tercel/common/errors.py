"""The errors that Tercel raises on purpose. Each message gives the cause and the remedy."""


class TercelError(Exception):
    """The base of every error that Tercel raises on purpose."""


class UsageError(TercelError, ValueError):
    """An option or argument is wrong in itself, or cannot apply."""


class ModelError(TercelError):
    """A model is unreadable, inconsistent, too large, or needs something that Tercel lacks."""


class InputError(TercelError, ValueError):
    """The arrays given to a network do not fit it."""


class KeywordError(UsageError, TypeError):
    """A function was given a keyword that it does not have."""


class TextFileError(TercelError):
    """A file that a person wrote is unreadable, too large, or not valid YAML."""
