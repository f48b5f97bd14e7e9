"""Tells sound from silence by energy. Frames are rows of [C0, ..., log energy]."""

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
def _share_of_the_first(a: Gaussian, b: Gaussian, values: Pointer, count: int) -> tuple[float, float, float]:
    """The E-step: the mass, sum and sum of squares of the values that fall to `a`."""
    offset = _odds_at_the_means(a, b)
    mass = total = squares = splat(0.0, LANES)
    for i in range(0, count, LANES):
        x = load(values + i, LANES)
        odds = fma((x - a[1]) * (x - a[1]), -0.5 / a[2], offset)
        odds = fma((x - b[1]) * (x - b[1]), 0.5 / b[2], odds)
        lesser = exp(minimum(odds, 0.0 - odds))
        share = where(odds < 0.0, lesser, 1.0) / (lesser + 1.0)
        posterior = convert(where(lane_numbers() < count - i, share, 0.0), np.float64)
        wide = convert(x, np.float64)
        mass = mass + posterior
        total = fma(posterior, wide, total)
        squares = fma(posterior, wide * wide, squares)
    return reduce_sum(mass), reduce_sum(total), reduce_sum(squares)


@inline
def _sum_and_squares(values: Pointer, count: int) -> tuple[float, float]:
    total = squares = splat(0.0, LANES)
    for i in range(0, count, LANES):
        wide = convert(load(values + i, LANES), np.float64)
        total = total + wide
        squares = fma(wide, wide, squares)
    return reduce_sum(total), reduce_sum(squares)


@inline
def _fit_two_gaussians(values: Pointer, count: int) -> tuple[Gaussian, Gaussian]:
    """By EM; the lower comes first. A line of zeros follows the values."""
    total, squares = _sum_and_squares(values, count)
    mean = total / count
    deviation = np.sqrt(max(squares / count - mean**2, 0.0)) + 0.1
    a = (0.5, mean - deviation, deviation**2)
    b = (0.5, mean + deviation, deviation**2)
    for _ in range(_EM_ITERATIONS):
        a_mass, a_total, a_squares = _share_of_the_first(a, b, values, count)
        a = _gaussian(count, a_mass, a_total, a_squares)
        b = _gaussian(count, count - a_mass, total - a_total, squares - a_squares)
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
    offset = _odds_at_the_means(quiet, loud)
    step = (loud[1] - quiet[1]) / _GRID
    below = 0  # Points between the means at which the quiet Gaussian is the likelier.
    for i in range(_GRID + 1):
        below += offset + 0.5 * (((_GRID - i) * step) ** 2 / loud[2] - (i * step) ** 2 / quiet[2]) > 0
    return max(_DIGITAL_SILENCE, quiet[1] + min(below, _GRID) * step)


@brief_kernel
def vote(decisions: In, context: int, share: float, voiced: Out) -> None:
    """A frame is voiced if this share of the decisions within `context` of it say so."""
    count = len(decisions)
    votes = 0
    for t in range(context):
        votes += decisions[t]
    for t in range(count):
        first = max(t - context, 0)
        last = min(t + context, count - 1)
        if t + context < count:
            votes += decisions[last]
        voiced[t] = votes >= np.float32(last + 1 - first) * np.float32(share)
        if t >= context:
            votes -= decisions[first]
