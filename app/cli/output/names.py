"""A model's name in a report."""

from tercel.common.text import printable


def model_name(given: str) -> str:
    """As it was typed, but a URL loses its login and query: reports get passed around."""
    if not given.lower().startswith(("http://", "https://")):
        return printable(given)
    from tercel.models.fetch.download import public_address

    return public_address(given)
