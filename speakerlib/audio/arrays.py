"""Samples in memory, as soundfile, scipy, librosa, torchaudio and plain lists hold them."""

import array
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from speakerlib.audio.channels import MAX_CHANNELS
from speakerlib.audio.sound import TO_THE_END, Sound, finite
from speakerlib.errors import AudioError, require

_LOUDEST_FLOAT = 256  # Floats beyond this are integers that were converted without scaling.
_HIGHEST_RATE = 1e7


class Samples(Sound):
    def __init__(self, samples: object, rate: object) -> None:
        self._samples = _by_channel(_as_array(samples, "audio is a path, bytes, a binary file or an array of samples"))
        if not isinstance(rate, Real) or rate <= 1 or not rate < _HIGHEST_RATE:
            raise AudioError("an array of samples needs its sample_rate=, as a number of hertz")
        self.rate = float(rate)
        self.length, self.channels = self._samples.shape
        self._middle, self._full_scale = _value_range(self._samples)

    def blocks(self, first: int = 0, end: int = TO_THE_END) -> Iterator[np.ndarray]:
        wanted = self._samples[first:end]
        for start in range(0, len(wanted), self.block_size):
            block = wanted[start : start + self.block_size]
            if block.dtype != np.int16:
                with np.errstate(over="ignore"):
                    block = block.astype(np.float32)
                block -= self._middle
                block /= self._full_scale
            yield finite(block)


def checked_chunk(samples: object) -> np.ndarray:
    """Returns a chunk of a live stream as (samples, channels). It is not scaled, as a quiet chunk hides its range."""
    chunk = _as_array(samples, "a chunk is an array of numbers")
    if chunk.ndim == 1:
        chunk = chunk[:, None]
    problem = f"a chunk is numbers as (samples,) or (samples, channels), not {chunk.dtype} as {chunk.shape}"
    require(chunk.ndim == 2 and 1 <= chunk.shape[1] <= MAX_CHANNELS, problem, AudioError)
    return finite(chunk.astype(np.float32, copy=False)) if chunk.dtype.kind == "f" else chunk


def _is_raw_buffer(samples: Any) -> bool:
    """Returns whether these are bytes of no stated sample type, which NumPy would take for 8-bit samples."""
    try:
        return not isinstance(samples, np.ndarray | array.array) and memoryview(samples).itemsize == 1
    except TypeError:
        return False


def _as_array(samples: Any, expected: str) -> np.ndarray:
    problem = f"{expected}, not this {type(samples).__name__}"
    remedy = "wrap raw bytes with their sample type, as in numpy.frombuffer(data, 'int16').reshape(-1, channels)"
    require(not _is_raw_buffer(samples), f"{problem}; {remedy}", AudioError)
    try:
        if hasattr(samples, "detach"):  # A tensor may have a gradient, or lie on a GPU.
            samples = samples.detach().cpu().numpy()
        values = np.asarray(samples)
    except (TypeError, ValueError) as error:
        hint = "; pass the samples and the sample_rate apart" if isinstance(samples, tuple) else f" ({error})"
        raise AudioError(problem + hint) from None
    require(values.ndim > 0 and values.dtype.kind in "fiu", f"{problem} of {values.dtype}", AudioError)
    return values


def _by_channel(values: np.ndarray) -> np.ndarray:
    """Returns the values as (samples, channels)."""
    shape = values.shape
    if values.ndim == 3 and len(values) == 1:  # A batch of one.
        values = values[0]
    if values.ndim == 1:
        values = values[:, None]
    if values.ndim == 2 and not 1 <= values.shape[1] <= MAX_CHANNELS:
        values = values.T
    require(
        values.ndim == 2 and 1 <= values.shape[1] <= MAX_CHANNELS,
        f"expected (samples,), (samples, channels) or (channels, samples), up to {MAX_CHANNELS} channels, not {shape}",
        AudioError,
    )
    return values


def _value_range(samples: np.ndarray) -> tuple[float, float]:
    """Returns the value of silence, and the distance from there to full scale."""
    kind = samples.dtype.kind
    if kind != "f" and samples.itemsize <= 2:
        half = 2.0 ** (8 * samples.itemsize - 1)
        return (half if kind == "u" else 0.0), half
    if kind == "u":
        raise AudioError(f"the range of {samples.dtype} samples is unclear; pass signed integers or floats")
    # Wide types often hold narrower samples. Taken at the type's full range, those would be silence.
    peak = max(float(samples.max(initial=0)), -float(samples.min(initial=0)))
    if kind == "f" and not _LOUDEST_FLOAT < peak <= 2**31:
        return 0.0, 1.0
    if peak <= 2**17:  # Sums of 16-bit samples overshoot a little.
        return 0.0, 2.0**15
    shifted_up = kind == "i" and not np.bitwise_or.reduce(samples, axis=None) & 0xFF
    return 0.0, (2.0**23 if peak <= 2**23 and not shifted_up else 2.0**31)
