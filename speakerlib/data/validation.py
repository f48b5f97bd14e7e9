"""Finds everything that is wrong with a data directory, without stopping at the first."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.audio.reading import naming, open_clip, require_inside
from speakerlib.data.frames import require_finite
from speakerlib.errors import InputError
from speakerlib.kaldi.data_dir import Clip, read_clips, require_folder
from speakerlib.kaldi.lists import read_lines, read_pairs, read_table
from speakerlib.kaldi.script import Entry, read_script
from speakerlib.runtime.engine import Engine, batched

_LISTS = (
    "utt2spk",
    "spk2utt",
    "spk2gender",
    "wav.scp",
    "segments",
    "feats.scp",
    "vad.scp",
    "xvector.scp",
    "utt2dur",
    "utt2num_frames",
)
_SCRIPTS = ("feats.scp", "vad.scp", "xvector.scp")
_TASK = 64

Tables = Mapping[str, dict[str, tuple[int, str]]]


def _check_recordings(recordings: list[tuple[str, list[Clip]]]) -> list[str]:
    problems = []
    for where, clips in recordings:
        whole = clips[0]._replace(where=where)
        try:
            with open_clip(whole) as sound:
                with naming(whole.source, where):
                    deque(sound.blocks(), maxlen=0)  # Damage beyond the header shows only in decoding.
                for clip in clips:
                    try:
                        require_inside(sound, clip)
                    except InputError as error:
                        problems.append(f"{clip.where}: {error}")
        except InputError as error:
            problems.append(str(error))
    return problems


def _shapes(entries: list[Entry]) -> list[tuple[Entry, tuple[int, ...] | str]]:
    """Each entry's shape, or what is wrong with it."""
    shapes: list[tuple[Entry, tuple[int, ...] | str]] = []
    for entry in entries:
        try:
            array = entry.read()
            require_finite(array, entry.where)
            wrong = entry.script.name == "vad.scp" and not np.isin(array, (0, 1)).all()
            shapes.append((entry, f"{entry.where} holds values other than 0 and 1" if wrong else array.shape))
        except InputError as error:
            shapes.append((entry, str(error)))
    return shapes


def _check_matrices(scripts: Mapping[str, dict[str, Entry]], engine: Engine) -> Iterator[str]:
    shapes: dict[str, dict[str, tuple[int, ...]]] = {name: {} for name in _SCRIPTS}
    for name, entries in scripts.items():
        for batch in engine.map(_shapes, list(batched(entries.values(), lambda _: 1, _TASK)), name):
            for entry, shape in batch:
                if isinstance(shape, str):
                    yield shape
                else:
                    shapes[name][entry.key] = shape
    dims = Counter(shape[-1] for shape in shapes["feats.scp"].values() if len(shape) == 2 and shape[0])
    usual = dims.most_common(1)[0][0] if dims else 0
    for key, shape in shapes["feats.scp"].items():
        if shape[0] and shape[1:] != (usual,):
            yield f"{scripts['feats.scp'][key].where} has the shape {shape}, but most have {usual} columns"
        if (decisions := np.prod(shapes["vad.scp"].get(key, shape[:1]))) != shape[0]:
            yield f"{scripts['vad.scp'][key].where} has {decisions} VAD decisions for {shape[0]} frames"
    lengths = Counter(shapes["xvector.scp"].values())
    for key, shape in shapes["xvector.scp"].items():
        if shape != (most := lengths.most_common(1)[0][0]):
            yield f"{scripts['xvector.scp'][key].where} has the shape {shape}, but most have {most}"


def _check_ids(folder: Path, tables: Tables) -> Iterator[str]:
    if "utt2spk" not in tables:
        return
    speakers = {key: value for key, (_, value) in tables["utt2spk"].items()}
    per_utterance = {
        *_SCRIPTS,
        "utt2dur",
        "utt2num_frames",
        "segments" if "segments" in tables else "wav.scp",
    }
    for name in sorted(per_utterance & tables.keys()):
        for here, there in ((name, "utt2spk"), ("utt2spk", name)):
            for key, (line, _) in tables[here].items():
                if key not in tables[there]:
                    yield f"{folder / here}:{line}: {key} is not in {there}"
    listed = {
        key: (line, speaker) for speaker, (line, keys) in tables.get("spk2utt", {}).items() for key in keys.split()
    }
    for key, (line, speaker) in listed.items():
        if speakers.get(key) != speaker:
            yield f"{folder / 'spk2utt'}:{line}: {key} is not an utterance of {speaker} in utt2spk"
    without_sex = set(speakers.values()) - tables["spk2gender"].keys() if "spk2gender" in tables else set()
    for key, (line, speaker) in tables["utt2spk"].items():
        if "spk2utt" in tables and key not in listed:
            yield f"{folder / 'utt2spk'}:{line}: {key} is not in spk2utt"
        if speaker in without_sex:
            without_sex.remove(speaker)
            yield f"{folder / 'utt2spk'}:{line}: the speaker {speaker} is not in spk2gender"
    for speaker, (line, sex) in tables.get("spk2gender", {}).items():
        if sex.lower() not in ("m", "f"):
            yield f"{folder / 'spk2gender'}:{line}: the sex of {speaker} must be m or f, not {sex[:40]!r}"


def find_problems(folder: Path, engine: Engine) -> list[str]:
    require_folder(folder)
    problems: list[str] = []

    def read(reader: Callable[..., Any], path: Path) -> Any:
        try:
            return reader(path, problems.append)
        except (InputError, OSError) as error:
            problems.append(str(error))
            return {}

    tables = {name: read(read_table, folder / name) for name in _LISTS if (folder / name).exists()}
    problems += [f"{folder / name} lists nothing" for name, table in tables.items() if not table]
    if "utt2spk" in tables:
        read(read_pairs, folder / "utt2spk")
    else:
        problems.append(f"{folder / 'utt2spk'} is missing")
    if not tables.keys() & {"wav.scp", "feats.scp", "xvector.scp"}:
        problems.append(f"{folder} has neither wav.scp nor feats.scp")
    problems += _check_ids(folder, {name: table for name, table in tables.items() if table})
    if "wav.scp" in tables:
        places = {source: f"{folder / 'wav.scp'}:{line}: {key}" for key, (line, source) in tables["wav.scp"].items()}
        recordings: dict[str, list[Clip]] = {source: [] for source in places}
        for clip in read(read_clips, folder).values():
            recordings[clip.source].append(clip)
        tasks = list(
            batched(((places[source], clips) for source, clips in recordings.items() if clips), lambda _: 1, _TASK)
        )
        problems += [problem for batch in engine.map(_check_recordings, tasks, "wav.scp") for problem in batch]
    problems += _check_matrices({name: read(read_script, folder / name) for name in _SCRIPTS if name in tables}, engine)
    return list(dict.fromkeys(problems))


def unsorted_lists(folder: Path) -> Iterator[str]:
    """speakerlib reads lists in any order, but Kaldi does not."""
    for path in (folder / name for name in _LISTS if (folder / name).is_file()):
        try:
            keys = [(line, text.split(None, 1)[0]) for line, text in read_lines(path)]
        except (InputError, OSError):
            continue
        if line := next((line for (_, before), (line, key) in pairwise(keys) if key <= before), None):
            yield f"{path}:{line}: note: repeated or out of order, which speakerlib accepts and Kaldi does not"
