"""From samples to MFCCs, with one frame in each lane: every step, the FFT too, is plain vector arithmetic."""

from typing import Any

import numpy as np

from speakerlib.kernels.common import carve_floats, carve_words, log, padded, zeros
from speakerlib.kernels.jit import In, Out, inline, kernel
from speakerlib.kernels.simd import LANES, Pointer, Vector, address, fma, load, maximum, store, transpose

_EPSILON = float(np.finfo(np.float32).eps)
DITHER_PERIOD = 1 << 20  # Samples after which the dither repeats.
_LOUDEST = 1e12  # Keeps a frame's energy inside float32.


def scratch_size(fft_size: int, shift: int, bins: int) -> int:
    return 4 * LANES * (3 * fft_size + shift + 2 * bins + 4 * LANES)


@inline
def _row(rows: Pointer, number: int) -> Vector:
    return load(rows + number * LANES, LANES)


@inline
def _rotate(real: Vector, imaginary: Vector, twiddle: Pointer) -> tuple[Vector, Vector]:
    return fma(real, twiddle[0], imaginary * -twiddle[1]), fma(real, twiddle[1], imaginary * twiddle[0])


@inline
def _fft(points: Pointer, count: int, twiddles: Pointer) -> None:
    """In place, on `count` (real, imaginary) pairs of rows in bit-reversed order."""
    half = 1
    while half < count:
        for k in range(half):
            twiddle = twiddles + 2 * k * (count // half)
            for i in range(k, count, 2 * half):
                low, high = points + 2 * i * LANES, points + 2 * (i + half) * LANES
                real, imaginary = _rotate(_row(high, 0), _row(high, 1), twiddle)
                low_real, low_imaginary = _row(low, 0), _row(low, 1)
                store(low, low_real + real)
                store(low + LANES, low_imaginary + imaginary)
                store(high, low_real - real)
                store(high + LANES, low_imaginary - imaginary)
        half *= 2


@inline
def _power_spectrum(points: Pointer, count: int, twiddles: Pointer, power: Pointer) -> None:
    """Of the real signal whose even and odd samples were transformed as one complex signal."""
    for k in range(count):
        mirror = (count - k) & (count - 1)
        a, b, c, d = (
            _row(points, 2 * k),
            _row(points, 2 * k + 1),
            _row(points, 2 * mirror),
            _row(points, 2 * mirror + 1),
        )
        odd_real, odd_imaginary = _rotate(b + d, c - a, twiddles + 2 * k)
        real, imaginary = a + c + odd_real, b - d + odd_imaginary
        store(power + k * LANES, fma(real, real, imaginary * imaginary) * 0.25)


@inline
def _weighted_sum(rows: Pointer, weights: Any, output: int, first: int, last: int) -> Vector:
    total = zeros()
    for i in range(first, last):
        total = fma(_row(rows, i), address(weights)[output * weights.shape[1] + i], total)
    return total


@inline
def _scale(samples: Pointer, count: int, factor: float, scaled: Pointer) -> bool:
    """False if a sample is NaN or huge."""
    sound = True
    for i in range(count):
        scaled[i] = value = np.float32(samples[i]) * np.float32(factor)
        sound &= bool(abs(value) < np.float32(_LOUDEST))
    return sound


@inline
def _dither(samples: Pointer, count: int, noise: Pointer) -> None:
    for i in range(count):
        samples[i] += noise[i]


@kernel
def mfcc(
    samples: In,
    scale: float,
    start: int,
    noise: In,
    shift: int,
    window: In,
    remove_dc: bool,
    preemphasis: float,
    raw_energy: bool,
    reversed_order: In,
    twiddles: In,
    filters: In,
    spans: In,
    transform: In,
    use_energy: bool,
    energy_floor: float,
    scratch: Out,
    result: Out,
) -> bool:
    """Writes each frame's cepstra and, last in its row, the log energy. `result` is `aligned`.

    `noise` is the dither, if any, and `start` is the first sample's number in the recording.
    twiddles[k] is exp(-2 pi i k / FFT size), and filter b is zero outside spans[b]. Returns False if
    `samples` times `scale` holds a value that is NaN or huge.
    """
    length, count, width = len(window), len(reversed_order), result.shape[1]
    signal, free = carve_floats(address(scratch), max(2 * count, LANES) * LANES)
    points, free = carve_floats(free, 2 * count * LANES)
    bands, free = carve_floats(free, len(filters) * LANES)
    cepstra, free = carve_floats(free, padded(width, LANES) * LANES)
    offsets, free = carve_words(free, LANES)
    scaled, free = carve_floats(free, (LANES - 1) * shift + length)
    for first in range(0, len(result), LANES):
        present = min(LANES, len(result) - first)
        span = (present - 1) * shift + length
        if not _scale(address(samples) + first * shift, span, scale, scaled):
            return False
        if len(noise):
            _dither(scaled, span, address(noise) + (start + first * shift) % DITHER_PERIOD)
        for lane in range(LANES):
            offsets[lane] = min(lane, present - 1) * shift
        for i in range(0, length, LANES):
            transpose(scaled + i, offsets, signal + i * LANES)

        mean = zeros()
        for i in range(length if remove_dc else 0):
            mean = mean + _row(signal, i)
        mean = mean / length
        energy, previous = zeros(), _row(signal, 0) - mean
        for i in range(2 * count):
            windowed = zeros()
            if i < length:
                sample = _row(signal, i) - mean
                windowed = fma(previous, -preemphasis, sample) * address(window)[i]
                measured = sample if raw_energy else windowed
                energy, previous = fma(measured, measured, energy), sample
            store(points + (2 * address(reversed_order)[i >> 1] + (i & 1)) * LANES, windowed)

        _fft(points, count, address(twiddles))
        _power_spectrum(points, count, address(twiddles), signal)
        for band in range(len(filters)):
            total = _weighted_sum(signal, filters, band, spans[band, 0], spans[band, 1])
            store(bands + band * LANES, log(maximum(total, _EPSILON)))
        for c in range(len(transform)):
            store(cepstra + c * LANES, _weighted_sum(bands, transform, c, 0, len(filters)))
        for c in range(width, padded(width, LANES)):
            store(cepstra + c * LANES, zeros())
        store(cepstra + (width - 1) * LANES, log(maximum(energy, _EPSILON)))
        if use_energy:
            store(cepstra, log(maximum(energy, max(_EPSILON, energy_floor))))

        for lane in range(LANES):
            offsets[lane] = lane * LANES
        for c in range(0, width, LANES):
            transpose(cepstra + c * LANES, offsets, cepstra + c * LANES)
        # The last store to a row spills into the next row, which is written later.
        for lane in range(present):
            for c in range(0, width, LANES):
                store(address(result) + ((first + lane) * width + c), _row(cepstra, c + lane))
    return True
