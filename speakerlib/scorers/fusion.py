"""A weighted sum of two scorers, which share one batch and so its alignment and statistics."""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np

from speakerlib.errors import require
from speakerlib.gmm.measures import QualityMeasures
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import Arrays, Selector
from speakerlib.gmm.statistics import Statistics
from speakerlib.scorers.base import Batch, ModelArrays, Scorer, by_role, child


@dataclass(frozen=True)
class Fusion(Scorer):
    """The first scorer's score plus weight times the second's. Either may be a fusion again."""

    first: Scorer = child("gmm")
    second: Scorer = child("mllr")
    weight: float = 1.0

    scoring_options: ClassVar[tuple[str, ...]] = ("weight",)
    inputs: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        require(self.weight >= 0, f"scorer.weight={self.weight:g} cannot be negative")
        prunes = self.first.shortlist() or self.second.shortlist()
        require(not prunes, "a fusion cannot hold a cascade; make the fusion the cascade's fine scorer")

    def size(self, ubm: DiagGmm, speakers: int) -> int:
        return self.first.size(ubm, speakers) + self.second.size(ubm, speakers)

    def shared(self, ubm: DiagGmm) -> Arrays:
        return by_role(first=self.first.shared(ubm), second=self.second.shared(ubm))

    def convert(self, ubm: DiagGmm, statistics: Statistics) -> Arrays:
        return by_role(first=self.first.convert(ubm, statistics), second=self.second.convert(ubm, statistics))

    def selector(self, models: ModelArrays, ubm: DiagGmm) -> Selector | None:
        return self.first.selector(models.of_child("first"), ubm)

    def traits(self, models: ModelArrays, batch: Batch) -> tuple[QualityMeasures, QualityMeasures]:
        return self.first.traits(models.of_child("first"), batch)

    def score(self, models: ModelArrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        return reduce(np.add, self.score_parts(models, batch, wanted))

    def score_parts(
        self, models: ModelArrays, batch: Batch, wanted: np.ndarray, columns: np.ndarray | None = None
    ) -> list[np.ndarray]:
        first = self.first.score_parts(models.of_child("first"), batch, wanted, columns)
        second = self.second.score_parts(models.of_child("second"), batch, wanted, columns)
        return [*first, *(self.weight * part for part in second)]


@dataclass(frozen=True)
class Robust(Fusion):
    """ISV with i-vectors, which holds up by telephone, in rooms and in noise."""

    first: Scorer = child("isv")
    second: Scorer = child("ivector")
    weight: float = 0.004  # A PLDA's ratios are of whole recordings, and far larger than those per frame.

    def embed(self, ubm: DiagGmm, totals: np.ndarray) -> np.ndarray:
        return self.second.embed(ubm, totals)
