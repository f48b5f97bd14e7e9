"""Keeps the voiceprints of many recordings in a folder, and gives each person one number in all of them."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Struct

from speakerlib.audio.reading import naming
from speakerlib.diarization.segments import Segment
from speakerlib.diarization.voiceprints import Linker, VoiceprintExtractor, Voiceprints, served
from speakerlib.errors import AudioError, DamagedStoreError, InputError, require
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import atomic_file, checksum, file_checksum, fingerprint, read_json, stamp
from speakerlib.store.records import Digest

log = logging.getLogger(__name__)

INDEX = "archive.json"
VOICEPRINTS = ".voiceprints"  # Hidden, so that an archive may lie among its recordings.
_FORMAT = 1
_CHECKSUM_LENGTH = 16


class Entry(Struct):
    """One recording of an archive."""

    stamp: tuple[int, int] | None
    checksum: str
    voiceprints: Digest  # The name of their file, which follows the recording's content and the settings.
    id: str = ""
    numbers: list[int] = []  # Of the person behind each voiceprint.


class Index(Struct):
    format: int = _FORMAT
    serves: str = ""  # The fingerprint of the front end and the network that the voiceprints suit.
    numbers_given: int = 0  # None is given again, even if its person has gone.
    recordings: dict[str, Entry] = {}  # By absolute path.


class Archive:
    def __init__(self, folder: Path) -> None:
        """A folder without an index is an empty archive."""
        self.folder = folder
        self.index = Index()
        if (folder / INDEX).exists():
            try:
                self.index = msgspec.convert(read_json(folder / INDEX), Index)
            except (msgspec.ValidationError, UnicodeError) as error:
                raise InputError(f"{folder / INDEX} is not the index of an archive: {error}") from None
        require(self.index.format == _FORMAT, f"{folder} was made by a later version; upgrade speakerlib")

    def _file(self, entry: Entry) -> Path:
        return self.folder / VOICEPRINTS / f"{entry.voiceprints}.msgpack"

    def voiceprints(self, entry: Entry) -> Voiceprints:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            content = memoryview(self._file(entry).read_bytes())
            if content[:_CHECKSUM_LENGTH] == checksum(content[_CHECKSUM_LENGTH:]).encode():
                return msgspec.msgpack.decode(content[_CHECKSUM_LENGTH:], type=Voiceprints)
        raise DamagedStoreError(f"{self._file(entry)} is missing or damaged; run timeline with out={self.folder} again")

    def _has(self, entry: Entry) -> bool:
        with suppress(DamagedStoreError):
            return bool(self.voiceprints(entry))
        return False

    def update(
        self, files: Sequence[str], extractor: VoiceprintExtractor, linker: Linker, engine: Engine
    ) -> list[AudioError]:
        """Makes the index that of these files, and returns the errors of those that it had to leave out.

        Each recording's voiceprints are stored as soon as they are made, so a run that is killed loses none.
        """
        settings = extractor.settings()
        found = dict(zip(files, engine.local.map(lambda file: self._entry(file, settings), files), strict=True))
        entries = {file: entry for file, entry in found.items() if isinstance(entry, Entry)}
        errors = [error for error in found.values() if isinstance(error, AudioError)]
        missing = [file for file, entry in entries.items() if not self._has(entry)]
        log.info("%d of the %d recordings are new or changed", len(missing), len(entries))
        for file, result in zip(missing, engine.map(extractor, missing, "separating"), strict=True):
            if isinstance(result, AudioError):
                errors.append(result)
                del entries[file]
                continue
            content = msgspec.msgpack.encode(result)
            with atomic_file(self._file(entries[file])) as stream:
                stream.write(checksum(content).encode() + content)
        serves = served(extractor.front_end, extractor.network)
        if self.index.recordings and self.index.serves != serves:  # The earlier voices lack this network's vectors.
            linker = replace(linker, known=None)
        self._number(list(entries.values()), linker)
        self.index.recordings = entries
        self.index.serves = serves
        return errors

    def _entry(self, file: str, settings: str) -> Entry | AudioError:
        """A file is known by its content, so moving or touching it costs only a checksum."""
        known = self.index.recordings.get(file) or Entry(None, "", "")
        now = stamp(file)
        try:
            with naming(file):
                require(os.path.isfile(file), "it does not exist, or is no file")
                require(
                    "\n" not in file and "\r" not in file, "wav.scp cannot hold a name with a line break; rename it"
                )
                content = known.checksum if now == known.stamp else file_checksum(Path(file))
        except AudioError as error:
            return error
        return Entry(now, content, fingerprint(content, settings), known.id)

    def _number(self, entries: Sequence[Entry], linker: Linker) -> None:
        """Links the new voices to each other, and to the people who have a number. No earlier number changes."""
        numbers = {entry.voiceprints: entry.numbers for entry in self.index.recordings.values()}
        new = {entry.voiceprints: entry for entry in entries if entry.voiceprints not in numbers}
        known = self._people(linker) if new else {}
        voices = []  # The file of each new voiceprint, and its seconds of speech.

        def new_segments() -> Iterator[Segment]:
            for name, entry in new.items():
                for own in self.voiceprints(entry).prints:
                    voices.append((name, sum(end - start for start, end in own.turns)))
                    yield linker.segment(own)

        labels = linker.labels(chain(known.values(), new_segments()))
        # The voices of one recording are different people. Where two are linked, the longer one keeps the label.
        new_labels = labels[len(known) :]
        by_length = sorted(range(len(voices)), key=lambda place: voices[place][1])
        keepers = {(voices[place][0], new_labels[place]): place for place in by_length}
        of_label = dict(reversed(list(zip(labels, known, strict=False))))
        for place, ((name, _), label) in enumerate(zip(voices, new_labels, strict=True)):
            key = label if keepers[name, label] == place else -1 - place
            if key not in of_label:
                of_label[key] = self.index.numbers_given
                self.index.numbers_given += 1
            numbers.setdefault(name, []).append(of_label[key])
        for entry in entries:
            entry.numbers = numbers.get(entry.voiceprints, [])

    def _people(self, linker: Linker) -> dict[int, Segment]:
        """Returns what is known of each number's person, also from recordings that have just changed or gone."""
        people: dict[int, list[Segment]] = defaultdict(list)
        for entry in self.index.recordings.values():
            with suppress(DamagedStoreError):
                for number, own in zip(entry.numbers, self.voiceprints(entry).prints, strict=False):
                    people[number] = [Segment.pooled([*people[number], linker.segment(own)])]
        return {number: people[number][0] for number in sorted(people)}

    def delete_unused(self) -> None:
        """Deletes the voiceprints of the recordings that have gone, and what a killed run has left."""
        used = set(map(self._file, self.index.recordings.values()))
        for path in (self.folder / VOICEPRINTS).iterdir():
            if path.suffix in (".msgpack", ".partial") and path not in used:
                path.unlink()
