"""Score normalisation against a cohort of background utterances, each of which is both a test and a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from speakerlib.errors import require

Norm = Literal["none", "z", "t", "zt", "s", "as"]

_MIN_DEVIATION = 1e-4


def _moments(scores: np.ndarray, top: int | None) -> np.ndarray:
    """(2, rows): the mean and deviation of each row, or of its `top` highest scores."""
    if top and top < scores.shape[1]:
        scores = np.partition(scores, -top, axis=1)[:, -top:]
    return np.stack([scores.mean(axis=1), np.maximum(scores.std(axis=1), _MIN_DEVIATION)])


@dataclass(frozen=True)
class Cohort:
    """`owners` gives each cohort utterance's speaker. No model is normalised with its own speaker's."""

    owners: Sequence[str]
    top: int | None  # If set, only this many of the highest scores count.

    def others(self, models: Sequence[str]) -> dict[int, np.ndarray]:
        """For each model whose speaker is in the cohort, a mask of everyone else."""
        owners, present = np.array(self.owners), set(self.owners)
        masks = {column: owners != model for column, model in enumerate(models) if model in present}
        enough = len(owners) >= 2 and all(mask.sum() >= 2 for mask in masks.values())
        require(
            enough, "norm= needs a cohort with at least two utterances of other speakers; enroll with cohort=DATA_DIR"
        )
        return masks

    def impostor_moments(self, scores: np.ndarray, models: Sequence[str]) -> np.ndarray:
        """(2, models), from the (cohort utterances, models) scores."""
        moments = _moments(scores.T, self.top)
        for column, mask in self.others(models).items():
            moments[:, column] = _moments(scores[mask, column][None], self.top)[:, 0]
        return moments

    def t_normalise(self, scores: np.ndarray, cohort_scores: np.ndarray, others: dict[int, np.ndarray]) -> np.ndarray:
        """(utterances, models) scores by the same utterances' scores against the cohort's models."""
        result = standardise(scores.T, _moments(cohort_scores, self.top)).T
        for column, mask in others.items():
            result[:, column] = standardise(scores[:, column], _moments(cohort_scores[:, mask], self.top))
        return result


def standardise(scores: np.ndarray, moments: np.ndarray) -> np.ndarray:
    return (scores - moments[0]) / moments[1]
