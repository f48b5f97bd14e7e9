"""Sufficient statistics against a UBM, and MAP adaptation of its means."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from speakerlib.data.vectors import NO_VECTORS
from speakerlib.errors import InputError
from speakerlib.gmm.model import DiagGmm
from speakerlib.kernels import gaussians
from speakerlib.kernels.buffers import aligned, scratch

_ENROLMENT_BEAM = 16.0  # Leaves out posteriors below 1e-7 of the frame's best.
_FLOAT32_RUN = 8192  # Frames that one float32 sum takes in without drifting.

# Packed statistics of speech as it was recorded and of its simulated copies, by the name of the condition.
ByCondition = dict[str, np.ndarray]


class _Sums(NamedTuple):
    counts: np.ndarray
    sums: np.ndarray


class Statistics(_Sums):
    """Of S speakers: counts (S, M) and sums of frames (S, M, D), each weighted by the component's posterior."""

    copies: Sequence["Statistics"] = ()  # Of the same speech in each simulated condition; zeros where there is none.
    vectors: np.ndarray | None = None  # (S, 2, R + 1): rows of [sum, count], as recorded and by telephone.

    @staticmethod
    def unpack(packed: np.ndarray, copies: Sequence[np.ndarray] = ()) -> "Statistics":
        """From rows of [sum, count]."""
        statistics = Statistics(packed[..., -1], packed[..., :-1])
        statistics.copies = [Statistics.unpack(copy) for copy in copies]
        return statistics

    def totals(self, ubm: DiagGmm) -> np.ndarray:
        """float32 (S, M, D + 1): sums of posterior * [(frame - mean) / deviation, 1]."""
        totals = np.concatenate([self.sums, self.counts[..., None]], axis=-1, dtype=np.float32)
        scales, offsets = ubm.whiteners[:, :, : ubm.dim + 1].transpose(1, 0, 2)
        totals *= scales  # It leaves 0 in place of the counts, whose offset is 1.
        totals += self.counts[..., None].astype(np.float32) * offsets
        return totals

    def pooled(self, ubm: DiagGmm, compensate: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """The `totals` of all conditions, each compensated, scaled to the length of the real speech."""
        copies = [copy for copy in self.copies if copy.counts.any()]
        totals = reduce(np.add, (compensate(part.totals(ubm)) for part in (self, *copies)))
        shares = self.counts.sum(axis=1) / np.maximum(totals[..., -1].sum(axis=1), 1e-9)
        return totals * shares.astype(np.float32)[:, None, None]

    def mean_vectors(self) -> np.ndarray:
        """Returns (S, 2, R). A speaker without a telephone copy has the recorded vector twice."""
        if self.vectors is None:
            raise InputError(NO_VECTORS)
        rows = np.where(self.vectors[..., -1:] > 0, self.vectors, self.vectors[:, :1])
        return rows[..., :-1] / rows[..., -1:]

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


def packed_totals(ubm: DiagGmm, totals: np.ndarray) -> np.ndarray:
    """Turns `totals` into rows (..., M, D + 1) of [sum, count], in place. It undoes `Statistics.totals`."""
    totals[..., :-1] = totals[..., :-1] * ubm.deviations + totals[..., -1:] * ubm.means
    return totals


def packed_statistics(ubm: DiagGmm, frames: np.ndarray) -> np.ndarray:
    """Returns rows (M, D + 1) of [sum, count]. Those of two recordings add up to those of both."""
    return packed_totals(ubm, whitened_moments(ubm, frames, 1, _ENROLMENT_BEAM)[:, 0])


def added_up(parts: Iterable[ByCondition]) -> ByCondition:
    total: ByCondition = {}
    for part in parts:
        for condition, packed in part.items():
            total[condition] = total.get(condition, 0.0) + packed
    return total
