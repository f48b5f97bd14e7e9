"""A data directory of finished features, read in batches."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speakerlib.engine import batched
from speakerlib.errors import InputError, require
from speakerlib.files import read_json
from speakerlib.frontend.settings import RECORD
from speakerlib.kaldi.data_dir import read_optional, read_speakers, require_folder
from speakerlib.kaldi.script import Entry, Extent, extents, read_plain, read_script
from speakerlib.kernels.buffers import aligned

NO_SPEECH = "utt2spk.no_speech"  # Utterances that the VAD left nothing of.
MAX_MAGNITUDE = 1e9  # Keeps squared distances inside float32.
BATCH_FRAMES = 32768
BATCH_UTTERANCES = 128
_ASSUMED_FRAMES = 2000  # For entries whose length only reading would tell.
_ONE_READ = 1 << 28  # Values. A system call reads at most 2 GiB.


class Frames(NamedTuple):
    """Utterance u is values[starts[u]:starts[u + 1]]. The kernels need `values` to be `aligned`."""

    values: np.ndarray
    starts: np.ndarray

    def split(self) -> list[np.ndarray]:
        return np.split(self.values, self.starts[1:-1])


def require_finite(values: np.ndarray, name: str) -> None:
    fine = not values.size or (values.min() >= -MAX_MAGNITUDE and values.max() <= MAX_MAGNITUDE)
    require(fine, f"{name} holds features that are NaN, infinite or above {MAX_MAGNITUDE:g}; compute them again")


def join(matrices: Sequence[np.ndarray], names: Sequence[str], dim: int, against: str) -> Frames:
    """Checks matrices that must have the `dim` columns of `against`, and lays them end to end."""
    for matrix, name in zip(matrices, names, strict=True):
        require(matrix.ndim == 2 or not matrix.size, f"{name} is not a matrix with a row for each frame")
        if matrix.size and matrix.shape[1] != dim:
            raise InputError(
                f"{name} has {matrix.shape[1]} dimensions, but {against} has {dim}; use the same front end"
            )
        require_finite(matrix, name)
    starts = np.cumsum([0, *(len(matrix) if matrix.size else 0 for matrix in matrices)])
    values = aligned((starts[-1], dim))
    if starts[-1]:
        np.concatenate([matrix for matrix in matrices if matrix.size], out=values)
    return Frames(values, starts)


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
