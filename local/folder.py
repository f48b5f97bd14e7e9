"""A folder of recordings for each person. A third of each person's recordings are set aside as tests."""

import hashlib
import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from speakerlib.audio.folders import has_audio_suffix, walk_counting_links
from speakerlib.audio.reading import WHOLE, Channel, naming, open_audio, read_voices
from speakerlib.audio.sound import Blocks, as_floats
from speakerlib.data.names import display_name, speaker_id
from speakerlib.errors import AudioError, first_few, printable, require
from speakerlib.frontend.settings import MIN_RATE
from speakerlib.kaldi.data_dir import Clip
from speakerlib.kaldi.sources import split_offset
from speakerlib.local.corpus import Labelled, Request, rate_info, stamps, write_corpus
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import digest, fingerprint

log = logging.getLogger(__name__)

PATHS = {"corpus": "a folder of recordings for each person", "background": "recordings of other people; optional"}
_ENOUGH_TESTS = 8  # Per speaker. Fewer recordings are cut into pieces.
_PIECE_SECONDS = 4.0
_PADDING_SECONDS = 0.2  # What a lossy codec may add.


class _Recording(NamedTuple):
    clip: Clip
    session: str  # Its folder.
    rate: int
    seconds: float


class _Content(NamedTuple):
    rate: int
    seconds: float
    digest: str  # Of the samples.


_Speakers = dict[str, list[_Recording]]


def _files(request: Request, key: str) -> list[Path]:
    """Returns the files. Of two copies the first counts, so links come last, and lossless files first."""
    root = request.folder(key, "folder")
    links = dict(walk_counting_links(root, request.ours))
    # Beside the speakers' folders lie logs and notes, which are none of our business.
    files = [path for path in links if path.parent != root or has_audio_suffix(path)]
    return sorted(files, key=lambda path: (links[path], path.suffix.lower() not in (".wav", ".flac"), path))


def inputs(request: Request) -> Any:
    return [request.channel, *(stamps(_files(request, key)) for key in sorted({"corpus", *request.paths}))]


def _content(rate: float, blocks: Blocks) -> _Content | None:
    """Returns the rate, the length and the digest of the samples, or None for silence."""
    hasher = hashlib.sha256()
    count = 0
    audible = False
    for block in blocks:
        hasher.update(as_floats(block).tobytes())
        count += len(block)
        audible = audible or bool(block.any())
    return _Content(int(rate), count / rate, hasher.hexdigest()) if audible else None


def _examined(channel: Channel, path: Path) -> _Content | AudioError:
    """Returns what the file holds, or why it is of no use."""
    try:
        with naming(str(path)), open_audio(path) as sound:
            require(sound.rate >= MIN_RATE, f"its sample rate of {sound.rate} Hz is too low for speech")
            _, content = read_voices(sound, WHOLE, channel, partial(_content, sound.rate))[0]
            if content is None:
                raise AudioError("it is empty or silent")
            return content
    except AudioError as error:
        return error


def _id(name: str) -> str:
    """Returns an id even for a blank name, which the file system allows."""
    return speaker_id(name) if name.strip() else quote(name)


