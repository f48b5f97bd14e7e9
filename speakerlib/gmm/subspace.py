"""A subspace in which utterances shift the UBM's means, learnt by expectation-maximisation.

An utterance's means are the UBM's plus factors @ basis, where the factors are standard normal. Learnt from plain
statistics, the factors are an i-vector (Dehak et al., "Front-End Factor Analysis for Speaker Verification"). Learnt
from statistics less their speaker's shift, they describe the session (Vogt and Sridharan, "Explicit Modelling of
Session Variability for Speaker Verification").

`totals` are float32 (U, M, D + 1): each utterance's sums of posterior * [(frame - mean) / deviation, 1].
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from speakerlib.kernels.buffers import scratch
from speakerlib.kernels.matrices import PANEL, as_panels, blank_panels, factor_size, solve_with_prior, times_panels
from speakerlib.runtime.progress import progress

# Each call starts another pass over the training totals, a batch at a time.
Passes = Callable[[], Iterable[np.ndarray]]

MAX_RANK = 600

_POWER_ITERATIONS = 2
_START_RELEVANCE = 4.0
_START_SCALE = 2.0  # Makes up for the shrinking by that relevance.
_RIDGE = 1e-3  # Keeps the equations of a component that no frame chose solvable.
_SQUARE_ELEMENTS = 1 << 22  # Of the R x R matrices that are held at once.


def shifts(totals: np.ndarray, relevance: float) -> np.ndarray:
    """(..., M, D): how far MAP adaptation moves each mean, in deviations."""
    return totals[..., :-1] / (totals[..., -1:] + np.float32(relevance))


def without(totals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The totals about means that have moved by `offsets` (..., M, D)."""
    moved = totals.copy()
    moved[..., :-1] -= totals[..., -1:] * offsets
    return moved


def flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), -1)


