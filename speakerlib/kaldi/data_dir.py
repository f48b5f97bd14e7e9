"""Kaldi data directories: who spoke which utterance, and where its audio is."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from speakerlib.errors import first_few, require
from speakerlib.kaldi.lists import Report, read_pairs, read_table, refuse, write_table


class Clip(NamedTuple):
    """An utterance's audio. `end` is -1 for the end of the recording."""

    key: str
    source: str
    start: float = 0.0
    end: float = -1.0
    channel: int | None = None
    where: str = ""  # The line that defines it, for messages.
    cwd: str = ""


def require_folder(folder: Path) -> None:
    require(folder.is_dir(), f"{folder} is not a folder; expected a Kaldi data directory")


def read_speakers(folder: Path, utterances: Collection[str]) -> dict[str, str]:
    """Returns the speaker of each of these utterances."""
    path = folder / "utt2spk"
    require(path.is_file(), f"{path} is missing; it needs a line 'utterance speaker' for each utterance")
    speakers = read_pairs(path)
    missing = [key for key in utterances if key not in speakers]
    require(not missing, f"{path} lacks {len(missing)} of the utterances: {first_few(missing)}; add them")
    return {key: speakers[key] for key in utterances}


def read_optional(folder: Path, name: str) -> dict[str, str]:
    return read_pairs(folder / name) if (folder / name).is_file() else {}


def by_speaker(speakers: Mapping[str, str]) -> dict[str, list[str]]:
    """Returns spk2utt, sorted."""
    groups = defaultdict(list)
    for utterance in sorted(speakers):
        groups[speakers[utterance]].append(utterance)
    return dict(sorted(groups.items()))


def read_clips(folder: Path, report: Report = refuse) -> dict[str, Clip]:
    """Returns the utterances of wav.scp and, if it is there, segments."""
    script = folder / "wav.scp"
    segments = folder / "segments"
    cwd = os.getcwd()
    recordings = read_table(script, report)
    if not segments.is_file():
        return {
            key: Clip(key, source, where=f"{script}:{line}: {key}", cwd=cwd)
            for key, (line, source) in recordings.items()
        }
    clips = {}
    for key, (line, value) in read_table(segments, report).items():
        where = f"{segments}:{line}: {key}"
        recording, *numbers = value.split()
        try:
            start, end = map(float, numbers[:2])
            (channel,) = [int(number) for number in numbers[2:]] or [-1]
        except ValueError:
            report(f"{where}: expected 'utterance recording start end [channel]', found '{value[:80]}'")
            continue
        if recording not in recordings:
            report(f"{where}: the recording {recording} is not in {script}")
        elif not (0 <= start < 1e9 and (start < end < math.inf or end == -1) and channel >= -1):
            report(f"{where}: '{' '.join(numbers)}' is not a start of 0 or more and a later end or -1, in seconds")
        else:
            _, source = recordings[recording]
            clips[key] = Clip(key, source, start, end, None if channel < 0 else channel, where, cwd)
    return clips


def write_speakers(folder: Path, speakers: Mapping[str, str], sexes: Mapping[str, str]) -> None:
    """Writes utt2spk, spk2utt and, if every speaker's sex is known, spk2gender."""
    groups = by_speaker(speakers)
    write_table(folder / "utt2spk", speakers.items())
    write_table(folder / "spk2utt", ((speaker, " ".join(keys)) for speaker, keys in groups.items()))
    if all(speaker in sexes for speaker in groups):
        write_table(folder / "spk2gender", ((speaker, sexes[speaker].lower()) for speaker in groups))


def write_data_dir(folder: Path, utterances: Iterable[tuple[Clip, str]], sexes: Mapping[str, str]) -> None:
    """Writes the lists from pairs of (clip, speaker)."""
    pairs = list(utterances)
    folder.mkdir(parents=True, exist_ok=True)
    write_table(folder / "wav.scp", ((clip.key, clip.source) for clip, _ in pairs))
    if any((clip.start, clip.end) != (0, -1) for clip, _ in pairs):
        write_table(folder / "segments", ((clip.key, f"{clip.key} {clip.start} {clip.end}") for clip, _ in pairs))
    write_speakers(folder, {clip.key: speaker for clip, speaker in pairs}, sexes)
