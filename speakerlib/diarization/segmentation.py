"""Cuts a few minutes of speech into parts that each hold one voice. A voice may be spread over several parts."""

import numpy as np

from speakerlib.diarization import scatter
from speakerlib.diarization.clustering import closest_pairs, clusters, renumbered, ward
from speakerlib.diarization.tuning import Tuning
from speakerlib.kernels.viterbi import best_path

BLOCK_FRAMES = 20  # A voice can change only between blocks.

_SEED_BLOCKS = 5  # The first clusters are made of stretches of so many blocks...
_SEEDS_PER_PART = 3  # ...and have at least so many of them each.
_SEED_PRIOR_FRAMES = 45
MOST_PARTS = 14
_OVERFIT = 600.0  # A Gaussian of n frames fits its own by about this / n too well, per frame.
_SMALLEST_PART = 60  # Frames. A few odd sounds are no voice.
_PASSES = 3


def block_starts(positions: np.ndarray) -> np.ndarray:
    """Where each block starts among the frames of speech, and then their number. No block spans a pause."""
    runs = np.flatnonzero(np.diff(positions, prepend=-2) > 1)
    lengths = np.diff(runs, append=len(positions))
    blocks = np.maximum(1, np.rint(lengths / BLOCK_FRAMES).astype(int))
    run_of_block = np.repeat(np.arange(len(runs)), blocks)
    within = np.arange(len(run_of_block)) - (np.cumsum(blocks) - blocks)[run_of_block]
    return np.append(runs[run_of_block] + within * lengths[run_of_block] // blocks[run_of_block], len(positions))


def parts_of(blocks: np.ndarray, follows_pause: np.ndarray, unit: float, tuning: Tuning) -> np.ndarray:
    """Returns a label for each block, from their scatters."""
    change_costs = np.where(follows_pause, tuning.change_cost / 2, tuning.change_cost)
    labels = _first_guess(blocks)
    for _ in range(_PASSES):
        labels = _resegmented(blocks, labels, change_costs)
    while labels.any():
        parts = scatter.pooled(blocks, labels)
        have_one_mean = scatter.mean_distances(parts) < tuning.same_mean_distance * unit**2
        closeness = np.where(have_one_mean, -scatter.distances(parts), -np.inf)
        ones, others = closest_pairs(closeness, -tuning.same_distance * unit)
        if not len(ones):
            break
        merged = np.arange(labels.max() + 1)
        merged[others] = ones
        labels = _resegmented(blocks, renumbered(merged[labels]), change_costs)
    return labels


def _first_guess(blocks: np.ndarray) -> np.ndarray:
    count = max(1, len(blocks) // _SEED_BLOCKS)
    seeds = np.minimum(np.arange(len(blocks)) // _SEED_BLOCKS, count - 1)
    if count == 1:
        return seeds
    # Inverted, no one direction can outweigh the others. That does what a matrix logarithm would, at less cost.
    sums = blocks[: count * _SEED_BLOCKS].reshape(count, _SEED_BLOCKS, *blocks.shape[1:]).sum(axis=1)
    moments = scatter.moments(sums, _SEED_PRIOR_FRAMES)
    vectors = np.linalg.inv(moments + np.eye(moments.shape[-1], dtype=np.float32)).reshape(count, -1)
    vectors -= vectors.mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
    parts = min(MOST_PARTS, max(2, count // _SEEDS_PER_PART))
    return clusters(vectors @ vectors.T, np.ones(count), ward, parts)[seeds]


def _resegmented(blocks: np.ndarray, labels: np.ndarray, change_costs: np.ndarray) -> np.ndarray:
    """By the Viterbi algorithm, with a Gaussian for each part."""
    models = scatter.pooled(blocks, labels)
    is_large = scatter.counts(models) >= _SMALLEST_PART
    if is_large.any():
        models = models[is_large]
    totals = scatter.log_likelihoods(blocks, models)
    totals -= scatter.counts(blocks)[:, None] * _OVERFIT / (scatter.counts(models) + scatter.PRIOR_FRAMES)
    path = np.empty(len(blocks), np.int64)
    best_path(change_costs, totals, path)
    return renumbered(path)
