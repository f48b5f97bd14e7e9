"""The model behind the built-in calibration. It weighs a score's parts by both sides' lengths and conditions.

Whatever two recordings share and the background lacks, such as a room or a language, looks like one voice. The
quality measures of the two sides show some of that. The gallery's reference people show more, by their scores against
each other and against the test.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from speakerlib.evaluation.ranking import REJECTED
from speakerlib.gmm.measures import LONGEST_FRAMES, QualityMeasures
from speakerlib.recognition.model_set import Evidence

_SAME_VOICE = 6.0  # Above this LLR, two names are taken for one person, who says nothing about strangers.
_USUAL_FRAMES = 500
HIGH_SCORE = 0.0  # Different people who score more, on average, share a microphone or their words.
_ENROLMENT_MARGIN = 0.15  # An enrolment's energy varies less than a test's, so less of it is strange.
_OVERLAP_PER_EXCESS = 4.0  # The stranger the speech, the more of it an impostor's model explains.
_OWN_OVERLAP = 0.6  # Speech that is in the enrolment passes this.
_UNPROVEN_SHARE = 0.001  # What is left of an LLR that cannot be believed. It keeps the candidates in their order.

PARTS = ("isv", "ivector", "linear")  # Of the built-in score.
FACTORS = (*PARTS, "sessions", "likenesses", "constant")
_SIDE = ("length", "shortness", "energy", "voice_energy", "coverage", "offset", "likeness")
_MUTUAL = tuple(f"mutual_{name}" for name in (*PARTS, "sessions"))
_OF_GALLERY = ("gallery", *(f"rival_{name}" for name in PARTS), *_MUTUAL, "high_rivals", "high_mutual")
TEST_TERMS = ("one", *_OF_GALLERY, *(f"test_{name}" for name in _SIDE))
MODEL_TERMS = tuple(f"model_{name}" for name in _SIDE)


class Terms(NamedTuple):
    """Stacks of arrays, each of which broadcasts to (tests, models)."""

    tests: np.ndarray  # The TEST_TERMS.
    models: np.ndarray  # The MODEL_TERMS.
    factors: np.ndarray  # The FACTORS.


def side_terms(side: QualityMeasures, home: np.ndarray) -> np.ndarray:
    """Returns the terms in `_SIDE`. The likeness is about 1 for plain read speech, and 0 for an unrelated session."""
    share = np.minimum(side.frames, LONGEST_FRAMES) / _USUAL_FRAMES
    return np.array([np.log(share), share**-0.5, *side.conditions, side.session @ home])


def mutual_means(mutual: Evidence) -> np.ndarray:
    """Returns the mean of each part and of the sessions' cosine, over the pairs of different people."""
    tables = np.array([*mutual.measured.parts, mutual.measured.session_cosines()])
    return tables[:, ~np.eye(len(mutual.scores), dtype=bool)].mean(axis=1)


def _gallery_terms(evidence: Evidence) -> np.ndarray:
    """Returns the terms in `_OF_GALLERY` for each test. They count for more the more reference people there are."""
    tests = len(evidence.scores)
    if evidence.references is None:
        return np.zeros((len(_OF_GALLERY), tests), np.float32)
    parts, mutual = evidence.references
    people = parts.shape[2]
    # The test's best reference may be the speaker, and is left out of its rivals.
    best = parts[:, np.arange(parts.shape[1]), parts.sum(axis=0).argmax(axis=1)]
    rivals = (parts.sum(axis=2) - best) / (people - 1)
    terms = np.empty((len(_OF_GALLERY), tests), np.float32)
    high = (np.maximum(own.sum(axis=0) - HIGH_SCORE, 0) for own in (rivals, mutual[: len(PARTS)]))
    for number, term in enumerate([1, *rivals, *mutual, *high]):
        terms[number] = term
    return terms * (1 - 1 / people)


