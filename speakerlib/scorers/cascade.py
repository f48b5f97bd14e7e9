"""One scorer ranks the whole gallery, and another rescores the best few, on the same batch."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from speakerlib.errors import require
from speakerlib.evaluation.ranking import REJECTED, best_columns
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import Arrays, Selector
from speakerlib.gmm.statistics import Statistics
from speakerlib.scorers.base import Batch, Scorer, child


def _joined(coarse: Arrays, fine: Arrays) -> Arrays:
    return {
        f"{role}.{name}": array for role, part in (("coarse", coarse), ("fine", fine)) for name, array in part.items()
    }


def _part(models: Arrays, role: str) -> Arrays:
    return {name.removeprefix(f"{role}."): array for name, array in models.items() if name.startswith(f"{role}.")}


@dataclass(frozen=True)
class Cascade(Scorer):
    """A fast scorer shortlists n_best speakers and an accurate one rescores them; the rest are rejected."""

    coarse: Scorer = child("mllr")
    fine: Scorer = child("gmm")
    n_best: int = 20

    scoring_options: ClassVar[tuple[str, ...]] = ("n_best",)

    def __post_init__(self) -> None:
        require(self.n_best >= 1, f"scorer.n_best={self.n_best} must be at least 1")

    def size(self, ubm: DiagGmm, speakers: int) -> int:
        return self.coarse.size(ubm, speakers) + self.fine.size(ubm, speakers)

    def shared(self, ubm: DiagGmm) -> Arrays:
        return _joined(self.coarse.shared(ubm), self.fine.shared(ubm))

    def convert(self, ubm: DiagGmm, statistics: Statistics) -> Arrays:
        return _joined(self.coarse.convert(ubm, statistics), self.fine.convert(ubm, statistics))

    def selector(self, models: Arrays, ubm: DiagGmm) -> Selector | None:
        return self.fine.selector(_part(models, "fine"), ubm)

    def shortlist(self) -> int:
        return min(self.n_best, self.coarse.shortlist() or self.n_best, self.fine.shortlist() or self.n_best)

    def answering(self, count: int) -> Scorer:
        coarse, fine = self.coarse.answering(count), self.fine.answering(count)
        return replace(self, coarse=coarse, fine=fine, n_best=max(self.n_best, count))

    def final(self, models: Arrays) -> tuple[Scorer, Arrays]:
        return self.fine.final(_part(models, "fine"))

    def score(self, models: Arrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        kept = np.ones(wanted.shape, bool)
        if self.n_best < wanted.shape[1]:
            # Everyone is ranked, wanted or not, so that a trial's score does not depend on the other trials.
            coarse = self.coarse.score(_part(models, "coarse"), batch, kept)
            kept = np.zeros(wanted.shape, bool)
            np.put_along_axis(kept, best_columns(coarse, self.n_best), True, axis=1)
        return np.where(kept, self.fine.score(_part(models, "fine"), batch, kept & wanted), REJECTED)


@dataclass(frozen=True)
class LinearCascade(Cascade):
    """The fastest and most accurate pair measured: MLLR shortlists, and linear scoring rescores."""

    fine: Scorer = child("linear")
    n_best: int = 16
