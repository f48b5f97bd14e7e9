"""Tells one voice on several channels from the sides of a call.

Microphones that record one voice differ in delay, polarity, gain, colour, echo and noise, so their samples need not
correlate. Their spectrograms still show the same harmonics at the same times, and they are loud together.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speakerlib.audio.gaps import is_gap
from speakerlib.audio.sound import Blocks, Sound, as_floats
from speakerlib.errors import AudioError, require

MAX_CHANNELS = 64
Side = tuple[int, ...]  # The channels whose mean is one voice.

_HOP = 0.032  # Seconds between frames, which are twice as long.
_BAND = (150, 3400)  # Hz
_REACH = 12  # Frames: about a syllable, and the longest delay between channels.
_COPY = 0.95  # Channels whose samples agree this well are copies, and are averaged.
_SYLLABLE_DB = 4  # How far a syllable stands above the dips before and after it.
_FEWEST_SYLLABLE_FRAMES = 6
_STRAY_SYLLABLES = 2e-4  # The share of frames in which hiss may stand that high by chance.
_UNUSED_DB = 40  # A channel this far below the loudest voice holds only leakage.
_SAME_DETAIL = 0.12  # The correlation of spectral detail that unrelated channels stay below...
_CHANCE = 1.2  # ...and what they may reach by chance, times the root of the number of frames.
_ALONE_DB = 10  # How far the other channel falls behind during one side's turn.
_TALKING_DB = 12  # How far below its peak a channel is still talking.
_FEWEST_TURN_FRAMES = 25
_PAUSE_DB = 25  # How far below its peak a channel is pausing.
_FEWEST_DUB_PAUSE_FRAMES = 60
_DUB_CORRELATION = 0.7  # Of the times at which two tracks talk.
_CLEARLY_BETTER = 1.1
_QUIET = 1e-5  # The power of a steady sound that cannot hide a voice: 50 dB below full scale.
_TINY = 1e-14
_DIALOGUE_SPEAKERS = (("FC",), ("FL", "FR"))  # The centre carries the dialogue. If it is unused, the front pair does.


def mixed(blocks: Blocks, side: Sequence[int]) -> Iterator[np.ndarray]:
    """Yields the mean of these channels, as (samples,)."""
    for block in blocks:
        if len(side) == 1 or is_gap(block):
            yield block[:, side[0]]
        else:
            weights = np.zeros(block.shape[1], np.float32)
            weights[list(side)] = 1 / len(side)
            yield as_floats(block) @ weights


class Survey:
    """Gathers evidence on how a recording's channels are related, block by block."""

    def __init__(self, sound: Sound) -> None:
        channels = sound.channels
        require(channels <= MAX_CHANNELS, f"it has {channels} channels; choose one with channel=N", AudioError)
        self._rate = sound.rate
        self._layouts = sound.layouts
        self._products = np.zeros((channels, channels))  # Of the samples' slopes, which hum and offsets hardly affect.
        self._details = np.zeros((_REACH + 1, channels, channels))  # Products of spectral detail, for each delay.
        self._frames = 0
        self._syllable_frames = np.zeros(channels)
        self._clarity = np.zeros(channels)  # The summed height of the syllables, which noise and echo lower.
        self._powers: list[np.ndarray] = []  # Each (channels, frames).

    def watching(self, blocks: Blocks) -> Iterator[np.ndarray]:
        for block in blocks:
            self.add(block)
            yield block

    def add(self, block: np.ndarray) -> None:
        if is_gap(block):
            return
        samples = as_floats(np.ascontiguousarray(block.T))
        slopes = np.diff(samples)
        products = np.array([[one @ other for other in slopes] for one in slopes], np.float64)
        require(np.isfinite(products).all(), "it holds samples that are huge", AudioError)
        self._products += products
        if _copies(products).all() or len(block) < (_REACH + 2) * _HOP * self._rate or self._rate < 4 * _BAND[0]:
            return
        spectra = _spectra(samples, self._rate)
        self._frames += spectra.shape[1]
        heights = _syllable_heights(spectra)
        self._syllable_frames += (heights > _SYLLABLE_DB).sum(axis=1)
        self._clarity += np.maximum(heights - _SYLLABLE_DB, 0).sum(axis=1)
        self._powers.append(spectra.sum(axis=2))
        detail = _detail(spectra)
        for delay in range(_REACH + 1):
            earlier = detail[:, : detail.shape[1] - delay].reshape(len(detail), -1)
            later = detail[:, delay:].reshape(len(detail), -1)
            self._details[delay] += np.einsum("ik,jk->ij", earlier, later)

    def sides(self) -> list[Side]:
        """Returns a side for each voice, in the order of the channels."""
        copies = _copies(self._products)
        best: list[int] = []
        for channel in self._dialogue_channels(self._channels_in_use()):
            for place, other in enumerate(best):
                if not copies[channel, other] and self._is_dub(channel, other):
                    break
                if copies[channel, other] or self._are_one_voice(channel, other):
                    if self._clarity[channel] > _CLEARLY_BETTER * self._clarity[other]:
                        best[place] = channel
                    break
            else:
                best.append(channel)
        return sorted(tuple(np.flatnonzero(copies[channel]).tolist()) for channel in best)

    def _dialogue_channels(self, in_use: list[int]) -> list[int]:
        """Returns these channels, without those that a surround layout keeps for music and effects."""
        unwanted: set[int] = set()
        first = 0
        for layout in self._layouts:
            speakers = {channel: name for channel, name in enumerate(layout, first) if channel in in_use}
            first += len(layout)
            if len(layout) <= 2 or self._are_separate_microphones(list(speakers)):
                continue
            for names in _DIALOGUE_SPEAKERS:
                if any(name in names for name in speakers.values()):
                    unwanted.update(channel for channel, name in speakers.items() if name not in names)
                    break
        return [channel for channel in in_use if channel not in unwanted]

    def _are_separate_microphones(self, channels: list[int]) -> bool:
        """Returns whether the first channels all take turns. Encoders label a meeting's microphones as surround too."""
        if len(channels) < 2:
            return False
        powers = self._smoothed_powers()
        return all(_take_turns(powers[list(pair)]) for pair in combinations(channels[:3], 2))

    def _channels_in_use(self) -> list[int]:
        """Returns the channels with syllables. An unused input may hiss or hum at any level, but steadily."""
        loudest = [int(self._products.diagonal().argmax())]
        if not self._powers or _copies(self._products).all():
            return loudest
        peaks = _peaks(self._smoothed_powers())
        has_syllables = self._syllable_frames >= _FEWEST_SYLLABLE_FRAMES + _STRAY_SYLLABLES * self._frames
        if not has_syllables.any():
            has_syllables = peaks > _QUIET
        audible = peaks > peaks.max(where=has_syllables, initial=0) * 10 ** (-_UNUSED_DB / 10)
        return np.flatnonzero(has_syllables & audible).tolist() or loudest

    def _smoothed_powers(self) -> np.ndarray:
        """Returns the mean power over each syllable's length, so that an echo is as loud as its source."""
        return sliding_window_view(np.hstack(self._powers), _REACH, axis=1).mean(axis=2)

    def _delay_between(self, one: int, other: int) -> int | None:
        """Returns the frames by which the other channel is late, or None if the two share no sound."""
        # Products for each delay of the other channel, from -_REACH up.
        shared = np.concatenate([self._details[:0:-1, other, one], self._details[:, one, other]])
        correlation = shared.max() / np.sqrt(self._details[0, one, one] * self._details[0, other, other] + _TINY**2)
        is_chance = correlation < max(_SAME_DETAIL, _CHANCE / np.sqrt(self._frames))
        return None if is_chance else int(shared.argmax()) - _REACH

    def _are_one_voice(self, one: int, other: int) -> bool:
        delay = self._delay_between(one, other)
        if delay is None:
            return False
        # Each side of a call may leak into the other, which relates them too.
        powers = self._smoothed_powers()[[one, other]]
        powers[1] = np.roll(powers[1], -delay)
        return not _take_turns(powers)

    def _is_dub(self, one: int, other: int) -> bool:
        """Returns whether two tracks hold different voices that talk and pause at the same times."""
        tracks = [number for number, layout in enumerate(self._layouts) for _ in layout]
        if len(self._layouts) < 2 or tracks[one] == tracks[other] or self._delay_between(one, other) is not None:
            return False
        powers = self._smoothed_powers()[[one, other]]
        talking = powers > _peaks(powers)[:, None] * 10 ** (-_PAUSE_DB / 10)
        shared_pauses = np.count_nonzero(~talking.any(axis=0))
        return bool(shared_pauses >= _FEWEST_DUB_PAUSE_FRAMES and np.corrcoef(talking)[0, 1] > _DUB_CORRELATION)


