"""LibriSpeech, with its tests repeated by telephone, in rooms and in noise."""

from pathlib import Path
from typing import Any

from speakerlib.local import librispeech
from speakerlib.local.corpus import INFO, Request
from speakerlib.runtime.files import read_json, write_json

_SOUNDS = {
    "test_rooms": "recorded impulse responses, for the tests alone",
    "test_noises": "recorded noises, for the tests alone",
}
PATHS = librispeech.PATHS | _SOUNDS


def inputs(request: Request) -> Any:
    return librispeech.inputs(request)


def prepare(request: Request, out: Path) -> None:
    sounds = {key: str(request.folder(key, "conditions")) for key in _SOUNDS if key in request.paths}
    librispeech.prepare(request, out)
    write_json(out / INFO, read_json(out / INFO) | sounds)
