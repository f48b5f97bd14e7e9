"""Loads all that a first request would wait for: the gallery's tables, its network, the kernels and the decoders."""

import io
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import soundfile

from speakerlib.api import Recognizer
from speakerlib.errors import InputError
from speakerlib.local.demo import two_voices

_RATE = 48_000  # No front end needs more.


def _as_file(format: str) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, two_voices(_RATE), _RATE, format=format)
    return file.getvalue()


def _ask_all(people: Recognizer, audio: bytes) -> None:
    people.rank(audio)
    people.verify(people.speakers[0], audio)
    with suppress(InputError):  # Models without a calibration make no timelines.
        people.timeline(audio)


def warm_up(people: Recognizer, compare: Callable[[bytes, bytes], object], network: Any) -> None:
    """Puts every kind of question once, and changes nothing. Raises InputError for models that cannot answer."""
    audio = _as_file("WAV")
    compare(audio, _as_file("FLAC"))
    people.features(audio)
    with tempfile.TemporaryDirectory() as folder:
        # Adding is rehearsed in a gallery of its own, which also stands in for an empty one.
        scratch = Recognizer.create(folder, network=network, listen="all", nj=1)
        scratch.add("someone", audio)
        _ask_all(people if people.speakers else scratch, audio)
