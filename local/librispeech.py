"""LibriSpeech: enrol each speaker from one chapter, and test on the others."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from speakerlib.errors import require
from speakerlib.kaldi.data_dir import Clip
from speakerlib.kaldi.lists import read_lines, write_table
from speakerlib.local.corpus import Labelled, Request, audio_files, audio_format, stamps, write_corpus

PATHS = {"corpus": "a LibriSpeech tree; without it, three parts are downloaded"}
_ENROLMENT_SECONDS = 120


def _root(request: Request) -> Path:
    if "corpus" in request.paths:
        root = request.folder("corpus", "librispeech")
        return root / "LibriSpeech" if (root / "LibriSpeech").is_dir() else root
    from speakerlib.local.download import download_part

    options, downloads = request.options, Path(request.options["downloads"]).absolute()
    for part, archive in options["archives"].items():
        download_part(f"{options['mirror']}/{archive['path']}", archive["md5"], f"LibriSpeech/{part}", downloads)
    return downloads / "LibriSpeech"


def _parts(request: Request) -> tuple[Path, list[Path], list[Path]]:
    root = _root(request)
    background, evaluation = (
        sorted(filter(Path.is_dir, root.glob("train-*"))),
        [root / part for part in request.options["parts"]],
    )
    require(background, f"{root} has no train-* folder to train the UBM on; is it a LibriSpeech tree?")
    for part in evaluation:
        require(part.is_dir(), f"{part} is missing; name the parts to evaluate with prepare.parts=[...]")
        require(part not in background, f"{part.name} is background data and cannot be in prepare.parts")
    require((root / "SPEAKERS.TXT").is_file(), f"{root / 'SPEAKERS.TXT'} is missing; it gives the speakers' sex")
    return root, background, evaluation


def inputs(request: Request) -> Any:
    root, background, evaluation = _parts(request)
    return stamps([root / "SPEAKERS.TXT", *(path for part in background + evaluation for path in audio_files(part))])


def _chapters(part: Path) -> dict[str, dict[str, list[Clip]]]:
    """Speaker -> chapter -> utterances. One that is there in two formats counts once."""
    chapters: dict[str, dict[str, list[Clip]]] = defaultdict(lambda: defaultdict(list))
    for stem, path in sorted({path.stem: path for path in reversed(audio_files(part))}.items()):
        require(stem.count("-") == 2 and len(stem.split()) == 1, f"{path} is not named speaker-chapter-number")
        speaker, chapter, _ = stem.split("-")
        chapters[speaker][chapter].append(Clip(stem, str(path)))
    return chapters


def prepare(request: Request, out: Path) -> None:
    root, background, evaluation = _parts(request)
    rows = (line.split("|") for _, line in read_lines(root / "SPEAKERS.TXT") if not line.startswith(";"))
    sexes = {row[0].strip(): row[1].strip().lower() for row in rows if len(row) > 1}
    sets: dict[str, list[Labelled]] = {"enroll": [], "test": [], "strangers": []}
    train = {
        clip.key: (clip, speaker)  # Mini LibriSpeech repeats utterances of train-clean-100.
        for part in background
        for speaker, chapters in _chapters(part).items()
        for clips in chapters.values()
        for clip in clips
    }
    folds = {}
    for part in evaluation:
        for speaker, chapters in _chapters(part).items():
            require(speaker in sexes, f"the speaker {speaker} is not in {root / 'SPEAKERS.TXT'}")
            folds[speaker], enrolled = part.name, len(chapters) > 1
            longest, seconds = min(chapters, key=lambda chapter: (-len(chapters[chapter]), chapter)), 0.0
            for clip in chapters.pop(longest) if enrolled else ():
                if seconds < _ENROLMENT_SECONDS:
                    sets["enroll"].append((clip, speaker))
                    seconds += audio_format(clip)[1]
            sets["test" if enrolled else "strangers"] += [
                (clip, speaker) for clips in chapters.values() for clip in clips
            ]
    require(
        train and sets["test"], f"{root} needs audio in train-*, and a speaker with two chapters in the other parts"
    )
    rate = audio_format(sets["test"][0][0])[0]
    write_corpus(out, {"train": list(train.values()), **sets}, sexes, sample_rate=rate)
    if len(evaluation) > 1:
        write_table(out / "spk2fold", folds.items())
