"""Makes the background that the package ships, from public corpora."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from speakerlib.audio.folders import audio_files
from speakerlib.errors import require
from speakerlib.kaldi.data_dir import Clip, write_data_dir
from speakerlib.local import librispeech
from speakerlib.local.corpus import Labelled, Request, stamps
from speakerlib.runtime.files import fingerprint

PATHS = librispeech.PATHS | {
    "speechocean": "speechocean762, with a folder for each speaker",
    "commands": "Speech Commands, whose files are named after their speaker",
    "unfamiliar": "optional, and only for measuring: a folder for each person, with two recordings or more",
    "damaged": "optional, and only for measuring: for each condition, a data directory of LibriSpeech's tests",
}
_HELD_OUT = 80  # Speakers of each corpus who teach the calibration what a new voice scores.


def _files(request: Request, key: str) -> list[Path]:
    files = audio_files(request.folder(key, "builtin"))
    return [path for path in files if path.parent.name != "_background_noise_"]


def inputs(request: Request) -> Any:
    keys = {"speechocean", "commands", *request.paths} - {"corpus"}
    return librispeech.inputs(request), [stamps(_files(request, key)) for key in sorted(keys)]


def _speakers(request: Request, key: str) -> list[list[Labelled]]:
    """Returns each speaker's recordings. The speakers come shuffled."""
    speakers = defaultdict(list)
    for number, path in enumerate(_files(request, key)):
        name = path.stem.partition("_")[0] if key == "commands" else path.parent.name
        speaker = f"{key}-{fingerprint(name)}"
        speakers[speaker].append((Clip(f"{speaker}-{number:06d}", str(path)), speaker))
    return [speakers[speaker] for speaker in sorted(speakers)]


def _write(folder: Path, speakers: list[list[Labelled]]) -> None:
    write_data_dir(folder, [utterance for own in speakers for utterance in own], {})


def prepare(request: Request, out: Path) -> None:
    """Writes LibriSpeech's lists, and a data directory of each other corpus's held-out speakers."""
    for_training: list[Labelled] = []
    for key in ("speechocean", "commands"):
        speakers = _speakers(request, key)
        require(len(speakers) >= 6, f"{key}={request.paths[key]} holds only {len(speakers)} speakers")
        held_out = min(_HELD_OUT, len(speakers) // 3)
        _write(out / key, speakers[:held_out])
        for_training += [utterance for own in speakers[held_out:] for utterance in own]
    if "unfamiliar" in request.paths:
        _write(out / "unfamiliar", _speakers(request, "unfamiliar"))
    librispeech.prepare(request, out, for_training)