class _Scanner:
    """Finds recordings, and notes what it has to leave out."""

    def __init__(self, request: Request) -> None:
        self.skipped: list[str] = []
        self._request = request
        self._originals: dict[str, tuple[str, Path]] = {}  # The speaker and the file of each digest.
        self._lengths: dict[Path, float] = {}  # By the path without its suffix.
        self._keys: set[str] = set()

    def _skip(self, path: Path, reason: object) -> None:
        log.warning("skipping %s", printable(str(reason)))
        self.skipped.append(path.name)

    def _unique(self, key: str) -> str:
        """Returns an unused id. Names that differ only in outer spaces, or in how accents are spelt, give the same."""
        while key in self._keys:
            key += "+"
        self._keys.add(key)
        return key

    def scan(self, key: str) -> _Speakers:
        """Returns each speaker's recordings. In the background, a file outside any folder is a speaker of its own."""
        root = self._request.folder(key, "folder")
        files = _files(self._request, key)
        contents = Engine(self._request.jobs).map(partial(_examined, self._request.channel), files, "reading")
        speakers = defaultdict(list)
        for path, content in zip(files, contents, strict=True):
            first, *rest = path.relative_to(root).parts
            if isinstance(content, AudioError):
                if has_audio_suffix(path):
                    self._skip(path, content)
                continue
            if key == "corpus" and not rest:
                self._skip(path, f"{path}, which is in no speaker's folder")
                continue
            # A link, a copy or a conversion must not turn up as both enrolment and test.
            speaker = _id(first)
            owner, original = self._originals.setdefault(content.digest, (speaker, path))
            stem = path.parent / path.stem
            converted = abs(self._lengths.get(stem, -1) - content.seconds) < _PADDING_SECONDS
            if original == path and not converted:
                self._lengths[stem] = content.seconds
                name = _id("/".join(rest if key == "corpus" else [key, *rest]))
                clip = Clip(self._unique(f"{speaker}/{name}"), str(path))
                speakers[speaker].append(_Recording(clip, str(path.parent), content.rate, content.seconds))
            elif owner != speaker and key == "corpus":
                self._skip(path, f"{path}, which is the same recording as {original}")
        return speakers


