"""Energy-based voice activity detection."""

import numpy as np

from speakerlib.frontend.settings import Vad
from speakerlib.kernels.buffers import aligned_copy
from speakerlib.kernels.trajectories import fit_two_gaussians

_DIGITAL_SILENCE = 6.0  # The log energy of 25 ms that never leave the lowest bit.
_EM_ITERATIONS = 10


def voiced_frames(first_cepstrum: np.ndarray, log_energies: np.ndarray, options: Vad) -> np.ndarray:
    if options.method == "none" or not len(log_energies):
        return np.ones(len(log_energies), bool)
    if options.method == "gaussians":
        loud = log_energies > _gaussian_threshold(log_energies[log_energies > _DIGITAL_SILENCE])
    else:
        mean = first_cepstrum.mean(dtype=np.float64)
        loud = first_cepstrum > options.energy_threshold + options.energy_mean_scale * mean
    if not options.frames_context:
        return loud
    running, frames = np.concatenate([[0], np.cumsum(loud)]), np.arange(len(loud))
    first, last = (
        np.maximum(frames - options.frames_context, 0),
        np.minimum(frames + options.frames_context + 1, len(loud)),
    )
    return running[last] - running[first] >= (last - first).astype(np.float32) * np.float32(
        options.proportion_threshold
    )


def _gaussian_threshold(energies: np.ndarray) -> float:
    """Where, between the two means, the louder Gaussian takes over."""
    if len(energies) < 2:
        return np.inf
    mean, deviation = float(energies.mean()), float(energies.std()) + 0.1
    model = np.array([[0.5, mean - deviation, deviation**2], [0.5, mean + deviation, deviation**2]])
    fit_two_gaussians(aligned_copy(energies), len(energies), _EM_ITERATIONS, model)
    weights, means, variances = model[np.argsort(model[:, 1])].T[:, :, None]
    grid = np.linspace(means[0, 0], means[1, 0], 129)
    quiet, loud = np.log(weights) - 0.5 * (np.log(variances) + (grid - means) ** 2 / variances)
    return max(_DIGITAL_SILENCE, float(grid[min(int((quiet > loud).sum()), len(grid) - 1)]))
