"""Data directories of features that are at hand."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from speakerlib.data.dataset import Dataset
from speakerlib.frontend.settings import RECORD
from speakerlib.kaldi.data_dir import write_speakers
from speakerlib.kaldi.lists import write_table
from speakerlib.kaldi.writing import archive_of


def write_features(folder: Path, matrices: Mapping[str, np.ndarray], speakers: Mapping[str, str]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    content, offsets = archive_of(matrices)
    (folder / "feats.ark").write_bytes(content)
    write_table(folder / "feats.scp", ((key, f"{folder / 'feats.ark'}:{offset}") for key, offset in offsets.items()))
    write_speakers(folder, speakers, {})
    return folder


def relist(folder: Path, parts: Sequence[tuple[Dataset, Mapping[str, str]]]) -> Path:
    """A data directory that points into others' archives. Each part maps new ids to its own."""
    folder.mkdir(parents=True, exist_ok=True)
    entries = {new: (data.entries[key], data.speakers[key]) for data, names in parts for new, key in names.items()}
    write_table(folder / "feats.scp", ((key, f"{entry.source}:{entry.offset}") for key, (entry, _) in entries.items()))
    write_speakers(folder, {key: speaker for key, (_, speaker) in entries.items()}, {})
    if (parts[0][0].folder / RECORD).exists():
        (folder / RECORD).write_bytes((parts[0][0].folder / RECORD).read_bytes())
    return folder
