"""LibriSpeech: enrol each speaker from one chapter, and test on the others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from speakerlib.audio.folders import audio_files
from speakerlib.errors import require
from speakerlib.kaldi.data_dir import Clip
from speakerlib.kaldi.lists import read_lines, write_table
from speakerlib.local.corpus import Labelled, Request, audio_format, stamps, write_corpus

PATHS = {"corpus": "a LibriSpeech tree; without it, three parts are downloaded"}
_ENROLMENT_SECONDS = 120
_SPEAKERS = "SPEAKERS.TXT"


def _root(request: Request) -> Path:
    if "corpus" not in request.paths:
        return Path(request.options["downloads"]).absolute() / "LibriSpeech"
    root = request.folder("corpus", "librispeech")
    return root / "LibriSpeech" if (root / "LibriSpeech").is_dir() else root


def parts_of(request: Request) -> tuple[list[Path], list[Path]]:
    """Returns the background's folders, and those to evaluate."""
    root = _root(request)
    background = sorted(filter(Path.is_dir, root.glob("train-*")))
    return background, [root / part for part in request.options["parts"]]


def _require_tree(request: Request) -> None:
    root = _root(request)
    background, evaluation = parts_of(request)
    require(background, f"{root} has no train-* folder to train the UBM on; is it a LibriSpeech tree?")
    for part in evaluation:
        require(part.is_dir(), f"{part} is missing; name the parts to evaluate with prepare.parts=[...]")
        require(part not in background, f"{part.name} is background data and cannot be in prepare.parts")
    require((root / _SPEAKERS).is_file(), f"{root / _SPEAKERS} is missing; it gives the speakers' sex")


def inputs(request: Request) -> Any:
    """Describes the corpus. A downloaded part counts by its checksum, which is the same before the download."""
    root = _root(request)
    background, evaluation = parts_of(request)
    parts = background + evaluation
    if "corpus" in request.paths:
        _require_tree(request)
        return stamps([root / _SPEAKERS, *(path for part in parts for path in audio_files(part))])
    checksums = {name: archive["md5"] for name, archive in request.options["archives"].items()}
    added_by_hand = [part for part in parts if part.name not in checksums and part.is_dir()]
    return str(root), checksums, stamps(path for part in added_by_hand for path in audio_files(part))


def _download(request: Request) -> None:
    from speakerlib.local.download import download_part

    for name, archive in request.options["archives"].items():
        url = f"{request.options['mirror']}/{archive['path']}"
        download_part(url, archive["md5"], f"LibriSpeech/{name}", _root(request).parent)


def _chapters(part: Path) -> dict[str, dict[str, list[Clip]]]:
    """Returns the utterances by speaker and chapter. One that is there in two formats counts once."""
    chapters: dict[str, dict[str, list[Clip]]] = defaultdict(lambda: defaultdict(list))
    files: dict[str, Path] = {}
    for path in audio_files(part):
        files.setdefault(path.stem, path)
    for stem, path in sorted(files.items()):
        require(stem.count("-") == 2 and len(stem.split()) == 1, f"{path} is not named speaker-chapter-number")
        speaker, chapter, _ = stem.split("-")
        chapters[speaker][chapter].append(Clip(stem, str(path)))
    return chapters


def _read_sexes(path: Path) -> dict[str, str]:
    rows = (line.split("|") for _, line in read_lines(path) if not line.startswith(";"))
    return {row[0].strip(): row[1].strip().lower() for row in rows if len(row) > 1}


def _background(parts: list[Path]) -> list[Labelled]:
    utterances = {}  # By id, since Mini LibriSpeech repeats utterances of train-clean-100.
    for part in parts:
        for speaker, chapters in _chapters(part).items():
            for clip in chain(*chapters.values()):
                utterances[clip.key] = (clip, speaker)
    return list(utterances.values())


def _enrolment(chapter: list[Clip]) -> Iterator[Clip]:
    """Yields the chapter's first utterances, until there is enough."""
    seconds = 0.0
    for clip in chapter:
        if seconds >= _ENROLMENT_SECONDS:
            return
        yield clip
        seconds += audio_format(clip)[1]


def prepare(request: Request, out: Path, more_background: Sequence[Labelled] = ()) -> None:
    if "corpus" not in request.paths:
        _download(request)
    _require_tree(request)
    root = _root(request)
    background, evaluation = parts_of(request)
    sexes = _read_sexes(root / _SPEAKERS)
    sets: dict[str, list[Labelled]] = {"train": _background(background), "enroll": [], "test": [], "strangers": []}
    folds = {}
    for part in evaluation:
        for speaker, chapters in _chapters(part).items():
            require(speaker in sexes, f"the speaker {speaker} is not in {root / _SPEAKERS}")
            folds[speaker] = part.name
            if len(chapters) == 1:
                sets["strangers"] += [(clip, speaker) for clip in chain(*chapters.values())]
                continue
            longest = min(chapters, key=lambda chapter: (-len(chapters[chapter]), chapter))
            sets["enroll"] += [(clip, speaker) for clip in _enrolment(chapters.pop(longest))]
            sets["test"] += [(clip, speaker) for clip in chain(*chapters.values())]
    require(
        sets["train"] and sets["test"],
        f"{root} needs audio in train-*, and a speaker with two chapters in the other parts",
    )
    sets["train"] += more_background
    first_test, _ = sets["test"][0]
    write_corpus(out, sets, sexes, sample_rate=audio_format(first_test)[0])
    if len(evaluation) > 1:
        write_table(out / "spk2fold", folds.items())
