"""A data directory of finished features, read in batches."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.data.frames import MAX_MAGNITUDE, Frames, join
from speakerlib.errors import InputError, require
from speakerlib.frontend.settings import RECORD
from speakerlib.kaldi.data_dir import read_optional, read_speakers, require_folder
from speakerlib.kaldi.script import Entry, Extent, extents, read_plain, read_script
from speakerlib.kernels.buffers import aligned
from speakerlib.runtime.engine import batched
from speakerlib.runtime.files import read_json

NO_SPEECH = "utt2spk.no_speech"  # Utterances that the VAD left nothing of.
BATCH_FRAMES = 32768
BATCH_UTTERANCES = 128
_ASSUMED_FRAMES = 2000  # For entries whose length only reading would tell.
_ONE_READ = 1 << 28  # Values. A system call reads at most 2 GiB.


def load(batch: list[Extent], dim: int, against: str) -> Frames:
    from speakerlib.kernels.common import largest_magnitude

    starts = np.cumsum([0, *(extent.rows or 0 for extent in batch)])
    if all(extent.plain_columns == dim for extent in batch) and starts[-1] * dim < _ONE_READ:
        values = aligned((starts[-1], dim))
        read_plain(batch, values)
        if largest_magnitude(values) <= np.float32(MAX_MAGNITUDE).view(np.int32):
            return Frames(values, starts)
    return join([extent.entry.read() for extent in batch], [extent.entry.where for extent in batch], dim, against)


def listed_speakers(folder: Path) -> dict[str, str]:
    """The speaker of every utterance that a data directory lists, with speech or without."""
    return read_optional(folder, NO_SPEECH) | read_optional(folder, "utt2spk")


class Dataset:
    def __init__(self, folder: Path) -> None:
        require_folder(folder)
        command = f"speakerlib features data={folder} out=DIR"
        raw = (folder / "vad.scp").exists()
        require(not raw, f"{folder} has a vad.scp, so its features are raw; first run {command} features=kaldi_sid")
        require((folder / "feats.scp").exists(), f"{folder} has no feats.scp; first run {command}")
        self.folder = folder
        self.entries: dict[str, Entry] = read_script(folder / "feats.scp")
        require(self.entries, f"{folder / 'feats.scp'} is empty")
        self.silent = {
            key: speaker for key, speaker in read_optional(folder, NO_SPEECH).items() if key not in self.entries
        }
        self.front_end: dict[str, Any] | None = read_json(folder / RECORD) if (folder / RECORD).exists() else None

    @cached_property
    def speakers(self) -> dict[str, str]:
        return read_speakers(self.folder, self.entries) | self.silent

    @cached_property
    def dim(self) -> int:
        for entry in self.entries.values():
            if (matrix := entry.read()).size:
                return matrix.shape[-1]
        raise InputError(f"{self.folder / 'feats.scp'} holds no frames")

    def batches(self, keys: Iterable[str], most: int = BATCH_UTTERANCES) -> Iterator[list[Extent]]:
        """Those of the utterances that hold speech, in order, grouped for `load`."""
        entries = (self.entries[key] for key in keys if key not in self.silent)
        return batched(extents(entries), lambda extent: extent.rows or _ASSUMED_FRAMES, BATCH_FRAMES, most)
