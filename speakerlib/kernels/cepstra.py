"""From samples to MFCCs, with one frame in each lane: every step, the FFT too, is plain vector arithmetic."""

from typing import Any

import numpy as np

from speakerlib.kernels.common import carve_floats, carve_words, log, padded, zeros
from speakerlib.kernels.jit import NATIVE_LANES, In, Out, inline, kernel
from speakerlib.kernels.simd import (
    LANES,
    Pointer,
    Vector,
    address,
    fma,
    load,
    maximum,
    store,
    transpose,
    transpose_four,
)

_EPSILON = float(np.finfo(np.float32).eps)
DITHER_PERIOD = 1 << 20  # Samples after which the dither repeats.
_LOUDEST = 1e12  # Keeps a frame's energy inside float32.
_POINT = 2 * LANES  # Floats in a point of the FFT: a row of real parts, and one of imaginary parts.

Complex = tuple[Vector, Vector]
Twiddle = tuple[float, float]


def scratch_size(fft_size: int, shift: int, bins: int) -> int:
    return 4 * LANES * (3 * fft_size + shift + 2 * bins + 4 * LANES)


@inline
def _row(rows: Pointer, number: int) -> Vector:
    return load(rows + number * LANES, LANES)


@inline
def _rotate(value: Complex, twiddle: Twiddle) -> Complex:
    real, imaginary = value
    cosine, sine = twiddle
    return fma(real, cosine, imaginary * -sine), fma(real, sine, imaginary * cosine)


@inline
def _twiddle(twiddles: Pointer, k: int) -> Twiddle:
    return twiddles[2 * k], twiddles[2 * k + 1]


@inline
def _point(points: Pointer, number: int) -> Complex:
    """One register's worth of lanes, so that four points fit the registers."""
    return load(points + number * _POINT, NATIVE_LANES), load(points + (number * _POINT + LANES), NATIVE_LANES)


@inline
def _set_point(points: Pointer, number: int, value: Complex) -> None:
    store(points + number * _POINT, value[0])
    store(points + (number * _POINT + LANES), value[1])


@inline
def _butterfly(low: Complex, high: Complex, twiddle: Twiddle) -> tuple[Complex, Complex]:
    real, imaginary = _rotate(high, twiddle)
    return (low[0] + real, low[1] + imaginary), (low[0] - real, low[1] - imaginary)


@inline
def _two_stages(points: Pointer, gap: int, first: Twiddle, even: Twiddle, odd: Twiddle) -> None:
    """On four points that lie `gap` apart."""
    a, b = _butterfly(_point(points, 0), _point(points, gap), first)
    c, d = _butterfly(_point(points, 2 * gap), _point(points, 3 * gap), first)
    a, c = _butterfly(a, c, even)
    b, d = _butterfly(b, d, odd)
    _set_point(points, 0, a)
    _set_point(points, gap, b)
    _set_point(points, 2 * gap, c)
    _set_point(points, 3 * gap, d)


@inline
def _fft(points: Pointer, count: int, twiddles: Pointer) -> None:
    """In place, on `count` points in bit-reversed order. Two stages share each pass over memory."""
    gap = 1
    while 4 * gap <= count:
        step = count // (2 * gap)
        for k in range(gap):
            first = _twiddle(twiddles, 2 * k * step)
            even = _twiddle(twiddles, k * step)
            odd = _twiddle(twiddles, (k + gap) * step)
            for i in range(k, count, 4 * gap):
                for lane in range(0, LANES, NATIVE_LANES):
                    _two_stages(points + (i * _POINT + lane), gap, first, even, odd)
        gap *= 4
    if gap < count:
        for k in range(gap):
            for lane in range(0, LANES, NATIVE_LANES):
                pair = points + (k * _POINT + lane)
                low, high = _butterfly(_point(pair, 0), _point(pair, gap), _twiddle(twiddles, 2 * k))
                _set_point(pair, 0, low)
                _set_point(pair, gap, high)


