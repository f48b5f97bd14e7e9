"""VoxCeleb1: speaker/video/00001.wav. One utterance is an enrolment, and everyone outside the trials is background."""

from pathlib import Path
from typing import Any

from speakerlib.errors import first_few, require
from speakerlib.kaldi.data_dir import Clip
from speakerlib.kaldi.lists import read_lines
from speakerlib.kaldi.trials import read_trials, voxceleb_id
from speakerlib.local.corpus import Request, audio_files, audio_format, stamps, write_corpus

PATHS = {"corpus": "the VoxCeleb1 tree", "trials": "its trial list, if not the usual one"}
_TRIAL_LISTS = ("veri_test2.txt", "veri_test.txt", "voxceleb1_test_v2.txt", "voxceleb1_test.txt")
_METADATA = "vox1_meta.csv"


def _places(request: Request) -> tuple[Path, Path]:
    root = request.folder("corpus", "voxceleb")
    found = (
        [request.paths["trials"]]
        if "trials" in request.paths
        else [root / name for name in _TRIAL_LISTS if (root / name).is_file()]
    )
    require(found, f"{root} has none of {', '.join(_TRIAL_LISTS)}; name the trial list with trials=FILE")
    return root, found[0]


def inputs(request: Request) -> Any:
    root, trials = _places(request)
    return stamps([trials, root / _METADATA, *audio_files(root)])


def prepare(request: Request, out: Path) -> None:
    root, trial_list = _places(request)
    trials = read_trials(trial_list)
    files = {voxceleb_id(str(path)): path for path in audio_files(root) if len(path.relative_to(root).parts) >= 3}
    missing = [key for key in dict.fromkeys(trials.models + trials.utterances) if key not in files]
    require(not missing, f"{len(missing)} files of {trial_list} are not under {root}: {first_few(missing)}")
    labelled = {key: (Clip(key, str(path)), path.parts[-3]) for key, path in files.items() if len(key.split()) == 1}
    sets = {"enroll": [labelled[key] for key in trials.models], "test": [labelled[key] for key in trials.utterances]}
    tested = {speaker for utterances in sets.values() for _, speaker in utterances}
    sets["train"] = [(clip, speaker) for clip, speaker in labelled.values() if speaker not in tested]
    require(
        sets["train"] or request.has_ubm,
        f"every speaker under {root} is in the trials; add the dev part, or give ubm=FILE",
    )
    rows = [line.split("\t") for _, line in read_lines(root / _METADATA)] if (root / _METADATA).is_file() else []
    sexes = {row[0].strip(): row[2].strip() for row in rows if len(row) > 2}
    write_corpus(out, sets, sexes, trials, sample_rate=audio_format(sets["test"][0][0])[0])
