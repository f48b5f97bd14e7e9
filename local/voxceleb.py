"""VoxCeleb1: speaker/video/00001.wav. One utterance is an enrolment, and everyone outside the trials is background."""

from pathlib import Path
from typing import Any

from speakerlib.audio.folders import audio_files
from speakerlib.errors import InputError, first_few, require
from speakerlib.kaldi.data_dir import Clip
from speakerlib.kaldi.lists import read_lines
from speakerlib.kaldi.spelling import voxceleb_id
from speakerlib.kaldi.trials import Trials, read_trials
from speakerlib.local.corpus import Labelled, Request, audio_format, stamps, write_corpus

PATHS = {"corpus": "the VoxCeleb1 tree", "trials": "its trial list, if not the usual one"}
_TRIAL_LISTS = ("veri_test2.txt", "veri_test.txt", "voxceleb1_test_v2.txt", "voxceleb1_test.txt")
_METADATA = "vox1_meta.csv"
_PATH_LENGTHS = (3, 2)  # speaker/video/00001.wav, and the first release's name/video_0000001.wav.


def _trial_lists(request: Request) -> list[Path]:
    """Returns the trial lists, the best first."""
    root = request.folder("corpus", "voxceleb")
    if "trials" in request.paths:
        return [request.paths["trials"]]
    found = [root / name for name in _TRIAL_LISTS if (root / name).is_file()]
    require(found, f"{root} has none of the lists of pairs {', '.join(_TRIAL_LISTS)}; name one with trials=FILE")
    return found


def inputs(request: Request) -> Any:
    root = request.folder("corpus", "voxceleb")
    return stamps([*_trial_lists(request), root / _METADATA, *audio_files(root)])


def _utterances(files: list[Path], root: Path, path_length: int) -> dict[str, Labelled]:
    """Returns the utterances by id. The speaker's folder is the first of the last `path_length` names of a path."""
    utterances = {}
    for path in files:
        names = path.parts[len(root.parts) :][-path_length:]
        key = voxceleb_id("/".join(names))
        if len(names) == path_length and len(key.split()) == 1:
            utterances[key] = (Clip(key, str(path)), names[0])
    return utterances


def _trials_and_utterances(request: Request, root: Path) -> tuple[Trials, dict[str, Labelled]]:
    """Returns the first list that names files of this tree, and the tree's files as that list names them."""
    files = list(audio_files(root))
    require(files, f"{root} holds no audio")
    for trial_list in _trial_lists(request):
        for path_length in _PATH_LENGTHS:
            utterances = _utterances(files, root, path_length)
            trials = read_trials(trial_list, known=utterances)
            if any(key in utterances for key in trials.utterances):
                return trials, utterances
    wanted = trials.written.get(trials.utterances[0], trials.utterances[0])
    raise InputError(
        f"none of the files of {trials.source} is under {root}: it names files such as {wanted}, and the tree has "
        f"files such as {files[0].relative_to(root)}; give the test part, and the list of the same VoxCeleb release"
    )


def _read_sexes(path: Path) -> dict[str, str]:
    """Returns the sexes by the speaker's id and by their name, since the first release's folders are names."""
    sexes = {}
    for _, line in read_lines(path) if path.is_file() else ():
        fields = line.replace(",", " ").split()
        if len(fields) > 2 and fields[2].lower() in ("f", "m"):
            key, name, sex = fields[:3]
            sexes[key] = sexes[name] = sex
    return sexes


def prepare(request: Request, out: Path) -> None:
    root = request.folder("corpus", "voxceleb")
    trials, utterances = _trials_and_utterances(request, root)
    tried = dict.fromkeys(trials.models + trials.utterances)
    missing = [trials.written.get(key, key) for key in tried if key not in utterances]
    require(not missing, f"{len(missing)} files of {trials.source} are not under {root}: {first_few(missing)}")
    tested = {utterances[key][1] for key in tried}
    sets = {
        "enroll": [utterances[key] for key in trials.models],
        "test": [utterances[key] for key in trials.utterances],
        "train": [(clip, speaker) for clip, speaker in utterances.values() if speaker not in tested],
    }
    require(
        sets["train"] or request.has_ubm,
        f"{trials.source} tests all {len(tested)} speakers under {root}, which leaves no one to train the UBM on; "
        "add other speakers to the tree (the dev part for veri_test2.txt, VoxCeleb2 for list_test_all2.txt), "
        "or give ubm=FILE",
    )
    first_test, _ = sets["test"][0]
    write_corpus(out, sets, _read_sexes(root / _METADATA), trials, sample_rate=audio_format(first_test)[0])
