"""The exceptions that stand for a mistake in the user's input, and safe ways to quote that input."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_LONGEST_QUOTE = 200
# Control characters, line separators, the overrides and isolates of text direction, and what is not Unicode text.
# Unusual spaces and joiners are not among them, since names in many scripts need those.
UNSAFE_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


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


@contextmanager
def as_input_errors() -> Iterator[None]:
    """Turns a failure of the file system, such as a folder that may not be written, into an `InputError`."""
    try:
        yield
    except OSError as error:
        place = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes | os.PathLike) else "the output"
        raise InputError(f"{place}: {error.strerror}" if error.strerror else str(error)) from error


def first_few(names: Sequence[str], limit: int = 5) -> str:
    """The start of a list of ids, for a message."""
    return ", ".join(name[:80] for name in names[:limit]) + (", ..." if len(names) > limit else "")


def printable(text: str) -> str:
    """Returns the text with unsafe characters as escapes, so that it cannot break a line or drive a terminal."""
    return UNSAFE_CHARACTER.sub(lambda unsafe: ascii(unsafe[0])[1:-1], text)


def one_line(message: str) -> str:
    """A message that is safe to print, whatever input it quotes. What is too long loses its middle."""
    words = [_shortened(word, _LONGEST_QUOTE) for word in _shortened(message, 100 * _LONGEST_QUOTE).split(" ")]
    return _shortened(printable(" ".join(words)), 4 * _LONGEST_QUOTE)


def _shortened(text: str, limit: int) -> str:
    kept = (limit - 3) // 2
    return text if len(text) <= limit else f"{text[:kept]}...{text[-kept:]}"
