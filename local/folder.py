"""A folder of recordings for each person. A third of each person's recordings are set aside as tests."""

import hashlib
import logging
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speakerlib.audio.folders import has_audio_suffix, walk
from speakerlib.audio.reading import decoded_blocks, naming, opened
from speakerlib.data.names import display_name, speaker_id
from speakerlib.errors import InputError, first_few, require
from speakerlib.frontend.settings import MIN_RATE
from speakerlib.kaldi.data_dir import Clip
from speakerlib.local.corpus import Labelled, Request, stamps, write_corpus
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import fingerprint

log = logging.getLogger(__name__)

PATHS = {"corpus": "a folder of recordings for each person", "background": "recordings of other people; optional"}
_FEW_SPEAKERS = 10
_ENOUGH_TESTS = 8  # Per speaker. Fewer recordings are cut into pieces.
_PIECE_SECONDS = 4.0
_PADDING_SECONDS = 0.2  # What a lossy codec may add.


class _Recording(NamedTuple):
    clip: Clip
    session: str  # Its folder.
    rate: int
    seconds: float


def _files(request: Request, key: str) -> list[Path]:
    """Beside the speakers' folders lie logs and notes, which are none of our business."""
    root = request.folder(key, "folder")
    return [path for path in walk(root, request.ours) if path.parent != root or has_audio_suffix(path)]


def inputs(request: Request) -> Any:
    return [stamps(_files(request, key)) for key in sorted({"corpus", *request.paths})]


def _listen(path: Path) -> tuple[int, float, str] | InputError:
    """The rate, the seconds and a digest of the samples; or why the file is of no use."""
    clip, digest, count, audible = Clip("", str(path)), hashlib.sha256(), 0, False
    try:
        fits_a_line = clip.source.replace("\u00a0", " ").isprintable() and clip.source[-1] not in "| "
        require(fits_a_line, f"{path!r}: its name cannot stand in a wav.scp")
        with opened(clip) as sound, naming(clip):
            require(sound.samplerate >= MIN_RATE, f"its sample rate of {sound.samplerate} Hz is too low for speech")
            for block in decoded_blocks(sound):
                digest.update(block.data)
                count, audible = count + len(block), audible or bool(block.any())
            require(audible, "it is empty or silent")
            return sound.samplerate, count / sound.samplerate, digest.hexdigest()
    except InputError as error:
        return error


class _Scanner:
    """Finds recordings, and notes what it has to leave out."""

    def __init__(self, request: Request) -> None:
        self.skipped: list[str] = []
        self._request, self._seen = request, dict[str, tuple[str, Path]]()

    def _skip(self, path: Path, reason: object) -> None:
        log.warning("skipping %s", reason)
        self.skipped.append(path.name)

    def scan(self, key: str) -> dict[str, list[_Recording]]:
        """In the background, a file outside any folder is a speaker of its own."""
        root, speakers, lengths = self._request.folder(key, "folder"), defaultdict(list), dict[Path, float]()
        # Of two copies, the first counts, so the lossless ones come first.
        files = sorted(_files(self._request, key), key=lambda path: path.suffix.lower() not in (".wav", ".flac"))
        for path, heard in zip(files, Engine(self._request.jobs).map(_listen, files, "reading"), strict=True):
            first, *rest = path.relative_to(root).parts
            if isinstance(heard, InputError):
                if has_audio_suffix(path):
                    self._skip(path, heard)
                continue
            if key == "corpus" and not rest:
                self._skip(path, f"{path}, which is in no speaker's folder")
                continue
            # A link, a copy or a conversion must not turn up as both enrolment and test.
            speaker, (rate, seconds, digest) = speaker_id(first), heard
            owner, original = self._seen.setdefault(digest, (speaker, path))
            converted = abs(lengths.get(path.with_suffix(""), -1) - seconds) < _PADDING_SECONDS
            if original == path and not converted:
                lengths[path.with_suffix("")] = seconds
                name = speaker_id("/".join([key] * (key != "corpus") + rest))
                speakers[speaker].append(
                    _Recording(Clip(f"{speaker}/{name}", str(path)), str(path.parent), rate, seconds)
                )
            elif owner != speaker and key == "corpus":
                self._skip(path, f"{path}, which is the same recording as {original}")
        return speakers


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
    root, scanner = request.folder("corpus", "folder"), _Scanner(request)
    speakers = scanner.scan("corpus")
    require(
        len(speakers) >= 2,
        f"{root} needs a folder of readable recordings for each of at least two speakers; found {len(speakers)}",
    )
    sets: dict[str, list[Labelled]] = {"enroll": [], "test": []}
    for speaker, recordings in speakers.items():
        for name, clips in zip(("enroll", "test"), _split(recordings), strict=True):
            sets[name] += [(clip, speaker) for clip in clips]
    sets["everything"] = [(r.clip, speaker) for speaker, recordings in speakers.items() for r in recordings]
    require(sets["test"], f"{root} has too little audio to test on; give some speaker two recordings")
    notes = ["The final model directory enrols every recording, the tests too; the figures are from before that."]
    background = scanner.scan("background") if "background" in request.paths else {}
    require(
        background or "background" not in request.paths,
        f"{request.paths.get('background')} holds no new, readable audio",
    )
    sets["train"] = [(r.clip, speaker) for speaker, recordings in background.items() for r in recordings] or sets[
        "enroll"
    ]
    if not (background or request.has_ubm):
        notes.insert(0, "The UBM was trained on this corpus's enrolment audio. The test audio stayed out of it.")
        if len(speakers) < _FEW_SPEAKERS:
            notes.append("With so few speakers, strangers are hard to tell; background=DIR adds other people's audio.")
    if both := [display_name(speaker) for speaker in background if speaker in speakers]:
        notes.append(f"{len(both)} background folders count as the enrolled people of the same name: {first_few(both)}")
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
    write_corpus(out, sets, {}, sample_rate=min(rates), notes=notes)
