"""A folder of recordings for each person. A third of each person's recordings are set aside as tests."""

import hashlib
import logging
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speakerlib.errors import InputError, first_few, require
from speakerlib.files import fingerprint
from speakerlib.kaldi.data_dir import Clip
from speakerlib.local.corpus import AUDIO_SUFFIXES, Labelled, Request, audio_format, stamps, walk, write_corpus
from speakerlib.names import display_name, speaker_id

log = logging.getLogger(__name__)

PATHS = ("corpus", "background")
_UNREADABLE_AUDIO = {".m4a", ".aac", ".wma", ".amr", ".mp4", ".webm", ".3gp", ".mka"}
_ENOUGH_TESTS = 8  # Per speaker. Fewer recordings are cut into pieces.
_PIECE_SECONDS = 4.0


class _Recording(NamedTuple):
    clip: Clip
    session: str  # Its folder.
    rate: int
    seconds: float


def inputs(request: Request) -> Any:
    request.folder("corpus", "folder")
    return stamps(path for key in request.paths for path in walk(request.folder(key, "folder")))


class _Scanner:
    """Finds recordings, and notes what it has to leave out."""

    def __init__(self) -> None:
        self.skipped: list[str] = []
        self._owners: dict[bytes, tuple[str, Path]] = {}

    def scan(self, root: Path, prefix: str = "") -> dict[str, list[_Recording]]:
        """With a prefix, for background audio, a file outside any folder is a speaker of its own."""
        speakers = defaultdict(list)
        for path in walk(root):
            parts = path.relative_to(root).parts
            speaker = prefix + speaker_id(parts[0])
            clip = Clip(f"{speaker}/{speaker_id('/'.join(parts[1:]) or parts[0])}", str(path))
            try:
                require(path.is_file(), f"{path} is a broken link or no plain file")
                require(
                    str(path).strip().replace("\u00a0", " ").isprintable() and str(path)[-1] not in "| ",
                    f"{path!r} has an unusable name",
                )
                rate, seconds = audio_format(clip)
                require(prefix or len(parts) > 1, f"{path} is not in a speaker's folder")
            except InputError as error:
                if path.suffix.lower() in AUDIO_SUFFIXES | _UNREADABLE_AUDIO:
                    log.warning("skipping %s", error)
                    self.skipped.append("/".join(parts))
                continue
            if self._is_new(path, speaker, bool(prefix)):
                speakers[speaker].append(_Recording(clip, str(path.parent), rate, seconds))
        return speakers

    def _is_new(self, path: Path, speaker: str, background: bool) -> bool:
        """A link or a copy must not turn up as both enrolment and test."""
        with path.open("rb") as stream:
            owner, first = self._owners.setdefault(hashlib.file_digest(stream, "sha256").digest(), (speaker, path))
        if owner != speaker and not background:
            log.warning("skipping %s, which is the same recording as %s", path, first)
            self.skipped.append(str(path.name))
        return first == path


def _pieces(recording: _Recording, most: int, shortest: float) -> list[Clip]:
    count = int(min(most, recording.seconds // shortest))
    if count < 2:
        return [recording.clip]
    edges = enumerate(pairwise([*np.linspace(0, recording.seconds, count + 1)[:-1].round(2).tolist(), -1]))
    return [recording.clip._replace(key=f"{recording.clip.key}#{n}", start=start, end=end) for n, (start, end) in edges]


def _split(recordings: list[_Recording]) -> tuple[list[Clip], list[Clip]]:
    """Enrolment and tests. Sub-folders, which tend to be sessions, stay whole where there are several."""
    if len(recordings) == 1:
        pieces = _pieces(recordings[0], 3 * _ENOUGH_TESTS, min(_PIECE_SECONDS, max(1.0, recordings[0].seconds / 3.01)))
        kept = len(pieces) - len(pieces) // 3
        return pieces[:kept], pieces[kept:]
    several = len({recording.session for recording in recordings}) > 1
    groups = defaultdict(list)
    for recording in recordings:
        groups[recording.session if several else recording.clip.key].append(recording)
    ordered = sorted(groups.values(), key=lambda group: fingerprint(group[0].clip.key))
    ordered.insert(
        0, ordered.pop(int(np.argmax([sum(r.seconds for r in group) for group in ordered])))
    )  # The longest enrols.
    kept = len(ordered) - max(1, len(ordered) // 3)
    enrolment, tests = (
        [recording for group in part for recording in group] for part in (ordered[:kept], ordered[kept:])
    )
    most = -(-_ENOUGH_TESTS // len(tests))
    return [recording.clip for recording in enrolment], [
        clip for test in tests for clip in _pieces(test, most, _PIECE_SECONDS)
    ]


def prepare(request: Request, out: Path) -> None:
    root, scanner = request.folder("corpus", "folder"), _Scanner()
    speakers = scanner.scan(root)
    require(
        len(speakers) >= 2,
        f"{root} needs a folder of readable recordings for each of at least two speakers; found {len(speakers)}",
    )
    sets: dict[str, list[Labelled]] = {"enroll": [], "test": []}
    for speaker, recordings in speakers.items():
        for name, clips in zip(("enroll", "test"), _split(recordings), strict=True):
            sets[name] += [(clip, speaker) for clip in clips]
    require(sets["test"], f"{root} has too little audio to test on; give some speaker two recordings")
    notes = ["The final model directory enrols every recording, the tests too; the figures are from before that."]
    background = (
        scanner.scan(request.folder("background", "folder"), "background/") if "background" in request.paths else {}
    )
    require(
        background or "background" not in request.paths,
        f"{request.paths.get('background')} holds no new, readable audio",
    )
    sets["train"] = [(r.clip, speaker) for speaker, recordings in background.items() for r in recordings] or sets[
        "enroll"
    ]
    if not (background or request.has_ubm):
        notes.insert(0, "The UBM was trained on this corpus's enrolment audio. The test audio stayed out of it.")
    if single := [display_name(speaker) for speaker, recordings in speakers.items() if len(recordings) == 1]:
        notes.append(
            f"{len(single)} speakers have one recording ({first_few(single)}). Tests cut from it flatter the results."
        )
    if scanner.skipped:
        notes.append(f"{len(scanner.skipped)} audio files were skipped; the log says why: {first_few(scanner.skipped)}")
    rates = {
        r.rate: r.clip.source for group in (speakers, background) for recordings in group.values() for r in recordings
    }
    if len(rates) > 1 and min(rates) < 16000:
        notes.append(f"All audio is used at {min(rates)} Hz, the rate of {Path(rates[min(rates)]).name}.")
    write_corpus(out, sets, {}, sample_rate=min(rates), notes=notes, enrol_tests=True)
