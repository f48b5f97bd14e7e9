"""Trains a UBM on a data directory, in memory that does not grow with it."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from speakerlib.data.dataset import Dataset, StoredBatch, batches_of
from speakerlib.errors import require
from speakerlib.frontend.settings import RECORD
from speakerlib.gmm.em import Em, fit
from speakerlib.gmm.model import MAX_DIM, DiagGmm
from speakerlib.gmm.statistics import whitened_moments
from speakerlib.kernels.buffers import aligned_copy
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import output_folder, write_json
from speakerlib.store.records import MANIFEST, UBM_FILE

log = logging.getLogger(__name__)

_TASK_FRAMES = 16384
_BEAM = 9.0  # Posteriors below 1e-4 of a frame's best change nothing that matters in a UBM.
_FIRST = "the first utterance"


def _count_frames(dim: int, batch: StoredBatch) -> int:
    rows = [extent.rows or 0 for extent in batch.extents]
    return sum(rows) if all(rows) else len(batch.load(dim, _FIRST).values)


def count_frames(data: Dataset, keys: list[str], engine: Engine) -> int:
    """From the headers, where they tell."""
    return sum(engine.map(partial(_count_frames, data.dim), data.batches(keys)))


def _draw(dim: int, share: float, seed: int, task: tuple[int, StoredBatch]) -> np.ndarray:
    """A shuffled share of a batch's frames, so that every nth of them is a fair sample too."""
    number, batch = task
    frames = batch.load(dim, _FIRST).values
    order = np.random.default_rng([seed, number]).permutation(len(frames))
    return frames[order[: int(np.ceil(share * len(frames)))]]


def _expect(sample: Path, gmm: DiagGmm, stride: int, span: range) -> np.ndarray:
    frames = np.fromfile(sample, np.float32, len(span) * gmm.dim, offset=4 * span.start * gmm.dim)
    return whitened_moments(gmm, aligned_copy(frames.reshape(-1, gmm.dim)[::stride]), 2, _BEAM)


def fit_ubm(data: Dataset, keys: list[str], options: Em, engine: Engine, workspace: Path) -> DiagGmm:
    """Learns from the utterances' simulated copies, clean pieces included, if there are any.

    The frames to train on wait in a file in `workspace`, where every worker can read them.
    """
    dim = data.dim
    sample = workspace.resolve() / "sample"
    require(dim <= MAX_DIM, f"{data.folder} has {dim} dimensions; the limit is {MAX_DIM}")
    total = count_frames(data, keys, engine)
    entries = [data.entries[key] for key in keys if key not in data.silent]
    if copies := [copy.entry for key in keys for copy in data.copies.get(key, ())]:
        # Copies say the same words in the same voices, so they earn no more Gaussians.
        options = replace(options, num_gauss=options.size_for(min(total, options.num_frames)))
        entries = copies
        total = sum(engine.map(partial(_count_frames, dim), batches_of(entries)))
    draw = partial(_draw, dim, min(1.0, options.num_frames / total), options.seed)
    count = 0
    sums = np.zeros(dim)
    squares = np.zeros(dim)
    with sample.open("wb") as stream:
        for frames in engine.map(draw, enumerate(batches_of(entries)), "sampling"):
            stream.write(frames.data)
            wide = frames.astype(np.float64)
            count += len(frames)
            sums += wide.sum(axis=0)
            squares += np.einsum("td,td->d", wide, wide)

    def expect(gmm: DiagGmm, stride: int) -> np.ndarray:
        spans = [range(start, min(count, start + _TASK_FRAMES)) for start in range(0, count, _TASK_FRAMES)]
        return sum(engine.map(partial(_expect, sample, gmm, stride), spans), np.zeros((gmm.size, 2, dim + 1)))

    log.info("%s: training %d Gaussians on %d of %d frames", data.folder, options.size_for(count), count, total)
    try:
        return fit(expect, sums / count, squares / count - (sums / count) ** 2, count, options)
    finally:
        sample.unlink()


def train_ubm(data: Dataset, out: Path, options: Em, engine: Engine) -> None:
    require(not (out / MANIFEST).exists(), f"{out} is a model directory, whose UBM cannot change; choose another out=")
    theirs = (out / UBM_FILE).exists() and not (out / RECORD).exists()
    require(not theirs, f"{out} holds a UBM that this step did not write; choose another out=")
    with output_folder(out, UBM_FILE) as staging:
        (staging / UBM_FILE).write_bytes(fit_ubm(data, sorted(data.entries), options, engine, staging).to_bytes())
        write_json(staging / RECORD, data.front_end)