@dataclass(frozen=True, eq=False)
class Subspace:
    """`directions` are (R, M, D). The kernels' layouts are made from them when they are first needed."""

    directions: np.ndarray

    @property
    def rank(self) -> int:
        return len(self.directions)

    @cached_property
    def _basis_panels(self) -> np.ndarray:
        """The directions as rows that fit flat totals, whose counts meet zeros."""
        return as_panels(flat(np.pad(self.directions, ((0, 0), (0, 0), (0, 1)))))

    @cached_property
    def _transposed_panels(self) -> np.ndarray:
        _, components, dim = self.directions.shape
        panels = blank_panels(components * (dim + 1), self.rank)
        for number, panel in enumerate(panels):
            own = self.directions[number * PANEL : (number + 1) * PANEL]
            panel.reshape(components, dim + 1, PANEL)[:, :-1, : len(own)] = own.transpose(1, 2, 0)
        return panels

    @cached_property
    def _gram_panels(self) -> np.ndarray:
        """For each component, the upper triangle of the Gram matrix of its directions."""
        upper, _ = _triangle(self.rank)
        panels = blank_panels(self.directions.shape[1], len(upper))
        packed = np.zeros(len(panels) * PANEL, np.float32)
        for component, block in enumerate(self.directions.astype(np.float32, copy=False).transpose(1, 0, 2)):
            # The copy and the mode avoid slow paths.
            (block @ block.T.copy()).take(upper, out=packed[: len(upper)], mode="clip")
            panels[:, component] = packed.reshape(-1, PANEL)
        return panels

    def projections(self, totals: np.ndarray) -> np.ndarray:
        """Returns (U, R): the precision of the factors' posterior, times its mean."""
        return times_panels(flat(totals), self._transposed_panels)[:, : self.rank]

    def _gained_precisions(self, totals: np.ndarray) -> np.ndarray:
        """Returns what the frames add to the prior's precision, as upper triangles with some padding."""
        return times_panels(totals[..., -1], self._gram_panels)

    def precisions(self, totals: np.ndarray) -> np.ndarray:
        """Returns (U, R, R): the precision of the factors' posterior."""
        return _unpacked(self._gained_precisions(totals), self.rank) + np.eye(self.rank)

    def factors(self, totals: np.ndarray) -> np.ndarray:
        """Returns (U, R): the mean of their posterior."""
        projections = np.ascontiguousarray(self.projections(totals))
        factors = np.empty_like(projections)
        for part in _parts(len(totals), self.rank):
            space = scratch(factor_size(self.rank))
            solve_with_prior(self._gained_precisions(totals[part]), projections[part], space, factors[part])
        return factors

    def removed_from(self, totals: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """Returns the totals without each utterance's own offset in this subspace."""
        factors = self.factors(totals) if factors is None else factors
        offsets = times_panels(factors, self._basis_panels)[:, : totals[0].size].reshape(totals.shape)
        offsets *= totals[..., -1:]
        return np.subtract(totals, offsets, out=offsets)


def fit_subspace(passes: Passes, rank: int, iterations: int) -> Subspace:
    subspace = _principal_directions(passes, rank)
    for _ in progress(range(iterations), f"a subspace of rank {rank}"):
        subspace, _ = improve(subspace, passes())
    return subspace


def improve(subspace: Subspace, batches: Iterable[np.ndarray]) -> tuple[Subspace, float]:
    """One step of EM. Also returns the log likelihood before it, less that of the UBM alone."""
    rank, components, dim = subspace.directions.shape
    crossed = np.zeros((rank, components, dim + 1), np.float32)  # Factors times totals.
    weighted = np.zeros((components, rank * (rank + 1) // 2), np.float32)  # Counts times the factors' second moments.
    scatter = np.zeros((rank, rank))
    utterances = 0
    log_likelihood = 0.0
    for totals in (batch[part] for batch in batches for part in _parts(len(batch), rank)):
        precisions = subspace.precisions(totals)
        projections = subspace.projections(totals)
        covariances = np.linalg.inv(precisions)
        factors = np.einsum("urs,us->ur", covariances, projections)
        seconds = covariances + factors[:, :, None] * factors[:, None]
        crossed += (factors.T.astype(np.float32) @ flat(totals)).reshape(crossed.shape)
        weighted += np.ascontiguousarray(totals[..., -1].T) @ _packed(seconds).astype(np.float32)
        scatter += seconds.sum(axis=0)
        utterances += len(totals)
        log_likelihood += 0.5 * (np.sum(factors * projections) - np.linalg.slogdet(precisions)[1].sum())

    directions = np.empty((rank, components, dim), np.float32)
    for component, second in enumerate(weighted):
        equations = _unpacked(second, rank) + _RIDGE * np.eye(rank)
        directions[:, component] = np.linalg.solve(equations, crossed[:, component, :-1])
    # Rescaling so that the factors are standard normal again ("minimum divergence") saves many steps.
    rescaling = np.linalg.cholesky(scatter / utterances).T.astype(np.float32)
    return Subspace(np.tensordot(rescaling, directions, 1)), float(log_likelihood)


def _principal_directions(passes: Passes, rank: int) -> Subspace:
    """A start for EM: where the utterances' shifts vary most, by power iteration."""
    _, components, width = next(iter(passes())).shape
    size = components * (width - 1)
    axes = np.random.default_rng(0).standard_normal((size, min(rank, size)), np.float32)
    for _ in range(_POWER_ITERATIONS):
        product = np.zeros_like(axes)
        utterances = 0
        for totals in passes():
            rows = flat(shifts(totals, _START_RELEVANCE))
            product += rows.T @ (rows @ axes)
            utterances += len(rows)
        axes, variances, _ = np.linalg.svd(product / utterances, full_matrices=False)
    directions = _START_SCALE * np.sqrt(variances)[:, None] * axes.T
    return Subspace(directions.reshape(-1, components, width - 1))


def _parts(count: int, rank: int) -> list[slice]:
    step = max(1, _SQUARE_ELEMENTS // rank**2)
    return [slice(start, start + step) for start in range(0, count, step)]


@cache
def _triangle(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The upper triangle's places in a flat square, and each element's place in the triangle."""
    rows, columns = np.triu_indices(size)
    places = np.empty((size, size), np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows * size + columns, places


def _packed(symmetric: np.ndarray) -> np.ndarray:
    upper, _ = _triangle(symmetric.shape[-1])
    return symmetric.reshape(*symmetric.shape[:-2], -1).take(upper, axis=-1)


def _unpacked(packed: np.ndarray, size: int) -> np.ndarray:
    _, places = _triangle(size)
    return packed.take(places, axis=-1)
