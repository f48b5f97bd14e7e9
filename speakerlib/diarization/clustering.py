"""Agglomerative clustering of items with weights, which scipy's `linkage` cannot take."""

from collections.abc import Callable

import numpy as np

# From the mean similarities between and within clusters, and the clusters' weights, to how close each pair is.
Linkage = Callable[[np.ndarray, np.ndarray], np.ndarray]


def average(similarities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return similarities.copy()


def ward(products: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For similarities that are dot products. Pairs whose union adds least to the variance are closest."""
    squares = products.diagonal()
    return (2 * products - (squares + squares[:, None])) * pair_weights(weights)


def least_harm(llrs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For similarities that are log odds. Pairs are closest if little speech would likely get a wrong name."""
    return -np.logaddexp(0, -llrs) * pair_weights(weights)


def pair_weights(weights: np.ndarray) -> np.ndarray:
    """How much a difference between each two means counts."""
    return weights * weights[:, None] / (weights + weights[:, None])


def renumbered(labels: np.ndarray) -> np.ndarray:
    """From 0 without gaps, in the order in which they first occur."""
    _, firsts, numbers = np.unique(labels, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[numbers]


def closest_pairs(closeness: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Those that are each other's nearest and pass the threshold, the closest first. It overwrites the diagonal."""
    np.fill_diagonal(closeness, -np.inf)
    places = np.arange(len(closeness))
    nearest = closeness.argmax(axis=1)
    best = closeness[places, nearest]
    ones = np.flatnonzero((nearest[nearest] == places) & (places < nearest) & (best > threshold))
    ones = ones[np.argsort(-best[ones])]
    return ones, nearest[ones]


def clusters(
    similarities: np.ndarray, weights: np.ndarray, linkage: Linkage, fewest: int = 1, threshold: float = -np.inf
) -> np.ndarray:
    """A label for each item. Merging stops at `fewest` clusters, or when no pair is closer than `threshold`."""
    merges = sorted(_merges(similarities, weights, linkage, threshold), key=lambda merge: -merge[0])
    labels = np.arange(len(weights))
    for _, one, other in merges[: max(0, len(weights) - fewest)]:
        labels[labels == labels[other]] = labels[one]
    return renumbered(labels)


def _merges(
    similarities: np.ndarray, weights: np.ndarray, linkage: Linkage, threshold: float
) -> list[tuple[float, int, int]]:
    """The closeness, and an item of each side. All the `closest_pairs` can merge at once."""
    similarities = (similarities + similarities.T) / 2
    weights = weights.astype(similarities.dtype)
    items = np.arange(len(weights))
    merges: list[tuple[float, int, int]] = []
    while True:
        closeness = linkage(similarities, weights)
        ones, others = closest_pairs(closeness, threshold)
        if not len(ones):
            return merges
        merges += zip(closeness[ones, others].tolist(), items[ones].tolist(), items[others].tolist(), strict=True)

        weights[ones] += weights[others]
        shares = (weights[others] / weights[ones])[:, None]
        kept = np.delete(np.arange(len(items)), others)
        for _ in ("rows", "columns"):
            similarities[ones] += shares * (similarities[others] - similarities[ones])
            similarities = similarities[kept].T
        weights = weights[kept]
        items = items[kept]
