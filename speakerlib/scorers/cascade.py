"""One scorer ranks the whole gallery, and another rescores the best few, on the same batch.

This is the one way to prune: `shortlist=N` is a cascade whose coarse scorer is `Signs`.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from speakerlib.errors import require
from speakerlib.evaluation.ranking import REJECTED, best_columns
from speakerlib.gmm.measures import QualityMeasures
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import Arrays, Selector
from speakerlib.gmm.statistics import Statistics
from speakerlib.scorers.base import Batch, ModelArrays, Scorer, by_role, child


@dataclass(frozen=True)
class Cascade(Scorer):
    """A fast scorer shortlists n_best speakers and an accurate one rescores them; the rest are rejected."""

    coarse: Scorer = child("mllr")
    fine: Scorer = child("gmm")
    n_best: int = 20

    scoring_options: ClassVar[tuple[str, ...]] = ("n_best",)
    inputs: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        require(self.n_best >= 1, f"scorer.n_best={self.n_best} must be at least 1")

    def size(self, ubm: DiagGmm, speakers: int) -> int:
        return self.coarse.size(ubm, speakers) + self.fine.size(ubm, speakers)

    def shared(self, ubm: DiagGmm) -> Arrays:
        return by_role(coarse=self.coarse.shared(ubm), fine=self.fine.shared(ubm))

    def convert(self, ubm: DiagGmm, statistics: Statistics) -> Arrays:
        return by_role(coarse=self.coarse.convert(ubm, statistics), fine=self.fine.convert(ubm, statistics))

    def selector(self, models: ModelArrays, ubm: DiagGmm) -> Selector | None:
        return self.fine.selector(models.of_child("fine"), ubm)

    def shortlist(self) -> int:
        return min(self.n_best, self.coarse.shortlist() or self.n_best, self.fine.shortlist() or self.n_best)

    def answering(self, count: int) -> Scorer:
        coarse = self.coarse.answering(count)
        fine = self.fine.answering(count)
        return replace(self, coarse=coarse, fine=fine, n_best=max(self.n_best, count))

    def final(self, models: ModelArrays) -> tuple[Scorer, ModelArrays]:
        return self.fine.final(models.of_child("fine"))

    def traits(self, models: ModelArrays, batch: Batch) -> tuple[QualityMeasures, QualityMeasures]:
        return self.fine.traits(models.of_child("fine"), batch)

    def _candidates(self, models: ModelArrays, batch: Batch, speakers: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the speakers whom the coarse scorer keeps, as (utterances, n_best) columns in order and as a mask."""
        everyone = np.ones((len(batch), speakers), bool)
        if self.n_best >= speakers:
            return np.broadcast_to(np.arange(speakers), everyone.shape), everyone
        coarse = self.coarse.score(models.of_child("coarse").wanting(everyone), batch, everyone)
        columns = np.sort(best_columns(coarse, self.n_best), axis=1)
        kept = np.zeros(everyone.shape, bool)
        np.put_along_axis(kept, columns, True, axis=1)
        return columns, kept

    def score_candidates(self, models: ModelArrays, batch: Batch, speakers: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Returns each utterance's candidates and their `score_parts`. The other speakers cost next to nothing."""
        columns, kept = self._candidates(models, batch, speakers)
        return columns, self.fine.score_parts(models.of_child("fine").wanting(kept), batch, kept, columns)

    def score(self, models: ModelArrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        # Everyone is ranked, wanted or not, so that a trial's score does not depend on the other trials.
        _, kept = self._candidates(models, batch, wanted.shape[1])
        rescored = kept & wanted
        fine = self.fine.score(models.of_child("fine").wanting(rescored), batch, rescored)
        return np.where(kept, fine, REJECTED)


@dataclass(frozen=True)
class LinearCascade(Cascade):
    """The fastest and most accurate pair measured: MLLR shortlists, and linear scoring rescores."""

    fine: Scorer = child("linear")
    n_best: int = 16
