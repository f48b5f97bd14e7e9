"""Scalar quantisation, bin probabilities and streams: what HDDM, DMM, HDDMM and table selection share.

After Ye, Mak and Mak, "Fast GMM Computation for Speaker Verification Using Scalar Quantization and
Discrete Densities".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from speakerlib.gmm.model import DiagGmm
from speakerlib.kernels import lookup
from speakerlib.kernels.buffers import LINE, aligned, round_up, scratch

MIN_PROBABILITY = 1e-13  # Of a bin. Differences of the normal CDF resolve no less.
_GRID = 1024
_LLOYD_ITERATIONS = 30


@dataclass(frozen=True)
class StreamLayout:
    """The bits of each dimension, and the dimensions of each stream."""

    bits: tuple[int, ...]
    streams: tuple[tuple[int, ...], ...]

    @staticmethod
    def grouped(bits: Sequence[int], width: int) -> "StreamLayout":
        """Streams of `width` neighbouring dimensions."""
        dims = range(len(bits))
        return StreamLayout(tuple(bits), tuple(tuple(dims[start : start + width]) for start in dims[::width]))

    @cached_property
    def levels(self) -> np.ndarray:
        return 1 << np.array(self.bits, np.int32)

    @cached_property
    def cells(self) -> list[int]:
        """Of each stream."""
        return [1 << sum(self.bits[d] for d in stream) for stream in self.streams]

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate(self.streams), np.cumsum([len(stream) for stream in self.streams])

    def encode(self, frames: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """(T, streams): where each `aligned` frame's cells are, in the streams' tables laid end to end."""
        codes = aligned((len(frames), len(self.streams)), np.int32)
        space = scratch(LINE * (len(self.bits) + len(self.streams) + 64))
        lookup.quantise(frames, thresholds, self.levels, *self._members, space, codes)
        return codes

    def combine(self, bins: Sequence[np.ndarray], dims: Sequence[int], operation: np.ufunc) -> np.ndarray:
        """(cells, M) for these dimensions, from each dimension's (levels, M)."""
        table = np.full((1, bins[0].shape[1]), operation.identity, bins[0].dtype)
        for d in dims:
            table = operation(table[:, None], bins[d]).reshape(-1, table.shape[1])
        return table


@lru_cache(maxsize=8)
def lloyd_max(ubm: DiagGmm, bits: tuple[int, ...]) -> np.ndarray:
    """float32 (D, most levels): the thresholds of least squared error for the UBM's marginals, padded with infinity."""
    from scipy.special import ndtri

    count = max(16, 8192 // ubm.size)
    spread = ndtri((np.arange(count) + 0.5) / count)
    thresholds = np.full((ubm.dim, 1 << max(bits)), np.inf, np.float32)
    for d in range(ubm.dim):
        points = ubm.means[:, d, None] + ubm.deviations[:, d, None] * spread
        mass, edges = np.histogram(points, _GRID, weights=np.broadcast_to(ubm.weights[:, None], points.shape))
        mass += 1e-6 * mass.mean()  # No cell may be empty.
        centres = (edges[1:] + edges[:-1]) / 2
        below, moment, compander = (np.append(0, np.cumsum(x)) for x in (mass, mass * centres, np.cbrt(mass)))
        # Cell widths in proportion to density ** -1/3 are optimal in the limit, and so a good start.
        cuts = np.interp(np.linspace(0, compander[-1], (1 << bits[d]) + 1), compander, edges)
        for _ in range(_LLOYD_ITERATIONS):
            masses, moments = np.interp(cuts, edges, below), np.interp(cuts, edges, moment)
            centroids = (moments[1:] - moments[:-1]) / np.maximum(masses[1:] - masses[:-1], 1e-300)
            centroids = np.minimum(np.maximum(centroids, cuts[:-1]), cuts[1:])
            cuts[1:-1] = (centroids[1:] + centroids[:-1]) / 2
        thresholds[d, : len(cuts) - 2] = cuts[1:-1]
    return thresholds


def bin_probabilities(means: np.ndarray, deviations: np.ndarray, thresholds: np.ndarray) -> list[np.ndarray]:
    """For each dimension, (levels, M): each component's mass in each bin."""
    from scipy.special import ndtr

    bins = []
    for row, mean, deviation in zip(thresholds, means.T, deviations.T, strict=True):
        cuts = row[np.isfinite(row), None]
        below = np.zeros((len(cuts) + 2, len(mean)))
        below[1:-1] = ndtr((cuts - mean) / deviation)
        below[-1] = 1
        bins.append(np.maximum(below[1:] - below[:-1], MIN_PROBABILITY))
    return bins


def cost_table(ubm: DiagGmm, layout: StreamLayout, thresholds: np.ndarray, dtype: type, per_nat: float) -> np.ndarray:
    """The discrete UBM as the kernels' table of integer costs.

    Each dimension is rounded on its own, so a frame's costs differ between groupings only by a constant.
    """
    probabilities = bin_probabilities(ubm.means, ubm.deviations, thresholds)
    probabilities[0] = probabilities[0] * ubm.weights
    costs = [np.rint(-per_nat * np.log(bins)).astype(np.int32) for bins in probabilities]
    worst = np.iinfo(dtype).max
    width = lookup.SLAB // np.dtype(dtype).itemsize
    table = aligned((round_up(ubm.size, 2 * width) // width, sum(layout.cells), width), dtype, fill=worst)
    for end, stream in zip(np.cumsum(layout.cells), layout.streams, strict=True):
        cells = layout.combine(costs, stream, np.add)
        cells -= cells.min(axis=1, keepdims=True)
        for slab, rows in enumerate(table):
            part = cells[:, slab * width : (slab + 1) * width]
            rows[end - len(cells) : end, : part.shape[1]] = np.minimum(part, worst)
    return table
