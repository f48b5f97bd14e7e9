"""The model behind the built-in calibration, which heeds both sides' lengths and conditions, and who is enrolled.

Whatever two recordings share and the background lacks, such as a room or a language, looks like one voice. The
quality measures of the two sides show some of that, and the enrolled people's LLRs against each other show more.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speakerlib.evaluation.ranking import REJECTED
from speakerlib.gmm.measures import LONGEST_FRAMES, QualityMeasures
from speakerlib.recognition.model_set import Evidence

GALLERY_SAMPLE = 16  # So many people's LLRs against each other are enough to know a gallery by.
_SAME_VOICE = 6.0  # Above this LLR, two names are taken for one person, who says nothing about strangers.
_DOUBT = 1.5  # What a foreign session takes from an LLR, unless other people show how such audio scores.
_EXCESS_SCALE = 0.03  # So much energy beyond the limit leaves a third of an LLR.

Terms = Sequence[np.ndarray | float]  # Each broadcasts to (tests, models).


def length_terms(side: QualityMeasures) -> list[np.ndarray]:
    frames = np.minimum(side.frames, LONGEST_FRAMES)
    return [np.log(frames), frames**-0.5]


def sides_of(evidence: Evidence) -> tuple[QualityMeasures, QualityMeasures]:
    """Returns the measures of the tests and of the models, from evidence that has them."""
    assert evidence.tests and evidence.models
    return evidence.tests, evidence.models


def pair_terms(evidence: Evidence) -> Terms:
    """Returns each side's length and conditions, and how alike their sessions are."""
    tests, models = sides_of(evidence)
    of_tests, of_models = ([*length_terms(side), *side.conditions] for side in (tests, models))
    session_cosines = (models.session @ tests.session[:, :, None])[..., 0]
    return [*(term[:, None] for term in of_tests), *of_models, session_cosines]


class GalleryStats(NamedTuple):
    """The mean LLR that different enrolled people get against each other. A lone person has none."""

    people: int = 0
    mean: float = 0.0

    @staticmethod
    def of(mutual: np.ndarray, owners: Sequence[str]) -> "GalleryStats":
        """`mutual` is the square matrix of `pair_llrs` of each model's speech against each model."""
        names = np.array(owners)
        differ = (names[:, None] != names) & (mutual + mutual.T < 2 * _SAME_VOICE)
        if not differ.any():
            return GalleryStats()
        return GalleryStats(len(set(names[differ.any(axis=0)])), float(mutual[differ].mean()))

    @property
    def pairs(self) -> int:
        return self.people * (self.people - 1) // 2

    def terms(self, tests: QualityMeasures) -> Terms:
        """The mean counts for more the more people it is of."""
        from_two, from_three = (max(0, self.people - few) / (self.people + 2) for few in (0, 2))
        return [from_two, from_three, from_two * self.mean, from_three * self.mean, length_terms(tests)[0][:, None]]


@dataclass(frozen=True)
class Stage:
    """LLR = exp(slope) * score + offset, where both are linear in some terms. The last weights are the constants."""

    lowest: tuple[float, ...]  # Terms are held to the range that was learnt from.
    highest: tuple[float, ...]
    slope: tuple[float, ...]
    offset: tuple[float, ...]

    def apply(self, scores: np.ndarray, terms: Terms) -> np.ndarray:
        slope: np.ndarray | float = self.slope[-1]
        offset: np.ndarray | float = self.offset[-1]
        for number, term in enumerate(terms):
            held = np.minimum(np.maximum(term, self.lowest[number]), self.highest[number])
            slope = slope + self.slope[number] * held
            offset = offset + self.offset[number] * held
        return np.exp(slope) * scores + offset


@dataclass(frozen=True)
class DomainCheck:
    """Tells how far speech lies from that which the calibration has learnt from."""

    limit: tuple[float, ...]  # The most energy that such speech has: weights of the `length_terms`, and a constant.
    home: tuple[float, ...]  # The mean session of the clean speech that it has learnt most from.

    def excess(self, side: QualityMeasures) -> np.ndarray:
        """Returns the energy beyond the limit, which is above 0 for speech that is too strange to judge."""
        return side.energy - np.tensordot(self.limit[:-1], length_terms(side), 1) - self.limit[-1]

    def _likeness(self, side: QualityMeasures) -> np.ndarray:
        """Returns about 1 for a session like the mean one, and 0 for one that has nothing in common with it."""
        return side.session @ self.home / np.dot(self.home, self.home)

    def tempered(self, llrs: np.ndarray, evidence: Evidence, stats: GalleryStats) -> np.ndarray:
        """Audio that is unlike the background can still speak against a match, but less and less for one."""
        tests, models = sides_of(evidence)
        # What one side alone has cannot pass for a shared voice, so the more familiar side counts.
        likeness = np.maximum(self._likeness(tests)[:, None], self._likeness(models)).clip(0, 1)
        doubted = llrs - _DOUBT * (1 - likeness) / (1 + stats.pairs)
        # The best model's excess counts for all, so that their order stays.
        of_best = np.broadcast_to(self.excess(models), llrs.shape)[np.arange(len(llrs)), doubted.argmax(axis=1)]
        return discounted(doubted, (self.excess(tests) + of_best)[:, None] / 2)


def discounted(llrs: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """LLRs that speak for a match fade to 0 as the speech gets too strange to judge."""
    return np.minimum(llrs, llrs * np.exp(-np.maximum(excess, 0) / _EXCESS_SCALE))


@dataclass(frozen=True)
class QualityModel:
    pair: Stage
    gallery: Stage
    domain: DomainCheck

    def pair_llrs(self, evidence: Evidence) -> np.ndarray:
        """Returns the LLRs by the two sides alone."""
        return self.pair.apply(evidence.scores, pair_terms(evidence))

    def llrs(self, evidence: Evidence, stats: GalleryStats) -> np.ndarray:
        """Returns the LLRs in a gallery. A score that is REJECTED stays so."""
        if evidence.tests is None:  # No one spoke.
            return evidence.scores
        llrs = self.gallery.apply(self.pair_llrs(evidence), stats.terms(evidence.tests))
        return np.where(evidence.scores > REJECTED, self.domain.tempered(llrs, evidence, stats), REJECTED)
