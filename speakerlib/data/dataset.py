"""A data directory of finished features, read in batches."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speakerlib.audio.conditions import CLEAN, CONDITIONS
from speakerlib.data.frames import MAX_MAGNITUDE, Frames, join
from speakerlib.data.vectors import XVECTORS, read_vector
from speakerlib.errors import InputError, first_few, require
from speakerlib.frontend.settings import RECORD
from speakerlib.kaldi.data_dir import read_optional, read_speakers, require_folder
from speakerlib.kaldi.script import Entry, Extent, extents, read_plain, read_script
from speakerlib.kernels.buffers import aligned
from speakerlib.runtime.engine import batched
from speakerlib.runtime.files import read_json

NO_SPEECH = "utt2spk.no_speech"  # Utterances that the VAD left nothing of.
COPIES = "copies.scp"  # The features of simulated copies, under the keys UTTERANCE/PIECE/CONDITION.
BATCH_FRAMES = 32768
BATCH_UTTERANCES = 128
_ASSUMED_FRAMES = 2000  # For entries whose length only reading would tell.
_BLANK_FRAMES = 300  # A vector without features counts as so many frames of zeros, which no scorer reads.
_ONE_READ = 1 << 28  # Values. A system call reads at most 2 GiB.


def listed_speakers(folder: Path) -> dict[str, str]:
    """The speaker of every utterance that a data directory lists, with speech or without."""
    return read_optional(folder, NO_SPEECH) | read_optional(folder, "utt2spk")


class StoredBatch(NamedTuple):
    """Utterances that a worker can load by itself."""

    extents: list[Extent]  # Empty where there are only vectors.
    vectors: Sequence[Entry] = ()
    vector_dim: int = 0

    @property
    def keys(self) -> list[str]:
        return [entry.key for entry in self.vectors or (extent.entry for extent in self.extents)]

    def load(self, dim: int, against: str) -> Frames:
        """They must have the `dim` columns of `against`."""
        vectors = [partial(read_vector, entry, self.vector_dim) for entry in self.vectors]
        return self._frames(dim, against)._replace(vectors=vectors)

    def _frames(self, dim: int, against: str) -> Frames:
        from speakerlib.kernels.common import largest_magnitude

        if not self.extents:
            starts = _BLANK_FRAMES * np.arange(len(self.vectors) + 1)
            return Frames(aligned((starts[-1], dim), fill=0), starts)
        starts = np.cumsum([0, *(extent.rows or 0 for extent in self.extents)])
        if all(extent.plain_columns == dim for extent in self.extents) and starts[-1] * dim < _ONE_READ:
            values = aligned((starts[-1], dim))
            read_plain(self.extents, values)
            if largest_magnitude(values) <= np.float32(MAX_MAGNITUDE).view(np.int32):
                return Frames(values, starts)
        entries = [extent.entry for extent in self.extents]
        return join([entry.read() for entry in entries], [entry.where for entry in entries], dim, against)


class StoredCopy(NamedTuple):
    piece: int
    condition: str
    entry: Entry


def batches_of(entries: Iterable[Entry], most: int = BATCH_UTTERANCES) -> Iterator[StoredBatch]:
    runs = batched(extents(entries), lambda extent: extent.rows or _ASSUMED_FRAMES, BATCH_FRAMES, most)
    return map(StoredBatch, runs)


class Dataset:
    def __init__(self, folder: Path, inputs: Collection[str] = ("frames",)) -> None:
        """`inputs` says what to read: "frames" from feats.scp, "vectors" from xvector.scp, or both."""
        require_folder(folder)
        self.folder = folder
        self.has_frames = "frames" in inputs
        self.script = folder / ("feats.scp" if self.has_frames else XVECTORS)
        has_vectors = "vectors" not in inputs or (folder / XVECTORS).exists()
        require(has_vectors, f"{folder} has no {XVECTORS}; speakerlib embed with network= makes one from audio")
        command = f"speakerlib features data={folder} out=DIR"
        raw = self.has_frames and (folder / "vad.scp").exists()
        require(not raw, f"{folder} has a vad.scp, so its features are raw; first run {command} features=kaldi_sid")
        require(self.script.exists(), f"{folder} has no feats.scp; first run {command}")
        self.entries: dict[str, Entry] = read_script(self.script)
        require(self.entries, f"{self.script} is empty")
        self.silent = {
            key: speaker for key, speaker in read_optional(folder, NO_SPEECH).items() if key not in self.entries
        }
        self.front_end: dict[str, Any] | None = read_json(folder / RECORD) if (folder / RECORD).exists() else None
        self.vectors: dict[str, Entry] = {}
        if "vectors" in inputs:
            self.vectors = read_script(folder / XVECTORS) if self.has_frames else self.entries
            missing = [key for key in self.entries if key not in self.vectors]
            require(not missing, f"{folder / XVECTORS} lacks {len(missing)} of the utterances: {first_few(missing)}")

    def frames(self, key: str) -> np.ndarray:
        return self.entries[key].read() if self.has_frames else np.zeros((_BLANK_FRAMES, 1), np.float32)

    def vector(self, key: str) -> np.ndarray:
        return read_vector(self.vectors[key], self.vector_dim)

    @cached_property
    def vector_dim(self) -> int:
        """The length of the vectors, or 0 if they are not read."""
        return next((entry.read().size for entry in self.vectors.values()), 0)

    @cached_property
    def speakers(self) -> dict[str, str]:
        return read_speakers(self.folder, self.entries) | self.silent

    @cached_property
    def copies(self) -> dict[str, list[StoredCopy]]:
        """Of the utterances that have any. They include the clean pieces."""
        copies: dict[str, list[StoredCopy]] = {}
        path = self.folder / COPIES
        for key, entry in read_script(path).items() if self.has_frames and path.exists() else ():
            parts = re.fullmatch(r"(.+)/(\d{1,9})/(\w+)", key)
            if not parts or parts[3] not in (CLEAN, *CONDITIONS):
                raise InputError(f"{entry.where} is not named UTTERANCE/PIECE/CONDITION; make the features again")
            if parts[1] in self.entries:
                copies.setdefault(parts[1], []).append(StoredCopy(int(parts[2]), parts[3], entry))
        return copies

    @cached_property
    def dim(self) -> int:
        for entry in self.entries.values():
            if (matrix := entry.read()).size:
                return matrix.shape[-1]
        raise InputError(f"{self.script} holds no frames")

    def batches(self, keys: Iterable[str], most: int = BATCH_UTTERANCES) -> Iterator[StoredBatch]:
        """Those of the utterances that hold speech, in order."""
        entries = (self.entries[key] for key in keys if key not in self.silent)
        if not self.has_frames:
            return (StoredBatch([], run, self.vector_dim) for run in batched(entries, lambda _: 1, most))
        batches = batches_of(entries, most)
        if not self.vectors:
            return batches
        return (StoredBatch(own.extents, [self.vectors[key] for key in own.keys], self.vector_dim) for own in batches)
