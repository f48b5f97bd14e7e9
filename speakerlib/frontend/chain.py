"""The front end's steps, in order."""

from functools import cache, lru_cache

import numpy as np

from speakerlib.frontend.mfcc import compute_mfcc
from speakerlib.frontend.settings import FrontEnd
from speakerlib.frontend.vad import voiced_frames
from speakerlib.kernels import trajectories
from speakerlib.kernels.buffers import aligned


def features_of_samples(samples: np.ndarray, front_end: FrontEnd) -> np.ndarray:
    """(voiced frames, D) from one channel at the front end's rate, as int16 or as float32 between -1 and 1."""
    rows = compute_mfcc(samples, front_end.mfcc)
    return features_of_cepstra(rows, front_end.mfcc.num_ceps, voiced_frames(rows, front_end.vad), front_end)


def features_of_cepstra(rows: np.ndarray, cepstra: int, voiced: np.ndarray, front_end: FrontEnd) -> np.ndarray:
    """From `aligned` rows that start with so many `cepstra`."""
    kept = np.ones(len(rows), bool) if front_end.norm_before_vad else voiced
    taps, first = _delta_taps(front_end.delta_order, front_end.delta_window), int(front_end.drop_c0)
    frames = aligned((int(np.count_nonzero(kept)), (cepstra - first) * len(taps)))
    trajectories.filter_rows(rows, first, taps, kept, frames)
    frames = normalise(frames, front_end)
    return frames[voiced] if front_end.norm_before_vad else frames


@cache
def _delta_taps(order: int, window: int) -> np.ndarray:
    slope = np.arange(-window, window + 1)
    taps = [np.ones(1)]
    for _ in range(order):
        taps.append(np.convolve(taps[-1], slope / (slope @ slope)))
    return np.array([np.pad(row, order * window - len(row) // 2) for row in taps], np.float32)


@lru_cache(maxsize=512)
def _normal_quantiles(window: int) -> np.ndarray:
    """For each whole and half rank."""
    from statistics import NormalDist

    return np.array([*map(NormalDist().inv_cdf, (np.arange(1, 2 * window) / (2 * window)).tolist())], np.float32)


def normalise(frames: np.ndarray, front_end: FrontEnd) -> np.ndarray:
    if front_end.norm == "none" or not len(frames):
        return frames
    result = np.empty_like(frames)
    window = len(frames) if front_end.norm == "utterance" else min(front_end.norm_window, len(frames))
    if front_end.norm == "warp":
        work = np.empty(frames.shape, np.int32), np.zeros(16, np.int32)
        trajectories.warp(frames, _normal_quantiles(window), *work, result)
    else:
        trajectories.normalise_sliding(frames, window, front_end.norm_vars, np.zeros((2, frames.shape[1])), result)
    return result
