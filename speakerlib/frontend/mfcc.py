"""MFCCs as Kaldi's compute-mfcc-feats defines them."""

from functools import cache

import numpy as np

from speakerlib.errors import require
from speakerlib.frontend.framing import SIXTEEN_BIT_SCALE, Stretch
from speakerlib.frontend.settings import Mfcc
from speakerlib.kernels import cepstra
from speakerlib.kernels.buffers import aligned, scratch

_NO_SPECTRA = np.empty((0, 0), np.float32)


def _window(options: Mfcc) -> np.ndarray:
    angle = np.linspace(0, 2 * np.pi, options.window_size)
    hann = 0.5 - 0.5 * np.cos(angle)
    blackman = options.blackman_coeff
    return {
        "povey": hann**0.85,
        "hanning": hann,
        "hamming": 0.54 - 0.46 * np.cos(angle),
        "sine": np.sin(angle / 2),
        "rectangular": np.ones_like(angle),
        "blackman": blackman - 0.5 * np.cos(angle) + (0.5 - blackman) * np.cos(2 * angle),
    }[options.window_type].astype(np.float32)


def _mel_filters(options: Mfcc) -> np.ndarray:
    def mel(hertz: np.ndarray | float) -> np.ndarray:
        return 1127 * np.log1p(np.asarray(hertz) / 700)

    corners = np.linspace(mel(options.low_freq), mel(options.top_frequency), options.num_mel_bins + 2)
    bins = mel(np.arange(options.fft_size // 2) * options.sample_frequency / options.fft_size)
    filters = np.maximum(0, 1 - abs(bins - corners[1:-1, None]) / (corners[1] - corners[0]))
    require(filters.any(axis=1).all(), f"num_mel_bins={options.num_mel_bins} leaves a filter empty; use fewer")
    return filters.astype(np.float32)


def _liftered_dct(options: Mfcc) -> np.ndarray:
    order = np.arange(options.num_ceps)[:, None]
    bins = options.num_mel_bins
    dct = np.sqrt(np.where(order, 2, 1) / bins) * np.cos(np.pi / bins * (np.arange(bins) + 0.5) * order)
    if lifter := options.cepstral_lifter:
        dct *= 1 + 0.5 * lifter * np.sin(np.pi * order / lifter)
    return dct.astype(np.float32)


def _dither(options: Mfcc) -> np.ndarray:
    """One period of seeded noise, and as much of the next as sixteen frames can reach."""
    if not options.dither:
        return np.empty(0, np.float32)
    noise = np.random.default_rng(0).standard_normal(cepstra.DITHER_PERIOD, np.float32)
    noise *= options.dither
    return np.concatenate([noise, noise[: 16 * options.shift + options.window_size]])


def _bit_reversed_order(count: int) -> np.ndarray:
    order = np.zeros(1, np.int32)
    while len(order) < count:
        order = np.concatenate([2 * order, 2 * order + 1])
    return order


@cache
def _plan(options: Mfcc, with_dct: bool) -> tuple[int, tuple[object, ...]]:
    """The size of the scratch space, and the kernel's arguments that depend on the options alone."""
    bins = options.fft_size // 2
    twiddles = np.exp(-2j * np.pi * np.arange(2 * bins) / options.fft_size).astype(np.complex64)
    filters = _mel_filters(options)
    spans = np.array([(used[0], used[-1] + 1) for used in map(np.flatnonzero, filters)])
    arguments = (
        _dither(options),
        options.shift,
        _window(options),
        options.remove_dc_offset,
        options.preemphasis_coefficient,
        options.raw_energy,
        _bit_reversed_order(bins),
        twiddles.view(np.float32),
        filters,
        spans,
        _liftered_dct(options) if with_dct else np.eye(options.num_mel_bins, dtype=np.float32),
        options.use_energy and with_dct,
        options.energy_floor,
    )
    return cepstra.scratch_size(options.fft_size, options.shift, options.num_mel_bins), arguments


def mfcc_of_stretch(stretch: Stretch, spectra: np.ndarray = _NO_SPECTRA) -> np.ndarray:
    """A row of [cepstra, log energy] for each frame. The power of the lowest bins goes to the end of `spectra`."""
    scale = 1.0 if stretch.samples.dtype == np.int16 else SIXTEEN_BIT_SCALE
    return _rows(stretch, scale, spectra, with_dct=True)


def log_filterbank(samples: np.ndarray, options: Mfcc, scale: float) -> np.ndarray:
    """Returns what Kaldi's compute-fbank-feats makes of float32 samples times `scale`, in whole frames."""
    frames = max(0, 1 + (len(samples) - options.window_size) // options.shift)
    return _rows(Stretch(samples, 0, frames, options), scale, _NO_SPECTRA, with_dct=False)[:, :-1]


def _rows(stretch: Stretch, scale: float, spectra: np.ndarray, with_dct: bool) -> np.ndarray:
    options = stretch.options
    space, arguments = _plan(options, with_dct)
    rows = aligned((stretch.frames, (options.num_ceps if with_dct else options.num_mel_bins) + 1))
    sound = cepstra.mfcc(stretch.samples, scale, stretch.start, *arguments, scratch(space), spectra, rows)
    require(sound, "the audio holds samples that are NaN, infinite or huge")
    return rows
