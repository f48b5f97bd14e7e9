"""The speech detector: it looks for syllables with a pitch or moving formants, at any level.

1. A frame belongs to a vowel if it rises above its surroundings, has a pitch or clearly moving formants, and is neither
   a beep nor a held sound. Level rules out steady sounds and clicks, pitch bursts of noise, movement what only swells
   and fades, change beeps, and holding hum and engines.
2. A few such frames close together are speech. A hall blurs them, so more of gentler movement after an onset count too.
3. Around those, a frame is kept if it rises above the background by a share of what the loudest vowel does.

The thresholds, in kernels/syllables.py, are all ratios. A decision looks at most 3.1 s ahead.
"""

from functools import cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from speakerlib.frontend.settings import Mfcc
from speakerlib.kernels import speech_cues, syllables
from speakerlib.kernels.buffers import aligned, round_up, scratch
from speakerlib.kernels.simd import LANES
from speakerlib.kernels.speech_cues import CUES, HISTORY
from speakerlib.kernels.syllables import MARGIN, WORK_TRACKS

# The detector's thresholds hold for Kaldi's default values of these.
_framing = attrgetter("frame_length", "frame_shift", "window_type", "preemphasis_coefficient", "remove_dc_offset")

_HARMONICS = (94, 1500)  # Hz
_NEIGHBOURS = 66  # Hz on each side of a bin.
_PERIODS = np.linspace(0.00225, 0.014, 12 * speech_cues.PERIODS_AT_ONCE)  # Seconds: pitches of 444 to 71 Hz.
_FORMANT_EDGES = np.array([250, 500, 750, 1030, 1340, 1690, 2060, 2470, 2900, 3375])  # Hz


class _Bins(NamedTuple):
    """The frequencies above, as bins of the spectrum."""

    first: int
    reach: int
    combs: np.ndarray  # (periods, bins from the first on)
    edges: np.ndarray


@cache
def _bins(options: Mfcc) -> _Bins:
    width = options.sample_frequency / options.fft_size
    highest = options.fft_size // 2
    reach = round(_NEIGHBOURS / width)
    first = max(round(_HARMONICS[0] / width), reach)
    last = min(round(_HARMONICS[1] / width), highest - reach)
    weights = np.linspace(1, 0.3, last - first)  # Low harmonics are the clearest.
    weights /= 3 * weights.sum()  # The ripple is a sum over three frames.
    combs = weights * np.cos(2 * np.pi * np.outer(_PERIODS, np.arange(first, last) * width))
    edges = _FORMANT_EDGES / max(width, _FORMANT_EDGES[-1] / highest)  # Very low rates squeeze the bands.
    return _Bins(first, reach, combs.astype(np.float32), edges.round().astype(int))


def _own_options(mfcc: Mfcc) -> Mfcc:
    if _framing(mfcc) == _framing(Mfcc):
        return mfcc
    return Mfcc(mfcc.sample_frequency, snip_edges=mfcc.snip_edges, num_mel_bins=3, num_ceps=1)


class SpeechDetector:
    """Takes one recording's power spectra, stretch by stretch, and then tells which frames are speech.

    `options` says how the spectra must be made. They are the front end's own unless it frames the audio unusually.
    """

    def __init__(self, mfcc: Mfcc) -> None:
        self.options = _own_options(mfcc)
        self._mfcc = mfcc
        self._bins = _bins(self.options)
        self._history = np.zeros((self._bins.edges[-1], HISTORY), np.float32)
        self._cues: list[np.ndarray] = []

    def blank_spectra(self, frames: int) -> np.ndarray:
        """(bins, time): the latest frames that were fed, and room for the MFCC kernel to add so many."""
        spectra = aligned((len(self._history), HISTORY + round_up(frames, LANES)))
        spectra[:, :HISTORY] = self._history
        return spectra

    def feed(self, spectra: np.ndarray, frames: int) -> None:
        length = spectra.shape[1]
        tracks = self._bins.combs.shape[1] + len(self._bins.edges)
        work = np.ndarray((tracks, length), np.float32, scratch(4 * tracks * length).data)
        cues = np.empty((CUES, length - HISTORY), np.float32)
        speech_cues.measure(spectra, *self._bins, work, cues)
        self._cues.append(cues[:, :frames])
        self._history = spectra[:, frames : frames + HISTORY]

    def finish(self, frames: int) -> np.ndarray:
        """Whether each of the front end's `frames` is speech."""
        length = sum(cues.shape[1] for cues in self._cues)
        if not length:
            return np.zeros(frames, bool)
        tracks = np.zeros((CUES + WORK_TRACKS, MARGIN + round_up(length, LANES) + MARGIN), np.float32)
        np.concatenate(self._cues, axis=1, out=tracks[:CUES, MARGIN : MARGIN + length])
        self._cues.clear()
        syllables.find_speech(tracks)
        speech = tracks[-1, MARGIN : MARGIN + length] > 0
        if self.options is self._mfcc:
            return speech
        return speech.take(self._nearest_own_frames(frames), mode="clip")

    def _nearest_own_frames(self, frames: int) -> np.ndarray:
        centres = self._mfcc.first_centre + self._mfcc.shift * np.arange(frames)
        return np.rint((centres - self.options.first_centre) / self.options.shift).astype(int)
