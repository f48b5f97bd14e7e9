"""Tells speech from silence by energy. Frames are rows of [C0, ..., log energy]."""

import numpy as np

from speakerlib.kernels.common import exp, zeros
from speakerlib.kernels.jit import In, Out, brief_kernel, inline
from speakerlib.kernels.simd import (
    LANES,
    Pointer,
    address,
    convert,
    fma,
    lane_numbers,
    load,
    minimum,
    reduce_sum,
    splat,
    store,
    where,
)

_DIGITAL_SILENCE = 6.0  # The log energy of 25 ms that never leave the lowest bit.
_EM_ITERATIONS = 10
_GRID = 128

Gaussian = tuple[float, float, float]  # Weight, mean and variance.


@inline
def _gaussian(count: int, mass: float, total: float, squares: float) -> Gaussian:
    mass = max(mass, 1e-6)
    return mass / count, total / mass, max(squares / mass - (total / mass) ** 2, 1e-2)


@inline
def _odds_at_the_means(a: Gaussian, b: Gaussian) -> float:
    return np.log(a[0] / b[0]) - 0.5 * np.log(a[2] / b[2])


@inline
def _fit_two_gaussians(values: Pointer, count: int) -> tuple[Gaussian, Gaussian]:
    """By EM; the lower comes first. A line of zeros follows the values."""
    sums = square_sums = splat(0.0, LANES)
    for i in range(0, count, LANES):
        wide = convert(load(values + i, LANES), np.float64)
        sums, square_sums = sums + wide, fma(wide, wide, square_sums)
    total, squares = reduce_sum(sums), reduce_sum(square_sums)
    mean = total / count
    deviation = np.sqrt(max(squares / count - mean**2, 0.0)) + 0.1
    a, b = (0.5, mean - deviation, deviation**2), (0.5, mean + deviation, deviation**2)
    for _ in range(_EM_ITERATIONS):
        offset = _odds_at_the_means(a, b)
        n = first = second = splat(0.0, LANES)
        for i in range(0, count, LANES):
            x = load(values + i, LANES)
            odds = fma((x - b[1]) * (x - b[1]), 0.5 / b[2], fma((x - a[1]) * (x - a[1]), -0.5 / a[2], offset))
            lesser = exp(minimum(odds, 0.0 - odds))
            share = where(odds < 0.0, lesser, 1.0) / (lesser + 1.0)
            posterior, wide = convert(where(lane_numbers() < count - i, share, 0.0), np.float64), convert(x, np.float64)
            n, first, second = n + posterior, fma(posterior, wide, first), fma(posterior, wide * wide, second)
        own = reduce_sum(n), reduce_sum(first), reduce_sum(second)
        a, b = _gaussian(count, *own), _gaussian(count, count - own[0], total - own[1], squares - own[2])
    return (a, b) if a[1] <= b[1] else (b, a)


@brief_kernel
def gaussian_threshold(frames: In, energies: Out) -> float:
    """The log energy, between two Gaussians' means, at which the louder takes over.

    `energies` is `aligned` work space with a float for each frame.
    """
    count = 0
    for t in range(len(frames)):
        energies[count] = energy = frames[t, frames.shape[1] - 1]
        count += energy > _DIGITAL_SILENCE
    if count < 2:
        return np.inf
    store(address(energies) + count, zeros())
    quiet, loud = _fit_two_gaussians(address(energies), count)
    offset, step, below = _odds_at_the_means(quiet, loud), (loud[1] - quiet[1]) / _GRID, 0
    for i in range(_GRID + 1):
        below += offset + 0.5 * (((_GRID - i) * step) ** 2 / loud[2] - (i * step) ** 2 / quiet[2]) > 0
    return max(_DIGITAL_SILENCE, quiet[1] + min(below, _GRID) * step)


@brief_kernel
def vote(frames: In, column: int, threshold: float, mean_scale: float, context: int, share: float, voiced: Out) -> None:
    """Kaldi's compute-vad: a frame is voiced if this share of those within `context` of it are loud."""
    count, total = len(frames), 0.0
    for t in range(count if mean_scale else 0):
        total += frames[t, column]
    threshold += mean_scale * total / count
    loud = 0
    for t in range(min(context, count)):
        loud += frames[t, column] > threshold
    for t in range(count):
        first, last = max(t - context, 0), min(t + context, count - 1)
        if t + context < count:
            loud += frames[last, column] > threshold
        voiced[t] = loud >= np.float32(last + 1 - first) * np.float32(share)
        if t >= context:
            loud -= frames[first, column] > threshold
