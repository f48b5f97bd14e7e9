"""Verification metrics. Equal scores always fall on the same side of a threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from speakerlib.errors import require

_BOOTSTRAP_ROUNDS = 500
_BOOTSTRAP_LEVELS = 400
_BOOTSTRAP_TRIALS = 200_000
_DET_POINTS = 300


@dataclass(frozen=True)
class Costs:
    p_target: float = 0.01
    c_miss: float = 1.0
    c_fa: float = 1.0

    def __post_init__(self) -> None:
        require(0 < self.p_target < 1, f"p_target={self.p_target:g} must be between 0 and 1")
        require(self.c_miss > 0 and self.c_fa > 0, "c_miss and c_fa must be above 0")

    @property
    def threshold(self) -> float:
        """The log-likelihood ratio above which accepting costs less than rejecting."""
        return float(np.log(self.c_fa * (1 - self.p_target) / (self.c_miss * self.p_target)))

    def normalised(self, p_miss: Any, p_fa: Any) -> Any:
        """The detection cost, where the better of accepting all and rejecting all costs 1."""
        miss, false_alarm = self.c_miss * self.p_target, self.c_fa * (1 - self.p_target)
        return (miss * p_miss + false_alarm * p_fa) / min(miss, false_alarm)


@dataclass(frozen=True)
class Tradeoff:
    """How many target and non-target trials have each distinct score, from the lowest up."""

    targets: np.ndarray
    nontargets: np.ndarray

    @staticmethod
    def of(scores: np.ndarray, is_target: np.ndarray) -> "Tradeoff":
        require(is_target.any() and not is_target.all(), "error rates need both target and nontarget trials")
        levels, counts = np.unique(scores, return_counts=True)
        targets = np.bincount(np.searchsorted(levels, np.sort(scores[is_target])), minlength=len(levels))
        return Tradeoff(targets, counts - targets)

    def rates(self) -> tuple[np.ndarray, np.ndarray]:
        """Miss and false-alarm rates, from accepting all to rejecting all."""
        misses, rejections = np.append(0, np.cumsum(self.targets)), np.append(0, np.cumsum(self.nontargets))
        return misses / misses[-1], 1 - rejections / rejections[-1]

    def eer(self) -> float:
        """Where the straight lines between operating points cross P_miss = P_fa."""
        p_miss, p_fa = self.rates()
        return float(np.interp(0, p_miss - p_fa, p_miss))

    def min_dcf(self, costs: Costs) -> float:
        return float(costs.normalised(*self.rates()).min())

    def min_cllr(self) -> float:
        """Cllr after the best monotonic calibration, found by pooling adjacent violators."""
        from scipy.optimize import isotonic_regression
        from scipy.special import entr

        targets = self.targets / self.targets.sum()
        weights = targets + self.nontargets / self.nontargets.sum()
        posteriors = np.clip(isotonic_regression(targets / weights, weights=weights).x, 0, 1)
        return float(weights @ (entr(posteriors) + entr(1 - posteriors)) / (2 * np.log(2)))

    def det_curve(self) -> dict[str, list[float]]:
        """Few enough points to plot, dense at both ends."""
        p_miss, p_fa = self.rates()
        grid = np.geomspace(1e-5, 1, _DET_POINTS // 2)
        kept = np.unique(np.append(np.searchsorted(p_miss, grid), np.searchsorted(-p_fa, -grid)))
        return {"p_miss": p_miss[kept].round(7).tolist(), "p_fa": p_fa[kept].round(7).tolist()}


def cllr(ratios: np.ndarray, is_target: np.ndarray) -> float:
    """The cost, in bits, of taking the scores for natural log-likelihood ratios."""
    return float(
        (np.logaddexp(0, -ratios[is_target]).mean() + np.logaddexp(0, ratios[~is_target]).mean()) / (2 * np.log(2))
    )


def actual_dcf(ratios: np.ndarray, is_target: np.ndarray, costs: Costs) -> float:
    accepted = ratios > costs.threshold
    return float(costs.normalised(1 - accepted[is_target].mean(), accepted[~is_target].mean()))


def eer_interval(
    scores: np.ndarray, is_target: np.ndarray, model_speaker: np.ndarray, test_speaker: np.ndarray
) -> tuple[float, float] | None:
    """A 95% interval from resampling speakers, who are numbered from 0; a test speaker of -1 is unknown.

    A trial counts as often as its speakers were drawn. A long list is thinned first, which widens the
    interval very little, since its width comes from the speakers.
    """
    random, kept = np.random.default_rng(0), []
    for members in (np.flatnonzero(is_target), np.flatnonzero(~is_target)):
        members = members[np.argsort(scores[members], kind="stable")]
        kept.append(members[:: -(-2 * len(members) // _BOOTSTRAP_TRIALS)])
    edges = np.unique(
        [np.quantile(scores[members], np.linspace(0, 1, _BOOTSTRAP_LEVELS), method="nearest") for members in kept]
    )
    classes = [
        (
            np.searchsorted(edges, scores[m]),
            model_speaker[m],
            np.where(test_speaker[m] == model_speaker[m], -1, test_speaker[m]),
        )
        for m in kept
    ]
    speakers, rates = max(model_speaker.max(), test_speaker.max()) + 1, []
    for _ in range(_BOOTSTRAP_ROUNDS if speakers > 1 else 0):
        draws = np.append(np.bincount(random.integers(speakers, size=speakers), minlength=speakers), 1.0)
        targets, nontargets = (
            np.bincount(level, draws[model] * draws[test], len(edges)) for level, model, test in classes
        )
        if targets.any() and nontargets.any():
            rates.append(Tradeoff(targets, nontargets).eer())
    return (float(np.quantile(rates, 0.025)), float(np.quantile(rates, 0.975))) if rates else None
