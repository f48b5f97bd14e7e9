"""The model behind a speaker network's calibration: a cosine's LLR, by both sides' lengths and by who is enrolled.

A network too hears a shared room, microphone or language as a likeness of voices. The enrolled people's cosines with
each other, and the test's with them, show how much.
"""

from dataclasses import dataclass

import numpy as np

from speakerlib.evaluation.ranking import REJECTED
from speakerlib.gmm.measures import QualityMeasures
from speakerlib.recognition.model_set import Evidence, ModelSet, References, ReferenceScores

_SAME_VOICE = 0.75  # Above this cosine, two names are taken for one person, who says nothing about strangers.
_TEST_FRAMES = (40, 800)  # Lengths are held to the ranges that were learnt from.
_ENROLLED_FRAMES = (100, 2000)


def references_among(models: ModelSet, mutual: Evidence) -> References | None:
    """Returns those of the models, which `mutual` tries on each other, that are different people."""
    kept: list[int] = []
    for number, cosines in enumerate(mutual.scores):
        if (cosines[kept] < _SAME_VOICE).all():
            kept.append(number)
    if len(kept) < 2:
        return None
    mean = mutual.scores[np.ix_(kept, kept)][~np.eye(len(kept), dtype=bool)].mean(keepdims=True)
    return References(models, mutual.columns[kept], mean)


def _side_terms(side: QualityMeasures, frames: tuple[int, int]) -> list[np.ndarray]:
    """Returns how short the speech is, and how much it sounds like a telephone."""
    return [side.frames.clip(*frames) ** -0.5, side.rows[..., 1].clip(0, 1)]


def _gallery_terms(references: ReferenceScores | None) -> list[np.ndarray | float]:
    """The means count for more the more people they are of. A test's best cosine may be with its own speaker."""
    if references is None:
        return [0.0, 0.0, 0.0]
    cosines = np.sort(references.parts[0], axis=1).astype(float)
    weight = (cosines.shape[1] - 1) / cosines.shape[1]
    return [weight, weight * references.mutual.item(), weight * cosines[:, :-1].mean(axis=1, keepdims=True)]


def terms_of(evidence: Evidence) -> list[np.ndarray | float]:
    """Returns what an LLR is linear in, beside the cosine. Each broadcasts to (tests, models)."""
    of_tests = [term[:, None] for term in _side_terms(evidence.measured.tests, _TEST_FRAMES)]
    of_models = _side_terms(evidence.measured.models, _ENROLLED_FRAMES)
    both_by_telephone = of_tests[1] * of_models[1]
    return [
        of_tests[0] * evidence.scores,
        *of_tests,
        *of_models,
        both_by_telephone,
        *_gallery_terms(evidence.references),
    ]


@dataclass(frozen=True)
class CosineModel:
    slope: float
    weights: tuple[float, ...]  # Of `terms_of`.
    offset: float
    usual_line: tuple[float, float]  # The slope and the offset of the cosine by the LLR, over all that was learnt from.

    def llrs(self, evidence: Evidence) -> np.ndarray:
        """A score that is REJECTED stays so."""
        if evidence.measures is None:  # No one spoke.
            return evidence.scores
        llrs = self.slope * evidence.scores + self.offset
        for weight, term in zip(self.weights, terms_of(evidence), strict=True):
            llrs = llrs + weight * term
        return np.where(evidence.scores > REJECTED, llrs, REJECTED)

    def usual_cosine(self, llr: float) -> float:
        return float(np.clip(np.polyval(self.usual_line, llr), -1, 1))
