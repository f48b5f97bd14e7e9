"""MAP-adapted means, scored on each frame's top C components or on a fixed alignment."""

from dataclasses import dataclass

import numpy as np

from speakerlib.errors import require
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import Arrays
from speakerlib.gmm.statistics import Statistics
from speakerlib.kernels import mixtures, products
from speakerlib.kernels.buffers import scratch
from speakerlib.scorers.base import Batch, Scorer, row_length, sharing


def mixture_scores(
    tables: np.ndarray, record: int, steps: np.ndarray, inputs: np.ndarray, batch: Batch, wanted: np.ndarray
) -> np.ndarray:
    """The mean over frames of log sum_C posterior * ratio, from the tables that `kernels.mixtures` describes."""
    ubm, alignment, sums = batch.ubm, batch.alignment, np.zeros(wanted.shape)
    space = scratch(mixtures.scratch_size(len(tables), ubm.size, record))
    group = sharing(wanted, 16, 2.5 if tables.dtype == np.float32 else 4.5)  # Larger records gain more.
    mixtures.score_mixtures(
        tables, ubm.size, record, steps, ubm.whiteners, inputs, *alignment, batch.starts, group, wanted, space, sums
    )
    return sums / batch.lengths[:, None]


def product_scores(utterances: np.ndarray, models: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """utterances @ models.T, where wanted."""
    sums = np.zeros(wanted.shape)
    products.dot_products(utterances, models, sharing(wanted, 4, 6.0), wanted, scratch(4 * len(models)), sums)
    return sums


@dataclass(frozen=True)
class MapScorer(Scorer):
    """A scorer of MAP-adapted means."""

    relevance: float = 16.0

    def __post_init__(self) -> None:
        require(self.relevance > 0, f"scorer.relevance={self.relevance:g} must be above 0")


@dataclass(frozen=True)
class Gmm(MapScorer):
    """MAP-adapted GMMs, scored on each frame's top C components of the UBM."""

    def size(self, ubm: DiagGmm, speakers: int) -> int:
        return 4 * speakers * row_length(ubm.size * (ubm.dim + 1))

    def convert(self, ubm: DiagGmm, statistics: Statistics) -> Arrays:
        """With z a frame's whitened residual, a component's log ratio is shift . z - |shift|**2 / 2."""
        rows = np.zeros((len(statistics.counts), row_length(ubm.size * (ubm.dim + 1))), np.float32)
        for row, speaker in zip(rows, statistics.each(), strict=True):
            shifts = (speaker.map_means(ubm, self.relevance)[0] - ubm.means) / ubm.deviations
            records = row[: ubm.size * (ubm.dim + 1)].reshape(ubm.size, -1)
            records[:, :-1], records[:, -1] = shifts, -0.5 * np.einsum("md,md->m", shifts, shifts)
        return {"shifts": rows}

    def score(self, models: Arrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        no_steps = np.empty(wanted.shape[1], np.float32)
        return mixture_scores(models["shifts"], batch.ubm.dim + 1, no_steps, batch.frames, batch, wanted)


@dataclass(frozen=True)
class Linear(Gmm):
    """The MAP models on the UBM's alignment: a trial matrix is one matrix product."""

    def score(self, models: Arrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        return product_scores(batch.moment_rows, models["shifts"], wanted)
