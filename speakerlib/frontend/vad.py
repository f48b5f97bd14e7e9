"""Voice activity detection by energy, and the vote among neighbouring frames that ends every detector."""

import numpy as np

from speakerlib.frontend.settings import Vad
from speakerlib.kernels import voicing
from speakerlib.kernels.buffers import aligned


def loud_frames(rows: np.ndarray, options: Vad) -> np.ndarray:
    """Of float32 rows that start with C0 and end with the log energy."""
    if options.method == "none" or not len(rows):
        return np.ones(len(rows), bool)
    if options.method == "gaussians":
        loudness = rows[:, -1]
        threshold = voicing.gaussian_threshold(rows, aligned(len(rows)))
    else:
        loudness = rows[:, 0]
        threshold = options.energy_threshold + options.energy_mean_scale * loudness.sum(dtype=float) / len(rows)
    return smoothed(loudness > np.float64(threshold), options)


def smoothed(decisions: np.ndarray, options: Vad) -> np.ndarray:
    """As in Kaldi's compute-vad, a frame is voiced if enough of those around it are."""
    if not options.frames_context:
        return decisions
    voiced = np.empty_like(decisions)
    voicing.vote(decisions, min(options.frames_context, len(decisions)), options.proportion_threshold, voiced)
    return voiced
