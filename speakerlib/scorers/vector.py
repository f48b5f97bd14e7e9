"""One vector for each recording, from a speaker network or from a data directory."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from speakerlib.errors import require
from speakerlib.gmm.measures import QualityMeasures
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.plda import Plda, fit_lda_and_plda, projected
from speakerlib.gmm.selection import Arrays
from speakerlib.gmm.statistics import Statistics
from speakerlib.kaldi.plda import plda_bytes, read_plda
from speakerlib.networks.speaker import unit
from speakerlib.scorers.base import Batch, Fitted, ModelArrays, Scorer


@dataclass(frozen=True)
class Vector(Scorer):
    """A speaker network's vectors, or those of an xvector.scp, compared by cosine or by PLDA."""

    # centred is the cosine after the background's mean vector is subtracted. It and plda learn from a background.
    backend: Literal["cosine", "centred", "plda"] = "cosine"
    lda_dim: int = 150  # The vectors' length and the background's speakers limit it.
    smoothing: float = 0.5  # As in ivector-copy-plda.

    inputs: ClassVar[tuple[str, ...]] = ("vectors",)

    def __post_init__(self) -> None:
        require(self.lda_dim >= 1, f"scorer.lda_dim={self.lda_dim} must be at least 1")
        require(self.smoothing >= 0, "scorer.smoothing cannot be negative")

    @property
    def learns(self) -> bool:
        return self.backend != "cosine"

    def fit(self, ubm: DiagGmm, background: Iterable[Any]) -> Fitted:
        vectors, speakers = map(np.concatenate, zip(*background, strict=True))
        if self.backend == "centred":
            return {"centre": vectors.mean(axis=0)}
        centre, lda, plda = fit_lda_and_plda(vectors.astype(float), speakers, self.lda_dim)
        return {"centre": centre, "lda": lda, "plda": plda_bytes(**vars(plda.smoothed(self.smoothing)))}

    @cached_property
    def _plda(self) -> Plda:
        return Plda(*read_plda(self.fitted["plda"]))

    def telephone_share(self, vectors: np.ndarray) -> np.ndarray:
        """Returns 0 for a vector at the background's centre, and 1 at that of its telephone copies, if it had any."""
        if "telephone" not in self.fitted:
            return np.zeros(vectors.shape[:-1])
        direction = self.fitted["telephone"]
        return ((vectors - self.fitted["centre"]) * direction).sum(axis=-1) / (direction @ direction)

    def _prepared(self, vectors: np.ndarray) -> np.ndarray:
        """Returns rows of a fixed length, without what the background shows to be no part of a voice."""
        if self.backend == "plda":
            return projected(vectors, self.fitted["centre"], self.fitted["lda"])
        offsets = self.telephone_share(vectors)[..., None] * self.fitted.get("telephone", 0)
        return unit(vectors - self.fitted.get("centre", 0) - offsets).astype(np.float32)

    def convert(self, ubm: DiagGmm, statistics: Statistics) -> Arrays:
        """A speaker is the mean of their vectors, as they were recorded and by telephone."""
        means = statistics.mean_vectors()
        if self.backend == "plda":
            return {"rows": self._plda.model_rows(self._prepared(means[:, 0]), np.ones(len(means)))}
        measures = np.column_stack([statistics.counts.sum(axis=1), self.telephone_share(means[:, 0])])
        recorded, by_telephone = self._prepared(means).swapaxes(0, 1).copy()
        return {"rows": recorded, "telephone_rows": by_telephone, "measures": measures.astype(np.float32)}

    def score(self, models: ModelArrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        """With a cosine, the better of a speaker's two vectors counts."""
        tests = self._prepared(batch.vectors)
        tables = [models["rows"]]
        if self.backend == "plda":
            tests = self._plda.test_rows(tests)
        else:
            tables.append(models["telephone_rows"])
        scores = np.zeros(wanted.shape)
        for row, test in enumerate(tests):  # Without BLAS, the rounding of a score depends on no other trial.
            columns = slice(None) if wanted[row].all() else np.flatnonzero(wanted[row])
            scores[row, columns] = np.max([np.einsum("sr,r->s", table[columns], test) for table in tables], axis=0)
        return scores

    def traits(self, models: ModelArrays, batch: Batch) -> tuple[QualityMeasures, QualityMeasures]:
        """Each row holds the frames, and the `telephone_share`."""
        tests = np.column_stack([batch.heard_lengths, self.telephone_share(batch.vectors)])
        return QualityMeasures(tests), QualityMeasures(models["measures"])
