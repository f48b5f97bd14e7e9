"""Writes the timelines of many recordings as a Kaldi data directory."""

import os
import shlex
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import soundfile

from speakerlib.audio import to_wav
from speakerlib.audio.folders import with_folders_opened
from speakerlib.audio.reading import Channel, list_of
from speakerlib.data.names import speaker_id
from speakerlib.diarization.archive import INDEX, VOICEPRINTS, Archive, Entry
from speakerlib.diarization.naming import in_a_recording
from speakerlib.diarization.turns import Turn, voice_name
from speakerlib.diarization.voiceprints import Linker, VoiceprintExtractor
from speakerlib.errors import AudioError, as_input_errors, require
from speakerlib.evaluation.ranking import UNKNOWN
from speakerlib.kaldi.data_dir import write_speakers
from speakerlib.kaldi.lists import write_table
from speakerlib.recognition.matcher import Matcher
from speakerlib.reporting.destinations import require_folder_destination
from speakerlib.reporting.timeline import Timeline, rttm_lines
from speakerlib.reporting.turn_files import recording_ids
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import LOCK, locked, output_folder, require_room, write_json, write_text
from speakerlib.runtime.options import checked_path

_FILES = ("wav.scp", "segments", "utt2spk", "spk2utt", "rttm", INDEX)
# Kaldi needs utterances to sort as their speakers do. With "-", those of Ana would follow those of Ana%20Maria.
_AFTER_SPEAKER = "#"


class Timelines(dict[str, Timeline]):
    """Those of an archive, by the absolute path of each recording."""

    errors: list[AudioError]  # Of the recordings that could not be used.


def write_archive(
    recordings: Any, out: Any, extractor: VoiceprintExtractor, linker: Linker, matcher: Matcher | None, engine: Engine
) -> Timelines:
    """Brings the archive in the folder `out` up to date with these files and folders. A matcher gives the names."""
    folder = checked_path(out, "out")
    found, errors = with_folders_opened(list_of(recordings))
    require(all(isinstance(file, str | os.PathLike) for file in found), "an archive is made of files and folders")
    files = list(dict.fromkeys(map(os.path.abspath, found)))
    # A disk that is not mounted must not empty the archive.
    require(any(map(os.path.isfile, files)), str(errors[0]) if errors else "none of these recordings exists")
    with as_input_errors():
        require_folder_destination(folder)
        require_room(folder, _FILES, INDEX)
        (folder / VOICEPRINTS).mkdir(parents=True, exist_ok=True)
        with locked(folder / VOICEPRINTS / LOCK):
            archive = Archive(folder)
            errors += archive.update(files, extractor, linker, engine)
            entries = archive.index.recordings
            _give_ids(entries)
            timelines = Timelines({file: _timeline(archive, file, matcher) for file in entries})
            with output_folder(folder, INDEX) as staging:
                _write_lists(staging, entries, timelines, extractor.channel)
                write_json(staging / INDEX, msgspec.to_builtins(archive.index))
            archive.delete_unused()
    timelines.errors = errors
    return timelines


def _give_ids(entries: Mapping[str, Entry]) -> None:
    """A new recording's id is its file's stem, unless another recording has that too."""
    stems = Counter(recording_ids(file)[0] for file in entries)
    for file, entry in entries.items():
        stem, distinct = recording_ids(file)
        entry.id = entry.id or (stem if stems[stem] == 1 else distinct)


def _stranger(number: int, matcher: Matcher | None) -> str:
    """Returns the label of a voice that is not named. It must not be the name of someone who is enrolled."""
    if not matcher:
        return voice_name(number)
    label = f"{UNKNOWN}-{number + 1}"
    while matcher.directory.index.get(speaker_id(label)):
        label += "b"
    return label


def _timeline(archive: Archive, file: str, matcher: Matcher | None) -> Timeline:
    entry = archive.index.recordings[file]
    stored = archive.voiceprints(entry)
    names: list[tuple[str, float | None, bool]] = [
        (_stranger(number, matcher), None, False) for number in entry.numbers
    ]
    if matcher and len(matcher.directory.index):
        best = [ranking[0] for ranking in matcher.identify(own.speech(True) for own in stored.prints)]
        for place, match in enumerate(in_a_recording(best, len(matcher.gallery().people.names), matcher.policy)):
            if match.accepted:
                names[place] = match.candidate, match.probability, True
    turns = [
        Turn(start, end, name, own.channel, probability, is_enrolled)
        for own, (name, probability, is_enrolled) in zip(stored.prints, names, strict=True)
        for start, end in own.turns
    ]
    models = str(matcher.directory.folder) if matcher else None
    return Timeline.of(sorted(turns, key=lambda turn: turn.start), stored.seconds, file, None, models)


def _source(file: str, channel: Channel) -> str:
    """Returns the file itself if Kaldi can read it, and else a command that converts it."""
    with suppress(soundfile.SoundFileError):
        sound = soundfile.info(os.fsencode(file))
        is_plain = (sound.format, sound.subtype, sound.channels, sound.samplerate) == ("WAV", "PCM_16", 1, to_wav.RATE)
        if is_plain and file.lower().endswith(".wav"):
            return file
    words = [sys.executable, "-m", to_wav.__name__, file, "each" if channel is None else str(channel)]
    return f"{shlex.join(words)} |"


def _write_lists(folder: Path, entries: Mapping[str, Entry], timelines: Timelines, channel: Channel) -> None:
    """Each side of a call is a recording of its own in wav.scp, as in Kaldi's recipes, but not in the RTTM."""
    sources = {}
    segments = {}
    speakers = {}
    for file, timeline in timelines.items():
        for turn in timeline:
            recording = entries[file].id + ("" if turn.channel is None else f"-channel{turn.channel}")
            if recording not in sources:
                sources[recording] = _source(file, channel if turn.channel is None else turn.channel)
            speaker = speaker_id(turn.speaker)
            utterance = f"{speaker}{_AFTER_SPEAKER}{recording}-{100 * turn.start:07.0f}-{100 * turn.end:07.0f}"
            segments[utterance] = f"{recording} {turn.start:.2f} {turn.end:.2f}"
            speakers[utterance] = speaker
    write_table(folder / "wav.scp", sources.items())
    write_table(folder / "segments", segments.items())
    write_speakers(folder, speakers, {})
    lines = (line for file, timeline in timelines.items() for line in rttm_lines(entries[file].id, timeline))
    write_text(folder / "rttm", "".join(lines))
