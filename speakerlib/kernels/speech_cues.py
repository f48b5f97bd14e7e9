"""What tells speech from other sounds, measured on power spectra with one frame in each lane.

Spectra and cues are tracks: rows that run along time, so a load a few floats back gives the earlier frames.
No cue depends on later frames, only the level depends on the gain, and digital silence gives zeros.
"""

import math

from speakerlib.kernels.common import log, zeros
from speakerlib.kernels.jit import In, Out, inline, kernel
from speakerlib.kernels.simd import LANES, Pointer, Vector, address, fma, load, maximum, minimum, store

CUES = 5
LEVEL, PITCH, CHANGE, HELD, MOVEMENT = range(CUES)

# Each of these cues compares a frame with the one so many frames before it.
CHANGE_LAG = 3
MOVEMENT_LAG = 12
HELD_LAG = 32
HISTORY = 48  # Earlier frames that come before the new ones in each track of the spectra.

PERIODS_AT_ONCE = 4
_TINY = 1e-7
_DECIBELS = 10 / math.log(10)


@inline
def _sum_of_bins(bins: Pointer, stride: int, first: int, last: int) -> Vector:
    total = zeros()
    for k in range(first, last):
        total = total + load(bins + k * stride, LANES)
    return total


@inline
def _sum_three_frames(track: Pointer, length: int) -> None:
    """In place, from the second vector on."""
    for t in range(length - LANES, 0, -LANES):
        store(track + t, load(track + t, LANES) + load(track + (t - 1), LANES) + load(track + (t - 2), LANES))


@inline
def _band_level(spectra: Pointer, length: int, first: int, last: int, level: Pointer) -> None:
    """In decibels above digital silence, over three frames."""
    for t in range(0, length, LANES):
        store(level + t, _sum_of_bins(spectra + t, length, first, last))
    _sum_three_frames(level, length)
    for t in range(LANES, length, LANES):
        store(level + t, log(fma(load(level + t, LANES), 1 / _TINY, 1.0)) * _DECIBELS)


@inline
def _ripple(power: Pointer, length: int, reach: int, ripple: Pointer) -> None:
    """How far a bin stands out from its neighbours, over three frames. Noise of any colour ripples alike."""
    for t in range(0, length, LANES):
        around = _sum_of_bins(power + t, length, -reach, reach + 1) * (1 / (2 * reach + 1))
        store(ripple + t, (load(power + t, LANES) - around) / (around + _TINY))
    _sum_three_frames(ripple, length)


@inline
def _pitch(ripples: Pointer, stride: int, combs: In) -> Vector:
    """How well the best of the combs fits the ripple."""
    periods, bins = combs.shape
    best = zeros()
    for period in range(0, periods, PERIODS_AT_ONCE):
        comb = address(combs) + period * bins
        a = b = c = d = zeros()
        for k in range(bins):
            ripple = load(ripples + k * stride, LANES)
            a = fma(ripple, comb[k], a)
            b = fma(ripple, comb[k + bins], b)
            c = fma(ripple, comb[k + 2 * bins], c)
            d = fma(ripple, comb[k + 3 * bins], d)
        best = maximum(best, maximum(maximum(a, b), maximum(c, d)))
    return best


@inline
def _change(power: Pointer, stride: int, bins: int) -> Vector:
    """The share of the power that lies in other bins than it did a moment ago."""
    earlier = power + -CHANGE_LAG
    scale = 1.0 / (_sum_of_bins(power, stride, 0, bins) + _TINY)
    earlier_scale = 1.0 / (_sum_of_bins(earlier, stride, 0, bins) + _TINY)
    moved = zeros()
    for k in range(bins):
        gain = load(power + k * stride, LANES) * scale - load(earlier + k * stride, LANES) * earlier_scale
        moved = moved + maximum(gain, 0.0)
    return moved


@inline
def _held(ripples: Pointer, stride: int, bins: int) -> Vector:
    """The ripple's likeness to that of a syllable ago: 1 if the same harmonics still sound."""
    shared = total = zeros()
    for k in range(bins):
        now = load(ripples + k * stride, LANES)
        earlier = load(ripples + (k * stride - HELD_LAG), LANES)
        shared = fma(now, earlier, shared)
        total = total + fma(now, now, earlier * earlier)
    return 2.0 * shared / (total + _TINY)


@inline
def _movement(levels: Pointer, stride: int, bands: int) -> Vector:
    """Decibels by which one band rose while another fell. A sound that only swells or fades has none."""
    rise = fall = zeros()
    for band in range(bands):
        step = load(levels + band * stride, LANES) - load(levels + (band * stride - MOVEMENT_LAG), LANES)
        rise = maximum(rise, step)
        fall = maximum(fall, 0.0 - step)
    return minimum(rise, fall)


@kernel
def measure(spectra: In, first_bin: int, reach: int, combs: In, edges: In, work: Out, cues: Out) -> None:
    """Writes a track for each cue, for the frames that follow the HISTORY in `spectra`. Tracks are padded to 16.

    `combs` weighs the bins from `first_bin` on, for each pitch period. A bin's neighbours lie within `reach` of it.
    `edges` bound the formant bands. `work` has a track for each of those bins and edges.
    """
    length = spectra.shape[1]
    bins = combs.shape[1]
    bands = len(edges) - 1
    power = address(spectra) + first_bin * length
    ripples = address(work)
    band_levels = ripples + bins * length
    level = band_levels + bands * length

    for k in range(bins):
        _ripple(power + k * length, length, reach, ripples + k * length)
    for band in range(bands):
        _band_level(address(spectra), length, edges[band], edges[band + 1], band_levels + band * length)
    _band_level(power, length, 0, bins, level)

    stride = cues.shape[1]
    for t in range(HISTORY, length, LANES):
        target = address(cues) + (t - HISTORY)
        store(target + LEVEL * stride, load(level + t, LANES))
        store(target + PITCH * stride, _pitch(ripples + t, length, combs))
        store(target + CHANGE * stride, _change(power + t, length, bins))
        store(target + HELD * stride, _held(ripples + t, length, bins))
        store(target + MOVEMENT * stride, _movement(band_levels + t, length, bands))
