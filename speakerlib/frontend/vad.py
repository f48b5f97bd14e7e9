"""Energy-based voice activity detection."""

import numpy as np

from speakerlib.frontend.settings import Vad
from speakerlib.kernels import voicing
from speakerlib.kernels.buffers import aligned


def voiced_frames(rows: np.ndarray, options: Vad) -> np.ndarray:
    """Of float32 rows that start with C0 and end with the log energy."""
    voiced = np.ones(len(rows), bool)
    if options.method == "none" or not len(rows):
        return voiced
    loudness = 0, options.energy_threshold, options.energy_mean_scale
    if options.method == "gaussians":
        loudness = rows.shape[1] - 1, voicing.gaussian_threshold(rows, aligned(len(rows))), 0.0
    voicing.vote(rows, *loudness, min(options.frames_context, len(rows)), options.proportion_threshold, voiced)
    return voiced
