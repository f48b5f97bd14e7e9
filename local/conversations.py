"""LibriSpeech's readers in assembled conversations, and real ones with their RTTM files."""

from pathlib import Path
from typing import Any

from speakerlib.local import librispeech
from speakerlib.local.corpus import INFO, Request
from speakerlib.runtime.files import read_json, write_json

_FOLDERS = {
    "conversations": "recordings, each beside an RTTM file of its name, to check timelines on",
    "music": "instrumental music to fit the music check on",
    "test_music": "other music, to measure it on",
}
PATHS = librispeech.PATHS | _FOLDERS


def _folders(request: Request) -> dict[str, str]:
    return {key: str(request.folder(key, "conversations")) for key in _FOLDERS if key in request.paths}


def inputs(request: Request) -> Any:
    return librispeech.inputs(request), _folders(request)


def prepare(request: Request, out: Path) -> None:
    librispeech.prepare(request, out)
    parts = [str(part) for part in librispeech.parts_of(request)[1]]
    more = {"parts": parts, "minutes": request.options["minutes"], **_folders(request)}
    write_json(out / INFO, read_json(out / INFO) | more)
