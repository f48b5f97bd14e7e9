"""i-vectors (Dehak et al., "Front-End Factor Analysis for Speaker Verification") with LDA and PLDA."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speakerlib.errors import require
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.plda import Plda, fit_lda_and_plda, projected
from speakerlib.gmm.selection import Arrays
from speakerlib.gmm.statistics import Statistics
from speakerlib.gmm.subspace import MAX_RANK, Subspace, fit_subspace
from speakerlib.kaldi.plda import plda_bytes, read_plda
from speakerlib.scorers.base import Background, Batch, Fitted, ModelArrays, Scorer


@dataclass(frozen=True)
class Ivector(Scorer):
    """One short vector for each recording, compared by PLDA. Both are learnt from the background."""

    rank: int = 100
    iterations: int = 2
    lda_dim: int = 80  # The rank and the background's speakers limit it.
    smoothing: float = 0.5  # As in ivector-copy-plda. Few sessions of each speaker make a PLDA too sure.

    def __post_init__(self) -> None:
        require(1 <= self.rank <= MAX_RANK, f"scorer.rank={self.rank} must be 1 to {MAX_RANK}")
        require(self.iterations >= 0, "scorer.iterations cannot be negative")
        require(self.lda_dim >= 1, f"scorer.lda_dim={self.lda_dim} must be at least 1")
        require(self.smoothing >= 0, "scorer.smoothing cannot be negative")

    def fit(self, ubm: DiagGmm, background: Background) -> Fitted:
        extractor = fit_subspace(lambda: (batch.totals for batch in background), self.rank, self.iterations)
        labelled = [(extractor.factors(batch.totals), batch.speakers) for batch in background]
        factors, speakers = map(np.concatenate, zip(*labelled, strict=True))
        centre, lda, plda = fit_lda_and_plda(factors, speakers, self.lda_dim)
        plda = plda.smoothed(self.smoothing)
        return {"directions": extractor.directions, "centre": centre, "lda": lda, "plda": plda_bytes(**vars(plda))}

    @cached_property
    def _extractor(self) -> Subspace:
        return Subspace(self.fitted["directions"])

    @cached_property
    def _plda(self) -> Plda:
        return Plda(*read_plda(self.fitted["plda"]))

    def embed(self, ubm: DiagGmm, totals: np.ndarray) -> np.ndarray:
        """Centred, after LDA, and of a fixed length: what the PLDA takes."""
        return projected(self._extractor.factors(totals), self.fitted["centre"], self.fitted["lda"])

    def convert(self, ubm: DiagGmm, statistics: Statistics) -> Arrays:
        """A speaker is one vector, of all their speech."""
        vectors = self.embed(ubm, statistics.pooled(ubm))
        return {"plda_rows": self._plda.model_rows(vectors, np.ones(len(vectors)))}

    def _tests(self, batch: Batch) -> np.ndarray:
        return batch.once(self, lambda: self._plda.test_rows(self.embed(batch.ubm, batch.totals)))

    def score(self, models: ModelArrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        return self._tests(batch) @ models["plda_rows"].T

    def score_listed(self, models: ModelArrays, batch: Batch, wanted: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.einsum("ur,unr->un", self._tests(batch), models["plda_rows"][columns])
