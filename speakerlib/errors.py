"""The one exception that stands for a mistake in the user's input."""

from collections.abc import Sequence


class InputError(ValueError):
    """Bad input or settings. The message is one line that names the cause and the remedy."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def first_few(names: Sequence[str], limit: int = 5) -> str:
    """The start of a list of ids, for a message."""
    return ", ".join(name[:80] for name in names[:limit]) + (", ..." if len(names) > limit else "")


def printable(text: str) -> str:
    """With control characters shown as escapes, so that users' text cannot break a line or drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
