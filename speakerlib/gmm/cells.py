"""Cuts the space of frames into cells, and lists the components that matter in each.

The method is from Auckenthaler and Mason, "Gaussian Selection Applied to Text-Independent Speaker Verification". Here
both cells and lists come from the UBM alone, so no speech is needed.

Means and centres are scaled and rounded to whole numbers. Their products are then exact in any order, so every
processor makes the same tables.
"""

from functools import partial

import numpy as np

from speakerlib.gmm.model import DiagGmm
from speakerlib.kernels.buffers import round_up
from speakerlib.kernels.cells import STEP

_LENGTH = 4096  # Of a typical scaled frame.
_ITERATIONS = 12  # Of k-means.
_WIDENING = 2.5  # Of a component's variance, when its frames are shared out. Clean and damaged speech suit it.
# These give 64 cells of 96 components for a UBM of 512, and 128 cells of 256 for one of 2,048. Shorter lists lose over
# 0.2 points of EER on damaged speech.
_CELLS_FACTOR, _CELLS_POWER = 2.8, 0.5
_LIST_FACTOR, _LIST_POWER = 1.22, 0.7


def cell_sizes(components: int) -> tuple[int, int]:
    """The number of cells and the length of their lists, for a UBM of this size."""
    count = round(_CELLS_FACTOR * components**_CELLS_POWER)
    length = round(_LIST_FACTOR * components**_LIST_POWER)
    return round_up(count, STEP), round_up(length, STEP)


def _scaling(ubm: DiagGmm) -> np.ndarray:
    """The mean and the scales that make a typical component round, and a typical frame `_LENGTH` long."""
    average = partial(np.average, axis=0, weights=ubm.weights)  # BLAS would round differently on each processor.
    mean = average(ubm.means)
    within = average(ubm.variances)
    between = average((ubm.means - mean) ** 2)
    squared_length = (1 + between / within).sum()
    return np.array([mean, _LENGTH / np.sqrt(squared_length * within)], np.float32)


def _constants(centres: np.ndarray) -> np.ndarray:
    return -0.5 * (centres**2).sum(axis=1)


def _closeness(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(points, centres): minus half the squared distance, plus a constant for each point."""
    closeness = points @ centres.T
    closeness += _constants(centres)
    return closeness


def _k_means(means: np.ndarray, count: int) -> np.ndarray:
    """The centres of so many clusters of the means. A cluster that is left empty keeps its centre."""
    centres = means[np.arange(count) * len(means) // count]
    for _ in range(_ITERATIONS):
        cells = _closeness(means, centres).argmax(axis=1)
        members = np.bincount(cells, minlength=count)[:, None]
        sums = np.column_stack([np.bincount(cells, column, count) for column in means.T])
        centres = np.where(members > 0, np.rint(sums / np.maximum(members, 1)), centres)
    return centres


def _log_shares(means: np.ndarray, variances: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(M, H): about what share of each component's frames falls in each cell, as its logarithm."""
    logits = _closeness(means, centres) / (_WIDENING * variances.mean(axis=1, keepdims=True))
    logits -= logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def cell_tables(ubm: DiagGmm) -> dict[str, np.ndarray]:
    """The arrays that `kernels.cells` describes. A cell lists the components with the most frames in it, most first."""
    count, length = cell_sizes(ubm.size)
    scaling = _scaling(ubm)
    mean, scales = scaling.astype(np.float64)
    means = np.rint((ubm.means - mean) * scales)
    centres = _k_means(means, count)
    log_masses = _log_shares(means, ubm.variances * scales**2, centres).T + np.log(ubm.weights)
    return {
        "scaling": scaling,
        "centres": np.column_stack([centres, _constants(centres)]).astype(np.float32),
        "lists": np.argsort(-log_masses, axis=1, kind="stable")[:, :length].astype(np.int32),
    }
