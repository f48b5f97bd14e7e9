"""The model by which diarization tells whether two segments are one person's, from those two alone.

Segments have no simulated copies and mostly share one recording, and on them it does better than `QualityModel`.
"""

from dataclasses import dataclass

import numpy as np

from speakerlib.gmm.measures import LONGEST_FRAMES, QualityMeasures
from speakerlib.recognition.model_set import Evidence

_EXCESS_SCALE = 0.03  # So much energy beyond the limit leaves a third of an LLR.


def length_terms(side: QualityMeasures) -> list[np.ndarray]:
    frames = np.minimum(side.frames, LONGEST_FRAMES)
    return [np.log(frames), frames**-0.5]


def pair_terms(evidence: Evidence) -> list[np.ndarray]:
    """Returns each side's length and conditions, and how alike their sessions are. Each broadcasts to the scores."""
    measured = evidence.measured
    of_tests, of_models = ([*length_terms(side), *side.conditions] for side in (measured.tests, measured.models))
    return [*(term[:, None] for term in of_tests), *of_models, measured.session_cosines()]


@dataclass(frozen=True)
class PairModel:
    """LLR = exp(slope) * score + offset, where both are linear in the `pair_terms`. The last weights are constants."""

    lowest: tuple[float, ...]  # Terms are held to the range that was learnt from.
    highest: tuple[float, ...]
    slope: tuple[float, ...]
    offset: tuple[float, ...]
    limit: tuple[float, ...]  # The most energy that familiar speech has: weights of the `length_terms`, and a constant.

    def llrs(self, evidence: Evidence) -> np.ndarray:
        slope: np.ndarray | float = self.slope[-1]
        offset: np.ndarray | float = self.offset[-1]
        for number, term in enumerate(pair_terms(evidence)):
            held = np.minimum(np.maximum(term, self.lowest[number]), self.highest[number])
            slope = slope + self.slope[number] * held
            offset = offset + self.offset[number] * held
        return np.exp(slope) * evidence.scores + offset

    def excess(self, side: QualityMeasures) -> np.ndarray:
        """Returns the energy beyond the limit, which is above 0 for speech that is too strange to judge."""
        return side.energy - np.tensordot(self.limit[:-1], length_terms(side), 1) - self.limit[-1]


def discounted(llrs: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """LLRs that speak for a match fade to 0 as the speech gets too strange to judge."""
    return np.minimum(llrs, llrs * np.exp(-np.maximum(excess, 0) / _EXCESS_SCALE))