def _pieces(recording: _Recording, most: int, shortest: float) -> list[Clip]:
    count = int(min(most, recording.seconds // shortest))
    if count < 2:
        return [recording.clip]
    starts = np.linspace(0, recording.seconds, count, endpoint=False).round(2).tolist()
    return [
        recording.clip._replace(key=f"{recording.clip.key}#{number}", start=start, end=end)
        for number, (start, end) in enumerate(pairwise([*starts, -1]))
    ]


def _split(recordings: list[_Recording]) -> tuple[list[Clip], list[Clip]]:
    """Returns the enrolment and the tests. Sub-folders tend to be sessions, and stay whole where there are several."""
    if len(recordings) == 1:
        shortest = min(_PIECE_SECONDS, max(1.0, recordings[0].seconds / 3.01))
        pieces = _pieces(recordings[0], 3 * _ENOUGH_TESTS, shortest)
        kept = len(pieces) - len(pieces) // 3
        return pieces[:kept], pieces[kept:]
    several = len({recording.session for recording in recordings}) > 1
    groups = defaultdict(list)
    for recording in recordings:
        groups[recording.session if several else recording.clip.key].append(recording)
    ordered = sorted(groups.values(), key=lambda group: fingerprint(group[0].clip.key))
    longest = max(ordered, key=lambda group: sum(recording.seconds for recording in group))
    ordered.sort(key=lambda group: group is not longest)  # It enrols.
    kept = len(ordered) - max(1, len(ordered) // 3)
    enrolment = [recording.clip for group in ordered[:kept] for recording in group]
    tests = [recording for group in ordered[kept:] for recording in group]
    most = math.ceil(_ENOUGH_TESTS / len(tests))
    return enrolment, [clip for test in tests for clip in _pieces(test, most, _PIECE_SECONDS)]


def _labelled(speakers: _Speakers) -> list[Labelled]:
    return [(recording.clip, speaker) for speaker, recordings in speakers.items() for recording in recordings]


def _prefixes(speakers: Iterable[str]) -> dict[str, str]:
    """Returns what starts each speaker's utterance ids, which Kaldi wants to sort as the speakers do.

    "Ana/" would sort after "Ana%20Sol/", so it becomes "Ana!/". No printable character sorts before "!".
    """
    prefixes = {}
    following = None
    for speaker in sorted(speakers, reverse=True):
        stem = speaker
        while following is not None and f"{stem}/" >= following:
            stem += "!"
        prefixes[speaker] = following = f"{stem}/"
    return prefixes


def _listable(source: str, request: Request, out: Path) -> str:
    """Returns the path, or a link to it if a line of wav.scp cannot hold its name."""
    plain = source.replace("\u00a0", " ").isprintable() and source == source.strip()
    if plain and "|" not in source and split_offset(source)[0] == source:
        return source
    link = Path("links", digest(os.fsencode(source)))
    (out / link.parent).mkdir(exist_ok=True)
    (out / link).symlink_to(source)
    return str(request.destination.absolute() / link)


def _for_kaldi(
    sets: dict[str, list[Labelled]], recordings: list[_Recording], request: Request, out: Path
) -> dict[str, list[Labelled]]:
    """Returns the sets with the ids, paths and end times that Kaldi's utils/validate_data_dir.sh accepts."""
    prefixes = _prefixes({speaker for utterances in sets.values() for _, speaker in utterances})
    sources = {recording.clip.source: _listable(recording.clip.source, request, out) for recording in recordings}
    ends = {recording.clip.source: math.ceil(1000 * recording.seconds) / 1000 for recording in recordings}
    accepted = defaultdict(list)
    for name, utterances in sets.items():
        has_segments = any(clip.start for clip, _ in utterances)
        for clip, speaker in utterances:
            key = prefixes[speaker] + clip.key.removeprefix(f"{speaker}/")
            end = ends[clip.source] if has_segments and clip.end < 0 else clip.end
            accepted[name].append((Clip(key, sources[clip.source], clip.start, end), speaker))
    return accepted


def _notes(request: Request, speakers: _Speakers, background: _Speakers, skipped: list[str]) -> list[str]:
    notes = ["The final model directory enrols every recording, the tests too; the figures are from before that."]
    if not (background or request.has_ubm):
        notes.insert(0, "Your own background is this corpus's enrolment audio. The test audio stayed out of it.")
    if both := [display_name(speaker) for speaker in background if speaker in speakers]:
        notes.append(f"These background folders count as the enrolled people of the same name: {first_few(both)}")
    if single := [display_name(speaker) for speaker, recordings in speakers.items() if len(recordings) == 1]:
        notes.append(f"There is only one recording of {first_few(single)}. Tests cut from it flatter the results.")
    if skipped:
        files = "1 audio file was" if len(skipped) == 1 else f"{len(skipped)} audio files were"
        notes.append(f"{files} skipped; the log says why: {first_few(skipped)}")
    return notes


def prepare(request: Request, out: Path) -> None:
    root = request.folder("corpus", "folder")
    require(request.channel != "each", "channel=each does not fit a person's folder; choose channel=0, 1 or mix")
    scanner = _Scanner(request)
    speakers = scanner.scan("corpus")
    require(speakers, f"{root} needs a folder of readable recordings for each person; found none")
    sets: dict[str, list[Labelled]] = {"enroll": [], "test": [], "everything": _labelled(speakers)}
    for speaker, own in speakers.items():
        enrolment, tests = _split(own)
        sets["enroll"] += [(clip, speaker) for clip in enrolment]
        sets["test"] += [(clip, speaker) for clip in tests]
    require(sets["test"], f"{root} has too little audio to test on; give some speaker two recordings")
    background: _Speakers = {}
    if "background" in request.paths:
        background = scanner.scan("background")
        require(background, f"{request.paths['background']} holds no new, readable audio")
    sets["train"] = _labelled(background) or sets["enroll"]

    notes = _notes(request, speakers, background, scanner.skipped)
    recordings = [recording for own in (*speakers.values(), *background.values()) for recording in own]
    lowest = min(recordings, key=lambda recording: recording.rate)
    info: dict[str, Any] = rate_info([recording.rate for recording in recordings])
    if any(recording.rate != lowest.rate for recording in recordings):
        info["narrowest"] = printable(Path(lowest.clip.source).name)
    sets = _for_kaldi(sets, recordings, request, out)
    write_corpus(out, sets, {}, notes=[printable(note) for note in notes], **info)
