"""Grows a mixture by splitting, and fits it by expectation-maximisation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from speakerlib.errors import require
from speakerlib.gmm.model import MAX_COMPONENTS, MIN_VARIANCE, DiagGmm
from speakerlib.runtime.progress import progress

MIN_FRAMES_PER_GAUSSIAN = 4
_AUTO_FRAMES_PER_GAUSSIAN = 200
_AUTO_MOST = 512
_AUTO_SMALL = 16  # Up to this size, more Gaussians pay even with few frames for each.
_AUTO_FRAMES_WHILE_SMALL = 64
_GROWTH_ITERATIONS = 4
_GROWTH_FRAMES_PER_GAUSSIAN = 200
_DEAD_SHARE = 0.01  # Of the average component's frames.

# Takes a mixture and n. For every nth frame, returns `whitened_moments` of two orders.
Expectation = Callable[[DiagGmm, int], np.ndarray]


@dataclass(frozen=True)
class Em:
    num_gauss: int | Literal["auto"] = 512
    num_iters: int = 14  # At the full size.
    num_frames: int = 1_000_000  # A larger corpus is sampled.
    variance_floor: float = 0.001  # As a share of each dimension's overall variance.
    seed: int = 0

    def __post_init__(self) -> None:
        fits = self.num_gauss == "auto" or 1 <= self.num_gauss <= MAX_COMPONENTS
        require(fits, f"em.num_gauss={self.num_gauss} must be 1 to {MAX_COMPONENTS}, or auto")
        require(self.num_iters >= 1 and self.num_frames >= 1, "em.num_iters and em.num_frames must be at least 1")
        require(0 < self.variance_floor <= 1, "em.variance_floor must be above 0 and at most 1")
        require(self.seed >= 0, "em.seed cannot be negative")

    def size_for(self, frames: int) -> int:
        size = _auto_size(frames) if self.num_gauss == "auto" else self.num_gauss
        require(
            frames >= MIN_FRAMES_PER_GAUSSIAN * size or size == 1,
            f"{frames} frames are too few for em.num_gauss={size}; use fewer Gaussians or more speech",
        )
        return size


def _auto_size(frames: int) -> int:
    """At least two: one Gaussian of normalised features gives every speaker the same model."""
    most = max(2, min(_AUTO_SMALL, frames // _AUTO_FRAMES_WHILE_SMALL), frames // _AUTO_FRAMES_PER_GAUSSIAN)
    return min(_AUTO_MOST, 1 << (most.bit_length() - 1))


def fit(expect: Expectation, mean: np.ndarray, variance: np.ndarray, frames: int, options: Em) -> DiagGmm:
    """Starts from the frames' overall mean and variance."""
    size = options.size_for(frames)
    random = np.random.default_rng(options.seed)
    floor = np.maximum(options.variance_floor * variance, np.maximum(100 * MIN_VARIANCE, 1e-10 * mean**2))
    gmm = DiagGmm(np.ones(1), mean[None], np.maximum(variance, floor)[None])
    while gmm.size < size:
        gmm = _split(gmm, min(size, 2 * gmm.size), floor, random)
        stride = max(1, frames // (_GROWTH_FRAMES_PER_GAUSSIAN * max(gmm.size, 64)))
        full_passes = options.num_iters if gmm.size == size else 0
        for iteration in progress(range(_GROWTH_ITERATIONS + full_passes), f"{gmm.size} Gaussians"):
            moments = expect(gmm, stride if iteration < _GROWTH_ITERATIONS else 1)
            gmm = _split(_maximise(gmm, moments, floor), gmm.size, floor, random)
    return gmm


def _maximise(gmm: DiagGmm, moments: np.ndarray, floor: np.ndarray) -> DiagGmm:
    """Drops the components that have died."""
    counts = moments[:, 0, -1]
    alive = counts >= min(max(2.0, _DEAD_SHARE * counts.mean()), counts.mean())
    shift, square = (moments[alive, order, :-1] / counts[alive, None] for order in (0, 1))
    variances = np.maximum((square - shift**2) * gmm.variances[alive], floor)
    return DiagGmm(counts[alive] / counts[alive].sum(), gmm.means[alive] + shift * gmm.deviations[alive], variances)


def _split(gmm: DiagGmm, size: int, floor: np.ndarray, random: np.random.Generator) -> DiagGmm:
    """Halves the heaviest components, each across its relatively widest dimension, until there are `size`."""
    while gmm.size < size:
        weights, means, variances = gmm.weights.copy(), gmm.means.copy(), gmm.variances.copy()
        chosen = np.argsort(-weights, kind="stable")[: size - gmm.size]
        chosen = chosen[weights[chosen] >= weights[chosen[0]] / 2]
        direction = 0.1 * random.standard_normal((len(chosen), gmm.dim))
        widest = (variances[chosen] / floor * np.exp(direction)).argmax(axis=1)
        direction[np.arange(len(chosen)), widest] = 0.7
        step = direction * gmm.deviations[chosen]
        weights[chosen] /= 2
        means[chosen] += step
        variances[chosen] = np.maximum(variances[chosen] - step**2, floor)
        gmm = DiagGmm(
            np.append(weights, weights[chosen]),
            np.vstack([means, means[chosen] - 2 * step]),
            np.vstack([variances, variances[chosen]]),
        )
    return gmm