def _peaks(powers: np.ndarray) -> np.ndarray:
    """Returns each channel's greatest power, but for a few knocks."""
    ignored = min(_FEWEST_TURN_FRAMES, powers.shape[1] // 8)
    return np.sort(powers)[:, -1 - ignored]


def _take_turns(powers: np.ndarray) -> bool:
    """Returns whether each of two channels talks alone for a while."""
    levels = 10 * np.log10(powers / _peaks(powers)[:, None])
    alone = (levels > -_TALKING_DB) & (levels > levels[::-1] + _ALONE_DB)
    return bool(alone.sum(axis=1).min() >= _FEWEST_TURN_FRAMES)


def _copies(products: np.ndarray) -> np.ndarray:
    """Returns whether each pair of channels is nearly equal."""
    energies = products.diagonal()
    return 2 * products >= _COPY * (energies + energies[:, None])


def _spectra(samples: np.ndarray, rate: float) -> np.ndarray:
    """Returns the power in the band of speech, as (channels, frames, bins)."""
    # Sums of neighbours lower the rate to about 8 kHz. What they fold into the band is alike on all channels.
    step = max(1, int(rate // 8000))
    end = samples.shape[1] - step + 1
    sums = np.add.reduce([samples[:, offset : end + offset : step] for offset in range(step)])
    hop = 32 * max(1, round(_HOP * rate / step / 32))  # A length that the FFT is quick at.
    frames = sliding_window_view(sums, 2 * hop, axis=1)[:, ::hop]
    window = np.hanning(2 * hop).astype(np.float32) * (2 / step)
    low, high = (int(hertz * 2 * hop * step / rate) for hertz in _BAND)
    return np.abs(np.fft.rfft(frames * window, norm="forward")[..., low:high]) ** 2 + _TINY


def _syllable_heights(spectra: np.ndarray) -> np.ndarray:
    """Returns how far each frame stands above the dips on both sides, in dB. Steady sounds have little height.

    It is the mean over bands, since moving formants raise and lower those even in a voice of even loudness.
    """
    levels = 10 * np.log10(np.add.reduceat(spectra, np.arange(0, spectra.shape[2] - 8, 16), axis=2))
    padded = np.pad(levels, ((0, 0), (_REACH, _REACH), (0, 0)), "edge")
    dips = sliding_window_view(padded, _REACH + 1, axis=1).min(axis=3)
    return (levels - np.maximum(dips[:, :-_REACH], dips[:, _REACH:])).mean(axis=2)


def _detail(spectra: np.ndarray) -> np.ndarray:
    """Returns the harmonics, without hum and without the loudness and formants that any two voices share."""
    compressed = np.sqrt(np.sqrt(spectra))
    ripple = compressed[..., 2:-2] - (compressed[..., :-4] + compressed[..., 4:]) / 2
    return ripple - ripple.mean(axis=1, keepdims=True)
