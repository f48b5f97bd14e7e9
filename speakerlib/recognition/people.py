"""Changes who is enrolled: adds and removes people and their recordings, and renames people.

A speaker's statistics are always the float32 sum of their recordings' statistics, added in the order of the list. So
taking a recording out gives the very numbers that there would have been without it.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from speakerlib.data.names import display_name, speaker_id
from speakerlib.data.vectors import enrolled_vectors
from speakerlib.errors import InputError, UnknownSpeakerError, first_few, require
from speakerlib.evaluation.ranking import UNKNOWN
from speakerlib.frontend.speech import Speech
from speakerlib.gmm.statistics import ByCondition, added_up
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import digest
from speakerlib.store import records
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.editing import Edit
from speakerlib.store.purging import is_in_cache
from speakerlib.store.records import Speaker
from speakerlib.training.enrolment import statistics_by_condition

_STRANGERS_NAME = re.compile(rf"{UNKNOWN}(-\d+)?", re.IGNORECASE)


class Recording(NamedTuple):
    """One entry in the list of a person's recordings."""

    id: str
    name: str | None  # Of the file, as it was given to `add`. None for samples, and for a pooled entry.
    recordings: int  # More than one where `enroll` or an earlier version has pooled them.
    seconds: float  # Of speech.
    date: str | None  # When it was added, in ISO 8601.


class NewRecording(NamedTuple):
    name: str
    speech: Speech
    has_several_voices: bool = False


def digest_of(frames: np.ndarray) -> str:
    """Returns what a recording is recognised by, whatever its file is called."""
    return digest(frames.tobytes())


def enrolled_key(directory: ModelDirectory, name: str) -> str:
    key = speaker_id(name, directory)
    problem = f"{name}: not enrolled in {directory.folder}; speakerlib speakers lists who is"
    require(key in directory, problem, UnknownSpeakerError)
    return key


def require_free_name(directory: ModelDirectory, key: str) -> None:
    """Refuses a new person whose name is what answers call a stranger."""
    is_reserved = key not in directory and _STRANGERS_NAME.fullmatch(key)
    require(not is_reserved, f"{key} is what a stranger is called, so no person can have that name; choose another")


def models_of(directory: ModelDirectory, key: str) -> list[Speaker]:
    """Returns the model of this name, and those of this person's single utterances."""
    return [directory.index.at(place) for place in directory.index.places(key)]


def listed_recordings(directory: ModelDirectory, key: str) -> list[Recording]:
    return [
        Recording(own.id, own.name or None, len(own.digests), own.frames * directory.frame_seconds, own.date or None)
        for speaker in models_of(directory, key)
        for own in speaker.recordings
    ]


def only_new(directory: ModelDirectory, key: str, given: Sequence[NewRecording]) -> dict[str, NewRecording]:
    """Returns the recordings that this speaker does not have yet, by their digests."""
    speaker = directory.index.get(key)
    known = set(speaker.digests if speaker else ())
    by_digest = {digest_of(recording.speech.frames): recording for recording in given}
    return {own: recording for own, recording in by_digest.items() if own not in known}


def add_recordings(
    directory: ModelDirectory, edit: Edit, key: str, new: Mapping[str, NewRecording], engine: Engine
) -> None:
    """Adds `only_new` recordings to a new or enrolled speaker."""
    network = directory.network
    problem = f"the speakers of {directory.folder} have vectors from elsewhere, which audio cannot give; enroll again"
    require(network or not directory.background.vector_dim, problem)

    def statistics_of(recording: NewRecording) -> ByCondition:
        statistics = statistics_by_condition(directory.ubm, recording.speech.frames, recording.speech.copies)
        if network:
            statistics |= enrolled_vectors(network, recording.speech)
        return {condition: packed.astype(np.float32) for condition, packed in statistics.items()}

    speaker = directory.index.get(key) or Speaker(key, "", [])
    total = directory.enrolment(speaker) if speaker.recordings else {}
    recordings = list(speaker.recordings)
    date = datetime.now(UTC).isoformat(timespec="seconds")
    for own, statistics in zip(new, engine.local.map(statistics_of, new.values()), strict=True):
        stored = edit.store_recording(key, statistics, [own])
        recordings.append(replace(stored, added=True, name=_as_text(new[own].name), date=date))
        total = added_up([total, statistics])
    edit.set_speaker(replace(speaker, recordings=recordings), total)


def _as_text(file_name: str) -> str:
    """A file's name need not be UTF-8, but the index is."""
    return os.fsencode(file_name).decode(errors="replace")


def find_recording(directory: ModelDirectory, key: str, given: str, content: str | None) -> records.Recording:
    """Returns the person's recording that has this id, or else the digest `content`, or else this name."""
    own = [recording for speaker in models_of(directory, key) for recording in speaker.recordings]
    by_id = [recording for recording in own if recording.id == given]
    by_content = [recording for recording in own if content in recording.digests]
    by_name = [recording for recording in own if given and recording.name == _as_text(given)]
    person = display_name(key)
    if not by_id and by_content and len(by_content[0].digests) > 1:
        raise InputError(
            f"{given or 'this audio'} was pooled with other recordings of {person}, and cannot be taken out alone; "
            f"take them all out with recording={by_content[0].id}, and add the others again"
        )
    found = by_id or [*by_content, *by_name]  # A file that was replaced may mean either of two recordings.
    listing = f"speakerlib speakers with speaker={person} lists them"
    require(found, f"{given or 'this audio'} is not among the recordings of {person}; {listing}")
    ids = list(dict.fromkeys(recording.id for recording in found))
    problem = f"{len(ids)} recordings of {person} have the name or the content of {given}"
    require(len(ids) == 1, f"{problem}; give one of the ids {first_few(ids)}")
    return found[0]


def remove_recording(directory: ModelDirectory, edit: Edit, key: str, recording_id: str) -> None:
    """A model goes with its last recording."""
    for speaker in models_of(directory, key):
        kept = [recording for recording in speaker.recordings if recording.id != recording_id]
        if not kept:
            edit.index.delete(edit.index.place(speaker.name) or 0)
        elif len(kept) < len(speaker.recordings):
            total = added_up(directory.enrolment(speaker, recording) for recording in kept)
            edit.set_speaker(replace(speaker, recordings=kept), total)


def rename(directory: ModelDirectory, edit: Edit, old: str, new: str) -> None:
    """Archives hold their speaker's name, so those of the person's own model are written again."""
    in_cache = old if is_in_cache(directory, [old]) else None  # `remove` must still find them there.
    for speaker in models_of(directory, old):
        renamed = replace(speaker, enrolled_as=speaker.enrolled_as or in_cache)
        if speaker.name != old:
            edit.index.put(replace(renamed, owner=new))
            continue
        recordings = [
            replace(own, archive=edit.store_recording(new, directory.enrolment(speaker, own), own.digests).archive)
            for own in speaker.recordings
        ]
        edit.set_speaker(replace(renamed, name=new, recordings=recordings), directory.enrolment(speaker), old)
    edit.manifest.no_speech = [new if name == old else name for name in edit.manifest.no_speech]


def names_in_cache(directory: ModelDirectory, keys: Collection[str]) -> Iterator[str]:
    """Yields the names under which a recipe's cache may hold these people."""
    for key in keys:
        yield key
        yield from filter(None, (speaker.enrolled_as for speaker in models_of(directory, key)))
