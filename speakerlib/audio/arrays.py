"""Samples in memory, as soundfile, scipy, librosa, torchaudio and plain lists hold them."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from speakerlib.audio.channels import MAX_CHANNELS
from speakerlib.audio.sound import TO_THE_END, Sound, finite
from speakerlib.errors import AudioError, require

_LOUDEST_FLOAT = 256  # Floats beyond this are integers that were converted without scaling.


class Samples(Sound):
    def __init__(self, samples: object, rate: object) -> None:
        self._samples = _by_channel(_as_array(samples))
        if not (isinstance(rate, Real) and 0 < float(rate) < 1e7):
            raise AudioError("an array of samples needs its sample_rate=, as a number")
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


def _as_array(samples: Any) -> np.ndarray:
    expected = "audio is a path, bytes, a binary file or an array of samples"
    try:
        if hasattr(samples, "detach"):  # A tensor, which may have a gradient or lie on a GPU.
            samples = samples.detach().cpu().numpy()
        array = np.asarray(samples)
    except (TypeError, ValueError) as error:
        hint = "; pass the samples and the sample_rate apart" if isinstance(samples, tuple) else f" ({error})"
        raise AudioError(f"{expected}, not this {type(samples).__name__}{hint}") from None
    numbers = array.ndim > 0 and array.dtype.kind in "fiu"
    require(numbers, f"{expected}, not this {type(samples).__name__} of {array.dtype}", AudioError)
    return array


def _by_channel(array: np.ndarray) -> np.ndarray:
    """As (samples, channels)."""
    shape = array.shape
    if array.ndim == 3 and len(array) == 1:  # A batch of one.
        array = array[0]
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim == 2 and not 1 <= array.shape[1] <= MAX_CHANNELS:
        array = array.T
    require(
        array.ndim == 2 and 1 <= array.shape[1] <= MAX_CHANNELS,
        f"expected (samples,), (samples, channels) or (channels, samples), up to {MAX_CHANNELS} channels, not {shape}",
        AudioError,
    )
    return array


def _value_range(samples: np.ndarray) -> tuple[float, float]:
    """The value of silence, and the distance from there to full scale."""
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
