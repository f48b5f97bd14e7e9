"""The exceptions that stand for a mistake in the user's input, and safe ways to quote that input."""

from collections.abc import Sequence

_LONGEST_QUOTE = 200


class InputError(ValueError):
    """Bad input or settings. The message is one line that names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(one_line(message))


class AudioError(InputError):
    """A recording that cannot be used. Other recordings may still work."""


class UnknownSpeakerError(InputError):
    """A name that is not enrolled."""


class DamagedStoreError(InputError):
    """A file of a model directory is missing, or is not what was stored."""


def require(condition: object, message: str, error: type[InputError] = InputError) -> None:
    if not condition:
        raise error(message)


def first_few(names: Sequence[str], limit: int = 5) -> str:
    """The start of a list of ids, for a message."""
    return ", ".join(name[:80] for name in names[:limit]) + (", ..." if len(names) > limit else "")


def printable(text: str) -> str:
    """With control characters shown as escapes, so that users' text cannot break a line or drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def one_line(message: str) -> str:
    """A message that is safe to print, whatever input it quotes. What is too long loses its middle."""
    words = [_shortened(word, _LONGEST_QUOTE) for word in _shortened(message, 100 * _LONGEST_QUOTE).split(" ")]
    return _shortened(printable(" ".join(words)), 4 * _LONGEST_QUOTE)


def _shortened(text: str, limit: int) -> str:
    kept = (limit - 3) // 2
    return text if len(text) <= limit else f"{text[:kept]}...{text[-kept:]}"