@dataclass(frozen=True)
class Domain:
    """What the speech was like that the calibration has learnt from."""

    home: tuple[float, ...]  # The mean session of plain read speech, over its squared length.
    limit: tuple[float, ...]  # The most energy that it has: weights of the length and the shortness, and a constant.
    lowest: tuple[float, ...]  # A side's terms are held to the range that was learnt from.
    highest: tuple[float, ...]

    @cached_property
    def _arrays(self) -> list[np.ndarray]:
        return [np.array(values, np.float32) for values in (self.home, self.lowest, self.highest)]

    def terms(self, evidence: Evidence) -> Terms:
        home, lowest, highest = self._arrays
        measured = evidence.measured
        sides = QualityMeasures(measured.tests.rows[:, None]), measured.models
        tests, models = (side_terms(side, home).T.clip(lowest, highest).T for side in sides)
        models = models.reshape(len(models), -1, models.shape[-1])
        likenesses = tests[-1] * models[-1]
        factors = np.array([*measured.parts, measured.session_cosines(), likenesses, np.ones_like(likenesses)])
        of_tests = np.concatenate([np.ones_like(tests[:1]), _gallery_terms(evidence)[:, :, None], tests])
        return Terms(of_tests, models, factors)

    def excess(self, evidence: Evidence) -> np.ndarray:
        """Returns each pair's energy beyond the limit, which is above 0 for speech that is too strange to judge."""

        def above_limit(side: QualityMeasures) -> np.ndarray:
            of_length, of_shortness, constant = self.limit
            share = np.minimum(side.frames, LONGEST_FRAMES) / _USUAL_FRAMES
            return side.energy - (of_length * np.log(share) + of_shortness * share**-0.5 + constant)

        tests, models = above_limit(evidence.measured.tests), above_limit(evidence.measured.models)
        return np.maximum((tests[:, None] + models) / 2, models + _ENROLMENT_MARGIN)


def _believed(llrs: np.ndarray, evidence: Evidence, excess: np.ndarray) -> np.ndarray:
    """Strange speech cannot speak for a match, unless the model explains more of it than an impostor's could."""
    measured = evidence.measured
    energy = np.maximum(measured.tests.energy[:, None], measured.models.energy)
    overlap = measured.parts[PARTS.index("linear")] / np.exp(energy)
    is_unproven = (excess > 0) & (overlap < np.minimum(_OVERLAP_PER_EXCESS * excess, _OWN_OVERLAP))
    return np.where(is_unproven, np.minimum(llrs, _UNPROVEN_SHARE * llrs), llrs)


class Judgement(NamedTuple):
    """Arrays of (tests, models)."""

    values: np.ndarray  # What a calibrator's affine map takes.
    is_strange: np.ndarray | None = None  # Whether the speech is too strange to reject, if any is.


@dataclass(frozen=True)
class QualityModel:
    """LLR = exp(slope) * (the sum of the FACTORS, each times its coefficient) + offset.

    The slope, the offset and each coefficient are weighted sums of some terms, which `weights` names.
    """

    weights: dict[str, dict[str, float]]
    domain: Domain

    @cached_property
    def _matrices(self) -> list[np.ndarray]:
        sums = [self.weights[name] for name in ("slope", "offset", *FACTORS)]
        return [
            np.array([[own.get(term, 0) for term in terms] for own in sums], np.float32)
            for terms in (TEST_TERMS, MODEL_TERMS)
        ]

    def judge(self, evidence: Evidence) -> Judgement:
        """Returns the LLRs, as if no one else were enrolled unless the evidence has references. REJECTED stays so."""
        if evidence.measures is None:  # No one spoke.
            return Judgement(evidence.scores)
        terms = self.domain.terms(evidence)
        of_tests, of_models = self._matrices
        sums = np.einsum("st,trn->srn", of_tests, terms.tests) + np.einsum("st,trn->srn", of_models, terms.models)
        llrs = np.exp(sums[0]) * (sums[2:] * terms.factors).sum(axis=0) + sums[1]
        excess = self.domain.excess(evidence)
        is_strange = excess > 0 if excess.max() > 0 else None
        if is_strange is not None:
            llrs = _believed(llrs, evidence, excess)
        return Judgement(np.where(evidence.scores > REJECTED, llrs.astype(float), REJECTED), is_strange)

    def different_people(self, mutual: Evidence) -> np.ndarray:
        """Returns the numbers of the models that sound like no earlier one, from each one's speech against each."""
        llrs = self.judge(mutual).values
        is_repeat = np.tril(llrs + llrs.T > 2 * _SAME_VOICE, -1).any(axis=1)
        return np.flatnonzero(~is_repeat)
