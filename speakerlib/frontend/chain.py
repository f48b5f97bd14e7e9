"""The front end's steps, in order."""

from functools import cache, lru_cache

import numpy as np

from speakerlib.frontend.mfcc import compute_mfcc
from speakerlib.frontend.settings import FrontEnd
from speakerlib.frontend.vad import voiced_frames
from speakerlib.kernels import trajectories
from speakerlib.kernels.buffers import aligned, aligned_copy


def features_of_samples(samples: np.ndarray, front_end: FrontEnd) -> np.ndarray:
    """(voiced frames, D) from one channel at the front end's rate, between -1 and 1."""
    cepstra, energies = compute_mfcc(samples, front_end.mfcc)
    return features_of_cepstra(cepstra, voiced_frames(cepstra[:, 0], energies, front_end.vad), front_end)


def features_of_cepstra(cepstra: np.ndarray, voiced: np.ndarray, front_end: FrontEnd) -> np.ndarray:
    frames = add_deltas(cepstra[:, int(front_end.drop_c0) :], front_end.delta_order, front_end.delta_window)
    if front_end.norm_before_vad:
        return normalise(frames, front_end)[voiced]
    return normalise(frames[voiced], front_end)


@cache
def _delta_taps(order: int, window: int) -> np.ndarray:
    slope = np.arange(-window, window + 1)
    taps = [np.ones(1)]
    for _ in range(order):
        taps.append(np.convolve(taps[-1], slope / (slope @ slope)))
    return np.array([np.pad(row, order * window - len(row) // 2) for row in taps], np.float32)


def add_deltas(frames: np.ndarray, order: int, window: int) -> np.ndarray:
    result = aligned((len(frames), frames.shape[1] * (order + 1)))
    trajectories.filter_rows(aligned_copy(frames), _delta_taps(order, window), result)
    return result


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
        trajectories.warp(aligned_copy(frames), _normal_quantiles(window), aligned(16, np.int32), result)
    else:
        trajectories.normalise_sliding(frames, window, front_end.norm_vars, np.zeros((2, frames.shape[1])), result)
    return result
