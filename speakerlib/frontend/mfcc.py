"""MFCCs as Kaldi's compute-mfcc-feats defines them."""

from functools import cache

import numpy as np

from speakerlib.errors import require
from speakerlib.frontend.settings import Mfcc
from speakerlib.kernels import cepstra
from speakerlib.kernels.buffers import aligned, round_up, scratch

_SIXTEEN_BIT_SCALE = 32768.0


def _window(options: Mfcc) -> np.ndarray:
    angle = np.linspace(0, 2 * np.pi, options.window_size)
    hann, blackman = 0.5 - 0.5 * np.cos(angle), options.blackman_coeff
    return {
        "povey": hann**0.85,
        "hanning": hann,
        "hamming": 0.54 - 0.46 * np.cos(angle),
        "sine": np.sin(angle / 2),
        "rectangular": np.ones_like(angle),
        "blackman": blackman - 0.5 * np.cos(angle) + (0.5 - blackman) * np.cos(2 * angle),
    }[options.window_type].astype(np.float32)


def _mel_filters(options: Mfcc, fft_size: int) -> np.ndarray:
    def mel(hertz: np.ndarray | float) -> np.ndarray:
        return 1127 * np.log1p(np.asarray(hertz) / 700)

    corners = np.linspace(mel(options.low_freq), mel(options.top_frequency), options.num_mel_bins + 2)
    bins = mel(np.arange(fft_size // 2) * options.sample_frequency / fft_size)
    filters = np.maximum(0, 1 - abs(bins - corners[1:-1, None]) / (corners[1] - corners[0]))
    require(filters.any(axis=1).all(), f"num_mel_bins={options.num_mel_bins} leaves a filter empty; use fewer")
    return filters.astype(np.float32)


def _liftered_dct(options: Mfcc) -> np.ndarray:
    order, bins, lifter = np.arange(options.num_ceps)[:, None], options.num_mel_bins, options.cepstral_lifter
    dct = np.sqrt(np.where(order, 2, 1) / bins) * np.cos(np.pi / bins * (np.arange(bins) + 0.5) * order)
    return (dct * (1 + 0.5 * lifter * np.sin(np.pi * order / lifter) if lifter else 1)).astype(np.float32)


@cache
def _plan(options: Mfcc) -> tuple[int, tuple[object, ...]]:
    """The size of the scratch space, and the kernel's arguments that depend on the options alone."""
    fft_size = 1 << (options.window_size - 1).bit_length()
    reversed_order = np.zeros(1, np.int32)
    while len(reversed_order) < fft_size // 2:
        reversed_order = np.concatenate([2 * reversed_order, 2 * reversed_order + 1])
    twiddles = np.exp(-2j * np.pi * np.arange(fft_size // 2) / fft_size).astype(np.complex64).view(np.float32)
    filters = _mel_filters(options, fft_size)
    spans = np.array([(used[0], used[-1] + 1) for used in map(np.flatnonzero, filters)])
    framing = (
        options.shift,
        _window(options),
        options.remove_dc_offset,
        options.preemphasis_coefficient,
        options.raw_energy,
    )
    spectral = reversed_order, twiddles, filters, spans, _liftered_dct(options)
    space = cepstra.scratch_size(fft_size, options.shift, options.num_mel_bins)
    return space, (*framing, *spectral, options.use_energy, options.energy_floor)


def compute_mfcc(samples: np.ndarray, options: Mfcc) -> np.ndarray:
    """`aligned` rows of [cepstra, zeros, log energy], from int16 samples or float32 ones between -1 and 1."""
    size, shift = options.window_size, options.shift
    if options.snip_edges:
        count = max(0, 1 + (len(samples) - size) // shift)
    else:
        count = (len(samples) + shift // 2) // shift
        if count:
            samples = np.pad(samples, size + shift, "symmetric")[size + shift + shift // 2 - size // 2 :]
    scale = 1.0 if samples.dtype == np.int16 else _SIXTEEN_BIT_SCALE
    if options.dither:
        noise = np.random.default_rng(0).standard_normal(len(samples), np.float32)
        noise *= options.dither / scale
        samples = np.add(noise, samples, out=noise)
    (space, arguments), rows = _plan(options), aligned((count, round_up(options.num_ceps + 1, 16)))
    sound = cepstra.mfcc(np.ascontiguousarray(samples), scale, *arguments, scratch(space), rows)
    require(sound, "the audio holds samples that are NaN, infinite or huge")
    return rows
