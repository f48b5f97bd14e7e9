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
