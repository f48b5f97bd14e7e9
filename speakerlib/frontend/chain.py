"""The front end's steps, in order."""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

import numpy as np

from speakerlib.frontend.detector import SpeechDetector
from speakerlib.frontend.framing import stretches
from speakerlib.frontend.mfcc import mfcc_of_stretch
from speakerlib.frontend.settings import FrontEnd, Mfcc, Vad
from speakerlib.frontend.speech import Speech
from speakerlib.frontend.vad import loud_frames, smoothed
from speakerlib.kernels import trajectories
from speakerlib.kernels.buffers import LINE, aligned
from speakerlib.kernels.simd import LANES

_CHECK = Vad("speech", frames_context=5, proportion_threshold=0.12)  # For front ends with another detector.


def speech_of_blocks(blocks: Iterable[np.ndarray], front_end: FrontEnd, check_speech: bool = False) -> Speech:
    """Runs the front end on one channel at its own rate, as int16 or as float32 between -1 and 1.

    The blocks may have any sizes, which do not change the result. Each must be an array of its own, not a buffer
    that is filled again. `check_speech` runs the speech detector even if another one chooses the frames.
    """
    length = 0

    def counted() -> Iterator[np.ndarray]:
        nonlocal length
        for block in blocks:
            length += len(block)
            yield block

    by_speech = front_end.vad.method == "speech"
    detector = SpeechDetector(front_end.mfcc) if by_speech or check_speech else None
    rows = _cepstra(counted(), front_end.mfcc, detector)
    if detector is None:
        voiced = speech = loud_frames(rows, front_end.vad)
    else:
        speech = smoothed(detector.finish(len(rows)), front_end.vad if by_speech else _CHECK)
        voiced = speech if by_speech else loud_frames(rows, front_end.vad)
    frames = features_of_cepstra(rows, front_end.mfcc.num_ceps, voiced, front_end)
    speech_frames = min(len(frames), int(np.count_nonzero(speech)))
    return Speech(frames, np.flatnonzero(voiced), length / front_end.mfcc.sample_frequency, speech_frames, rows)


def _cepstra(blocks: Iterable[np.ndarray], options: Mfcc, detector: SpeechDetector | None) -> np.ndarray:
    """A row of [cepstra, log energy] for each frame. Like an `aligned` array, they are followed by a line of zeros."""
    memory = bytearray()  # It grows in place, where joining arrays would hold everything twice.
    framings = [options]
    if detector and detector.options is not options:
        framings.append(detector.options)
    for stretch in stretches(blocks, framings):
        if detector and stretch.options is detector.options:
            spectra = detector.blank_spectra(stretch.frames)
            rows = mfcc_of_stretch(stretch, spectra)
            detector.feed(spectra, stretch.frames)
        else:
            rows = mfcc_of_stretch(stretch)
        if stretch.options is options:
            memory += rows.data
    memory += bytes(LINE)
    return np.frombuffer(memory, np.float32)[:-LANES].reshape(-1, options.num_ceps + 1)


def features_of_samples(samples: np.ndarray, front_end: FrontEnd) -> np.ndarray:
    """The kept frames of a recording that is one block."""
    return speech_of_blocks([samples], front_end).frames


def features_of_cepstra(rows: np.ndarray, cepstra: int, voiced: np.ndarray, front_end: FrontEnd) -> np.ndarray:
    """From `aligned` rows that start with so many `cepstra`. The result is `aligned` too."""
    kept = np.ones(len(rows), bool) if front_end.norm_before_vad else voiced
    count = int(np.count_nonzero(kept))
    taps = _delta_taps(front_end.delta_order, front_end.delta_window)
    first = int(front_end.drop_c0)
    # One buffer serves twice: normalised frames are written a window behind those that are still being read.
    lag = min(front_end.norm_window + LANES, count) if front_end.norm in ("sliding", "warp") else 0
    buffer = aligned((lag + count, (cepstra - first) * len(taps)))
    frames = buffer[:count]
    trajectories.filter_rows(rows, first, taps, front_end.delta_window, kept, buffer[lag:])
    _normalise(buffer[lag:], front_end, frames)
    if front_end.norm_before_vad:
        frames = frames[: trajectories.keep_rows(frames, voiced)]
    buffer.reshape(-1)[frames.size : frames.size + LANES] = 0
    return frames


@cache
def _delta_taps(order: int, window: int) -> np.ndarray:
    """A centred filter for each order from 0 up: the slope, the slope of that, and so on."""
    slope = np.arange(-window, window + 1)
    taps = [np.ones(1)]
    for _ in range(order):
        taps.append(np.convolve(taps[-1], slope / (slope @ slope)))
    return np.array([np.pad(row, order * window - len(row) // 2) for row in taps], np.float32)


@lru_cache(maxsize=512)
def _normal_quantiles(window: int) -> np.ndarray:
    """For each whole and half rank."""
    from statistics import NormalDist

    normal = NormalDist()
    return np.array([normal.inv_cdf(rank / (2 * window)) for rank in range(1, 2 * window)], np.float32)


def _normalise(frames: np.ndarray, front_end: FrontEnd, result: np.ndarray) -> None:
    if front_end.norm == "none" or not len(frames):
        return
    window = len(frames) if front_end.norm == "utterance" else min(front_end.norm_window, len(frames))
    if front_end.norm == "warp":
        trajectories.warp(frames.view(np.int32), _normal_quantiles(window), np.zeros(LANES, np.int32), result)
    else:
        trajectories.normalise_sliding(frames, window, front_end.norm_vars, np.zeros((2, frames.shape[1])), result)
