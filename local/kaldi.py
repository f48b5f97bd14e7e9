"""The user's own Kaldi data directories. Only their lists are copied; nothing is written to them."""

import os
from pathlib import Path
from typing import Any

from speakerlib.data.dataset import COPIES, NO_SPEECH, listed_speakers
from speakerlib.data.vectors import XVECTORS
from speakerlib.errors import first_few, require
from speakerlib.frontend.settings import RECORD
from speakerlib.kaldi.data_dir import Clip, read_clips, read_optional, read_speakers, write_speakers
from speakerlib.kaldi.lists import read_table, write_table
from speakerlib.kaldi.script import read_script
from speakerlib.kaldi.sources import files_behind
from speakerlib.kaldi.trials import read_trials, write_trials
from speakerlib.local.corpus import INFO, Request, rate_info, sample_rates, stamps
from speakerlib.runtime.files import digest, write_json
from speakerlib.training.enrolment import model_utterances

PATHS = {
    "train_data": "the background's data directory; optional with ubm= or scorer=vector",
    "enroll_data": "the data directory to enrol",
    "test_data": "the data directory to test",
    "trials": "the trial list",
}
_COPIED = ("wav.scp", "segments", "feats.scp", "vad.scp", XVECTORS, "utt2dur", NO_SPEECH, COPIES)


def _folders(request: Request) -> dict[str, Path]:
    """Returns the data directories. A given UBM needs no training data."""
    needs_training = "train_data" in request.paths or not request.has_ubm
    names = ("train", "enroll", "test") if needs_training else ("enroll", "test")
    require("trials" in request.paths, "the kaldi recipe needs trials=FILE")
    return {name: request.folder(f"{name}_data", "kaldi") for name in names}


def inputs(request: Request) -> Any:
    folders = _folders(request).values()
    trials = request.paths["trials"]
    require(trials.is_file(), f"trials={trials} is not a file")
    lists = [folder / name for folder in folders for name in (*_COPIED, RECORD, "utt2spk", "spk2gender")]
    contents = [digest(path.read_bytes()) if path.is_file() else None for path in (*lists, trials)]
    audio = set()  # It decides the sample rate.
    for folder in folders:
        if (folder / "wav.scp").is_file():
            for _, source in read_table(folder / "wav.scp").values():
                audio.update(files_behind(source))
    return os.getcwd(), contents, stamps(sorted(audio))


def _copy(source: Path, target: Path) -> list[Clip]:
    """Checks the lists first, so that messages name the user's own files. Returns the clips."""
    has_speech = any((source / name).is_file() for name in ("wav.scp", "feats.scp", XVECTORS))
    require(has_speech, f"{source} has neither wav.scp nor feats.scp, and no {XVECTORS}")
    clips = read_clips(source) if (source / "wav.scp").is_file() else {}
    scripts = {name: read_script(source / name) for name in ("feats.scp", "vad.scp") if (source / name).is_file()}
    keys = {*clips, *scripts.get("feats.scp", ())}
    if "feats.scp" in scripts:
        require(scripts["feats.scp"], f"{source / 'feats.scp'} is empty")
    if not keys and (source / XVECTORS).is_file():
        keys = set(read_script(source / XVECTORS))
        require(keys, f"{source / XVECTORS} is empty")
    require(keys, f"{source / 'wav.scp'} is empty")
    target.mkdir()
    write_speakers(target, read_speakers(source, keys), read_optional(source, "spk2gender"))
    for name in _COPIED:
        if (source / name).is_file():
            write_table(target / name, ((key, value) for key, (_, value) in read_table(source / name).items()))
    if (source / RECORD).is_file():
        (target / RECORD).write_bytes((source / RECORD).read_bytes())
    return list(clips.values())


def prepare(request: Request, out: Path) -> None:
    folders = _folders(request)
    rates = []
    for name, folder in folders.items():
        clips = _copy(folder, out / name)
        if clips and not (folder / "feats.scp").exists():
            rates += sample_rates(clips)
    enrolled = listed_speakers(out / "enroll")
    tests = listed_speakers(out / "test")
    trials = read_trials(request.paths["trials"], known={*enrolled, *enrolled.values(), *tests})
    model_utterances(enrolled, trials)  # Refuses unknown models.
    unknown = [key for key in trials.utterances if key not in tests]
    require(
        not unknown, f"{len(unknown)} utterances in {trials.source} are not in {folders['test']}: {first_few(unknown)}"
    )
    write_trials(out / "trials", trials)
    write_json(out / INFO, rate_info(rates))
