"""Sufficient statistics against a UBM, and MAP adaptation of its means."""

from typing import NamedTuple

import numpy as np

from speakerlib.gmm.model import DiagGmm
from speakerlib.kernels import gaussians
from speakerlib.kernels.buffers import aligned, scratch

_ENROLMENT_BEAM = 16.0  # Leaves out posteriors below 1e-7 of the frame's best.
_FLOAT32_RUN = 8192  # Frames that one float32 sum takes in without drifting.


class Statistics(NamedTuple):
    """Of S speakers: counts (S, M) and sums of frames (S, M, D), each weighted by the component's posterior."""

    counts: np.ndarray
    sums: np.ndarray

    @staticmethod
    def unpack(packed: np.ndarray) -> "Statistics":
        """From rows of [sum, count]."""
        return Statistics(packed[..., -1], packed[..., :-1])

    def map_means(self, ubm: DiagGmm, relevance: float = 16.0) -> np.ndarray:
        """The adapted means (S, M, D)."""
        return (self.sums + relevance * ubm.means) / (self.counts[..., None] + np.float64(relevance))

    def each(self) -> list["Statistics"]:
        """One speaker at a time, whose temporaries stay in cache."""
        return [Statistics(self.counts[s : s + 1], self.sums[s : s + 1]) for s in range(len(self.counts))]


def whitened_moments(gmm: DiagGmm, frames: np.ndarray, orders: int, beam: float) -> np.ndarray:
    """Posterior-weighted sums (M, orders, D + 1) of powers of [z, 1], over `aligned` frames."""
    total = np.zeros((gmm.size, orders, gmm.dim + 1))
    for first in range(0, len(frames), _FLOAT32_RUN):
        moments = aligned((gmm.size, orders, gmm.whiteners.shape[2]), fill=0)
        run = frames[first : first + _FLOAT32_RUN]
        space = scratch(gaussians.scratch_size(gmm.size))
        gaussians.accumulate(run, gmm.panels, gmm.constants, gmm.whiteners, beam, space, moments)
        total += moments[..., : gmm.dim + 1]
    return total


def packed_statistics(ubm: DiagGmm, frames: np.ndarray) -> np.ndarray:
    """Rows (M, D + 1) of [sum, count]. Those of two recordings add up to those of both."""
    packed = whitened_moments(ubm, frames, 1, _ENROLMENT_BEAM)[:, 0]
    packed[:, :-1] = packed[:, :-1] * ubm.deviations + packed[:, -1:] * ubm.means
    return packed