@inline
def _power(point: Complex, mirror: Complex, twiddle: Twiddle) -> Vector:
    odd = _rotate((point[1] + mirror[1], mirror[0] - point[0]), twiddle)
    real = point[0] + mirror[0] + odd[0]
    imaginary = point[1] - mirror[1] + odd[1]
    return fma(real, real, imaginary * imaginary) * 0.25


@inline
def _power_spectrum(points: Pointer, count: int, twiddles: Pointer, power: Pointer) -> None:
    """Of the real signal whose even and odd samples were transformed as one complex signal."""
    for k in range(count // 2 + 1):
        other = (count - k) & (count - 1)
        for lane in range(0, LANES, NATIVE_LANES):
            low = _point(points + lane, k)
            high = _point(points + lane, other)
            store(power + (k * LANES + lane), _power(low, high, _twiddle(twiddles, k)))
            store(power + (other * LANES + lane), _power(high, low, _twiddle(twiddles, other)))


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


@inline
def _spread(samples: Pointer, offsets: Pointer, length: int, rows: Pointer) -> None:
    """Puts the frame that starts at each offset in a lane."""
    for i in range(0, length, 4):
        transpose_four(samples + i, offsets, rows + i * LANES)


@inline
def _mean(rows: Pointer, count: int) -> Vector:
    total = zeros()
    for i in range(count):
        total = total + _row(rows, i)
    return total / count


@inline
def _windowed(
    signal: Pointer, mean: Vector, preemphasis: float, window: In, raw_energy: bool, order: In, points: Pointer
) -> Vector:
    """Writes the FFT's input, two samples to a point in the given order, and returns the frames' energy."""
    energy = zeros()
    previous = _row(signal, 0) - mean
    for i in range(2 * len(order)):
        windowed = zeros()
        if i < len(window):
            sample = _row(signal, i) - mean
            windowed = fma(previous, -preemphasis, sample) * address(window)[i]
            measured = sample if raw_energy else windowed
            energy = fma(measured, measured, energy)
            previous = sample
        store(points + (2 * address(order)[i >> 1] + (i & 1)) * LANES, windowed)
    return energy


@inline
def _write_rows(columns: Pointer, width: int, frames: int, offsets: Pointer, result: Pointer) -> None:
    """From a frame in each lane to a frame in each row. The last store to a row spills into the next."""
    for lane in range(LANES):
        offsets[lane] = lane * LANES
    for c in range(0, width, LANES):
        transpose(columns + c * LANES, offsets, columns + c * LANES)
    for lane in range(frames):
        for c in range(0, width, LANES):
            store(result + (lane * width + c), _row(columns, c + lane))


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
    spectra: Out,
    result: Out,
) -> bool:
    """Writes each frame's cepstra and, last in its row, the log energy. `result` is `aligned`.

    Each row of `spectra` takes one bin's power in its last columns, which are padded to 16.
    `noise` is the dither, if any, and `start` is the first sample's number in the recording.
    twiddles[k] is exp(-2 pi i k / FFT size), and filter b is zero outside spans[b]. Returns False if
    `samples` times `scale` holds a value that is NaN or huge.
    """
    length = len(window)
    count = len(reversed_order)
    width = result.shape[1]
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
        _spread(scaled, offsets, length, signal)

        mean = _mean(signal, length) if remove_dc else zeros()
        energy = _windowed(signal, mean, preemphasis, window, raw_energy, reversed_order, points)
        _fft(points, count, address(twiddles))
        _power_spectrum(points, count, address(twiddles), signal)
        column = spectra.shape[1] - padded(len(result), LANES) + first
        for k in range(len(spectra)):
            store(address(spectra) + (k * spectra.shape[1] + column), _row(signal, k))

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
        _write_rows(cepstra, width, present, offsets, address(result) + first * width)
    return True
