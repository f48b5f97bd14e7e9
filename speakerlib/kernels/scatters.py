"""Full-covariance statistics of raw cepstra. diarization/scatter.py says what a scatter is."""

import math
from typing import Any

import numpy as np

from speakerlib.kernels.common import carve_floats, padded
from speakerlib.kernels.jit import NATIVE_LANES, In, Out, inline, kernel
from speakerlib.kernels.matrices import carve_factor, factor_row
from speakerlib.kernels.products import add_products, four
from speakerlib.kernels.simd import LANES, Pointer, address, load, splat, store

_RUN = 64  # Frames that stay in the cache together.
_WIDTH = 2 * NATIVE_LANES


def rows_size(size: int) -> int:
    """Returns the bytes of scratch space that `block_scatters` needs."""
    return 4 * (_RUN + size + 4) * (size + 2 * LANES)


@inline
def _add_outer_products(rows: Pointer, count: int, size: int, width: int, square: Pointer) -> None:
    zero = splat(np.float32(0), _WIDTH)
    for d in range(0, size, 4):
        for column in range(0, size, _WIDTH):
            sums = zero, zero, zero, zero
            for t in range(count):
                sums = add_products(sums, load(rows + (t * width + column), _WIDTH), four(rows + (t * width + d)))
            for i in range(4):
                target = square + ((d + i) * width + column)
                store(target, load(target, _WIDTH) + sums[i])


@kernel
def block_scatters(cepstra: In, starts: In, mean: In, scratch: Out, scatters: Out) -> None:
    """Writes the sum of the outer products of [cepstra - mean, 1] for each block starts[b]:starts[b + 1]."""
    dim = len(mean)
    size = dim + 1
    width = padded(size, _WIDTH)
    rows, free = carve_floats(address(scratch), _RUN * width)
    square, free = carve_floats(free, padded(size, 4) * width)
    for i in range(_RUN * width):
        rows[i] = i % width == dim
    for block in range(len(scatters)):
        for i in range(padded(size, 4) * width):
            square[i] = 0
        for first in range(starts[block], starts[block + 1], _RUN):
            count = min(_RUN, starts[block + 1] - first)
            for t in range(count):
                for d in range(dim):
                    rows[t * width + d] = cepstra[first + t, d] - mean[d]
            _add_outer_products(rows, count, size, width, square)
        for d in range(size):
            for e in range(size):
                scatters[block, d, e] = square[d * width + e]


@inline
def _misfit(one: Any, other: Any, other_share: float, prior: Any, factor: Pointer, width: int) -> float:
    """Returns half the frames times the log determinant, for the Gaussian of one + other_share * other + prior."""
    last = len(one) - 1
    frames = one[last, last] + other_share * other[last, last] + prior[last, last]
    scale = np.float32(1 / frames)
    determinant = 1.0
    for i in range(len(one)):
        for column in range(len(one)):
            factor[i * width + column] = (one[i, column] + other_share * other[i, column] + prior[i, column]) * scale
        determinant *= factor_row(factor, width, i)
    return 0.5 * frames * math.log(max(determinant, 1e-300))


@kernel
def merging_losses(scatters: In, prior: In, scratch: Out, losses: Out) -> None:
    """Writes the log likelihood that each two scatters lose by sharing one Gaussian, to which `prior` is added.

    Each Gaussian's prior frames are judged by the Gaussian of the prior itself. The diagonal becomes 0.
    """
    factor, width = carve_factor(scratch, scatters.shape[1])
    none = np.float32(0)
    of_prior = _misfit(prior, prior, np.float32(-1), prior, factor, width)
    for a in range(len(scatters)):
        losses[a, a] = _misfit(scatters[a], scatters[a], none, prior, factor, width)
        for b in range(a):
            together = _misfit(scatters[a], scatters[b], np.float32(1), prior, factor, width)
            losses[a, b] = losses[b, a] = together + of_prior - losses[a, a] - losses[b, b]
    for a in range(len(scatters)):
        losses[a, a] = 0
