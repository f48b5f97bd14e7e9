"""Inter-session variability (Vogt and Sridharan, "Explicit Modelling of Session Variability for Speaker Verification").

Rooms, noise, microphones and words move one speaker's statistics mostly within a small subspace. Each recording's
offset there is estimated and taken out, and what is left is scored linearly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from speakerlib.errors import require
from speakerlib.gmm.measures import QualityMeasures
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import Arrays
from speakerlib.gmm.statistics import Statistics
from speakerlib.gmm.subspace import MAX_RANK, Subspace, fit_subspace, flat, shifts, without
from speakerlib.kernels.buffers import aligned
from speakerlib.scorers.base import Background, Batch, Fitted, ModelArrays, Scorer, row_length
from speakerlib.scorers.gmm import product_scores, supervectors

_SPEAKER_RELEVANCE = 16.0  # For the background's speakers.
_NORM_WEIGHT = 0.75  # Part of a shift's length is noise, which no test will match.


def _rows(records: np.ndarray) -> np.ndarray:
    """Flat, and padded for the kernel."""
    values = flat(records)
    rows = aligned((len(values), row_length(values.shape[1])))
    rows[:, : values.shape[1]] = values
    rows[:, values.shape[1] :] = 0
    return rows


def _about_their_speakers(background: Background) -> Iterator[np.ndarray]:
    for batch in background:
        _, owners = np.unique(batch.speakers, return_inverse=True)
        by_speaker = np.array([batch.totals[owners == owner].sum(axis=0) for owner in range(owners.max() + 1)])
        yield without(batch.totals, shifts(by_speaker, _SPEAKER_RELEVANCE)[owners])


@dataclass(frozen=True)
class Isv(Scorer):
    """MAP models and tests without their session's offset, which is learnt from the background."""

    rank: int = 50
    iterations: int = 2
    relevance: float = 16.0

    fitting_options: ClassVar[tuple[str, ...]] = ("rank", "iterations")

    def __post_init__(self) -> None:
        require(1 <= self.rank <= MAX_RANK, f"scorer.rank={self.rank} must be 1 to {MAX_RANK}")
        require(self.iterations >= 0, "scorer.iterations cannot be negative")
        require(self.relevance > 0, f"scorer.relevance={self.relevance:g} must be above 0")

    def fit(self, ubm: DiagGmm, background: Background) -> Fitted:
        sessions = fit_subspace(lambda: _about_their_speakers(background), self.rank, self.iterations)
        return {"directions": sessions.directions}

    @cached_property
    def _sessions(self) -> Subspace:
        return Subspace(self.fitted["directions"])

    def size(self, ubm: DiagGmm, speakers: int) -> int:
        return 4 * speakers * row_length(ubm.size * (ubm.dim + 1))

    def convert(self, ubm: DiagGmm, statistics: Statistics) -> Arrays:
        """Each condition is a session of its own."""
        moved = shifts(statistics.pooled(ubm, self._sessions.removed_from), self.relevance)
        constants = -0.5 * _NORM_WEIGHT * np.square(moved).sum(axis=-1, keepdims=True)
        totals = statistics.totals(ubm)
        measures = QualityMeasures.of(ubm, totals, *self._compensated(totals))
        return {"shifts": _rows(np.concatenate([moved, constants], axis=-1)), "measures": measures.rows}

    def _compensated(self, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The totals without their sessions, and the sessions' factors."""
        factors = self._sessions.factors(totals)
        return self._sessions.removed_from(totals, factors), factors

    def _tests(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        return batch.once((self, "compensated"), lambda: self._compensated(batch.totals))

    def traits(self, models: ModelArrays, batch: Batch) -> tuple[QualityMeasures, QualityMeasures]:
        return QualityMeasures.of(batch.ubm, batch.totals, *self._tests(batch)), QualityMeasures(models["measures"])

    def score(self, models: ModelArrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        return self._sums(models, batch, wanted) / batch.heard_lengths[:, None]

    def score_listed(self, models: ModelArrays, batch: Batch, wanted: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self._sums(models, batch, wanted), columns, axis=1) / batch.heard_lengths[:, None]

    def _sums(self, models: ModelArrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        tests = batch.once(self, lambda: _rows(self._tests(batch)[0]))
        return product_scores(tests, models["shifts"], batch, wanted)

    def embed(self, ubm: DiagGmm, totals: np.ndarray) -> np.ndarray:
        return supervectors(ubm, self._sessions.removed_from(totals), self.relevance)
