"""Verification metrics. Equal scores always fall on the same side of a threshold."""

import math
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
        miss = self.c_miss * self.p_target
        false_alarm = self.c_fa * (1 - self.p_target)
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
        misses = np.append(0, np.cumsum(self.targets))
        rejections = np.append(0, np.cumsum(self.nontargets))
        return misses / misses[-1], 1 - rejections / rejections[-1]

    def eer(self) -> float:
        """Where the straight lines between operating points cross P_miss = P_fa."""
        p_miss, p_fa = self.rates()
        return float(np.interp(0, p_miss - p_fa, p_miss))

    def min_dcf(self, costs: Costs) -> float:
        return float(costs.normalised(*self.rates()).min())

    def cheapest_point(self, costs: Costs) -> dict[str, float]:
        """The rates at which the minDCF is reached."""
        p_miss, p_fa = self.rates()
        cheapest = costs.normalised(p_miss, p_fa).argmin()
        return {"p_miss": float(p_miss[cheapest]), "p_fa": float(p_fa[cheapest])}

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
        reached = np.append(np.searchsorted(p_miss, grid), np.searchsorted(-p_fa, -grid))
        kept = np.union1d(reached, np.maximum(reached - 1, 0))  # The point before is the corner of a step.
        return {"p_miss": p_miss[kept].round(7).tolist(), "p_fa": p_fa[kept].round(7).tolist()}


def cllr(ratios: np.ndarray, is_target: np.ndarray) -> float:
    """The cost, in bits, of taking the scores for natural log-likelihood ratios."""
    target_cost = np.logaddexp(0, -ratios[is_target]).mean()
    nontarget_cost = np.logaddexp(0, ratios[~is_target]).mean()
    return float((target_cost + nontarget_cost) / (2 * np.log(2)))


def actual_dcf(ratios: np.ndarray, is_target: np.ndarray, costs: Costs) -> float:
    accepted = ratios > costs.threshold
    return float(costs.normalised(1 - accepted[is_target].mean(), accepted[~is_target].mean()))


def resampled_eers(
    scores: np.ndarray, is_target: np.ndarray, model_speaker: np.ndarray, test_speaker: np.ndarray
) -> np.ndarray:
    """Returns the EER of each resampling of the speakers, who are numbered from 0; a test speaker of -1 is unknown.

    The draws do not depend on the scores, so those of two systems on the same trials are paired. A trial counts as
    often as its speakers were drawn. A long list is thinned first, which adds little to the speakers' variance.
    """
    speakers = max(model_speaker.max(), test_speaker.max()) + 1
    if speakers < 2:
        return np.zeros(0)
    classes = [_thinned(np.flatnonzero(members), scores) for members in (is_target, ~is_target)]
    quantiles = np.linspace(0, 1, _BOOTSTRAP_LEVELS)
    edges = np.unique([np.quantile(scores[trials], quantiles, method="nearest") for trials in classes])

    def describe(trials: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each trial's level of score, its model's speaker, and its other speaker or -1."""
        model = model_speaker[trials]
        test = test_speaker[trials]
        return np.searchsorted(edges, scores[trials]), model, np.where(test == model, -1, test)

    described = [describe(trials) for trials in classes]
    random = np.random.default_rng(0)
    rates = []
    for _ in range(_BOOTSTRAP_ROUNDS):
        times_drawn = np.bincount(random.integers(speakers, size=speakers), minlength=speakers)
        weights = np.append(times_drawn, 1.0)  # The last is for the speaker -1.
        targets, nontargets = (
            np.bincount(level, weights[model] * weights[other], len(edges)) for level, model, other in described
        )
        if targets.any() and nontargets.any():
            rates.append(Tradeoff(targets, nontargets).eer())
    return np.array(rates)


def eer_interval(rates: np.ndarray, is_target: np.ndarray) -> tuple[float, float] | None:
    """Returns a 95% interval from the `resampled_eers`, or None if they show nothing."""
    if not len(rates):
        return None
    low, high = np.quantile(rates, [0.025, 0.975]).tolist()
    # Resampling cannot show errors that a short list happens to lack.
    high = max(high, rate_interval(0, min(is_target.sum(), (~is_target).sum()))[1])
    return (low, high) if high - low > 1e-9 else None


def rate_interval(share: float, count: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval for a share of so many independent tries."""
    from scipy.special import betaincinv

    hits = share * count
    low = betaincinv(hits, count - hits + 1, 0.025) if share > 0 else 0
    high = betaincinv(hits + 1, count - hits, 0.975) if share < 1 else 1
    return float(low), float(high)


def _thinned(trials: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Evenly spaced in the order of their scores."""
    by_score = trials[np.argsort(scores[trials], kind="stable")]
    return by_score[:: math.ceil(2 * len(trials) / _BOOTSTRAP_TRIALS)]
