"""A calibration file, which records the systems that it was fitted on so that their order cannot be mistaken."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speakerlib.errors import require
from speakerlib.evaluation.calibration import Calibration
from speakerlib.evaluation.ranking import REJECTED

log = logging.getLogger(__name__)

_MOST_SCORES = 100_000  # A sample of this size shows a distribution well enough.
_TARGET_SHARES = (0.001, 0.01, 0.1, 0.5, 0.9, 0.999)  # New trials may have any share of targets.
# An order is refused if the scores fit another one better by these margins, in nats for each score.
_MARGIN_OF_TYPED_ORDER = 0.03
_MARGIN_OF_NAMES = 0.5
_MARGIN_OF_RECORDS = 1e9  # What a file records of its own origin is never overruled.
_CHANCE_NATS = 5.0  # A few scores can favour a wrong order by this much in all.
_RECORD_WEIGHT = 1000  # A record outweighs any number of words in a name.


@dataclass(frozen=True)
class ScoreFile:
    """What is known of where a score file came from. A fact that is not known is empty."""

    path: str
    checksum: str = ""
    system: str = ""  # The scorer and the normalisation.
    settings: str = ""  # A fingerprint of all the system's settings, and of its UBM.


@dataclass(frozen=True)
class CalibratedSystem:
    """One system of a calibration. The pairs describe its nontarget scores and its target scores."""

    file: ScoreFile
    means: tuple[float, float]
    deviations: tuple[float, float]

    @staticmethod
    def of(file: ScoreFile, scores: np.ndarray, is_target: np.ndarray) -> "CalibratedSystem":
        nontargets, targets = (scores[(scores > REJECTED) & (is_target == label)] for label in (False, True))
        means = float(nontargets.mean()), float(targets.mean())
        return CalibratedSystem(file, means, (float(nontargets.std()), float(targets.std())))

    def log_likelihood(self, scores: np.ndarray) -> float:
        """Returns the mean log density of the scores in this system's two Gaussians, at the best share of targets."""
        deviations = np.maximum(self.deviations, 1e-6)[:, None]
        nontarget, target = -0.5 * ((scores - np.array(self.means)[:, None]) / deviations) ** 2 - np.log(deviations)
        mixtures = (np.logaddexp(nontarget + np.log1p(-share), target + np.log(share)) for share in _TARGET_SHARES)
        return max(float(densities.mean()) for densities in mixtures)


@dataclass(frozen=True)
class Fusion:
    """The content of a calibration file. Those of version 0.2 have no `systems`."""

    weights: tuple[float, ...]
    offset: float
    systems: tuple[CalibratedSystem, ...] = ()

    def __post_init__(self) -> None:
        require(len(self.systems) in (0, len(self.weights)), "the calibration needs one weight for each of its systems")

    def apply(self, files: Sequence[ScoreFile], scores: np.ndarray) -> np.ndarray:
        """Returns each trial's log-likelihood ratio. `scores` is (files, trials), and the files may be in any order."""
        if len(files) == len(self.systems):
            scores = scores[self._order(files, scores)]
        return Calibration(self.weights, self.offset).apply(scores)

    def _order(self, files: Sequence[ScoreFile], scores: np.ndarray) -> np.ndarray:
        """Returns the place among `files` of each system's scores.

        The files' records decide, then their names, and then the order in which they were typed. Names and order can
        mislead, so they are checked against the distributions of the scores.
        """
        known = [system.file for system in self.systems]
        records = np.array([[_shared_records(old, new) for new in files] for old in known])
        words = np.array([[len(old & new) for new in _telling_words(files)] for old in _telling_words(known)])
        typed_order = np.eye(len(files)) / (2 * len(files))  # It only breaks ties.
        order = _best_assignment(_RECORD_WEIGHT * records + words + typed_order)
        for old, new in zip(known, (files[place] for place in order), strict=True):
            require(
                old.system == new.system or not (old.system and new.system),
                f"{new.path} is from {new.system}, but the calibration's {old.path} was from {old.system}",
            )

        margins = np.select(
            [_is_telling(records), _is_telling(words)], [_MARGIN_OF_RECORDS, _MARGIN_OF_NAMES], _MARGIN_OF_TYPED_ORDER
        )
        self._require_fitting_scores(files, scores, order, margins)
        if (order != np.arange(len(files))).any():
            log.info("taking the score files in the calibration's order: %s", _listed(files, order))
        return order

    def _require_fitting_scores(
        self, files: Sequence[ScoreFile], scores: np.ndarray, order: np.ndarray, margins: np.ndarray
    ) -> None:
        scored = scores[:, (scores > REJECTED).all(axis=0)]
        sample = scored[:, :: 1 + scored.shape[1] // _MOST_SCORES]
        if not sample.size:
            return
        fits = np.array([[system.log_likelihood(row) for row in sample] for system in self.systems])
        chosen = np.arange(len(order)), order
        fits[chosen] += margins[chosen] + _CHANCE_NATS / sample.shape[1]
        likeliest = _best_assignment(fits)
        require(
            (likeliest == order).all(),
            f"the score files seem to be in the wrong order: the scores of {_listed(files, likeliest)} look like "
            f"those of the calibration's {', '.join(system.file.path for system in self.systems)}; "
            "give them in that order, with names like those",
        )


def _shared_records(old: ScoreFile, new: ScoreFile) -> int:
    pairs = (old.checksum, new.checksum), (old.system, new.system), (old.settings, new.settings)
    return sum(first == second != "" for first, second in pairs)


def _telling_words(files: Sequence[ScoreFile]) -> list[set[str]]:
    """Returns the words of each path that not all of the paths have, such as gmm in dev/gmm.scores."""
    words = [set(re.findall(r"[^\W_]+", file.path.lower())) for file in files]
    return [own - set.intersection(*words) for own in words]


def _is_telling(agreement: np.ndarray) -> np.ndarray:
    """Returns, for (systems, files), where a file agrees with a system more than some other file does."""
    return agreement > agreement.min(axis=1, keepdims=True)


def _best_assignment(gains: np.ndarray) -> np.ndarray:
    """Returns a different column for each row, so that the sum of the gains is greatest."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(gains, maximize=True)[1]


def _listed(files: Sequence[ScoreFile], order: np.ndarray) -> str:
    return ", ".join(files[place].path for place in order)
