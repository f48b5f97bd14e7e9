"""One full-covariance Gaussian for a stretch of speech, from its raw cepstra.

It cannot know a person on another day, but within one recording it tells voices apart well, and costs little.
A scatter is the sum of the outer products of [cepstra, 1]. Scatters add, and the last element counts the frames.
"""

import numpy as np

from speakerlib.diarization.clustering import pair_weights
from speakerlib.kernels.buffers import scratch
from speakerlib.kernels.matrices import factor_size
from speakerlib.kernels.scatters import block_scatters, merging_losses, rows_size

PRIOR_FRAMES = 100  # Each Gaussian is drawn towards that of the whole recording by so many frames.
_NOISE_FRAMES = 200  # Below so many, chance alone sets how far two Gaussians lie apart.
_RIDGE = 1e-6  # Of the total variance, so that rounding cannot make a flat direction negative.
_EFFORT_CEPSTRA = 3  # The first cepstra follow a speaker's effort and distance as much as their voice.
_LAG = 4  # Frames.
_CLEAN_PERSISTENCE = 0.46


def _centred_scatters(cepstra: np.ndarray, starts: np.ndarray, mean: np.ndarray) -> np.ndarray:
    size = len(mean) + 1
    scatters = np.empty((len(starts) - 1, size, size), np.float32)
    block_scatters(np.ascontiguousarray(cepstra, np.float32), starts, mean, scratch(rows_size(size)), scatters)
    return scatters


def _with_ridge(covariance: np.ndarray) -> np.ndarray:
    return covariance + _RIDGE * (1 + covariance.trace()) * np.eye(len(covariance), dtype=covariance.dtype)


def whitening(cepstra: np.ndarray) -> np.ndarray:
    """Returns (D + 1, D + 1), which takes [cepstra, 1] to values of mean 0 and covariance 1, followed by 1."""
    mean = cepstra.mean(axis=0, dtype=np.float32)
    [scatter] = _centred_scatters(cepstra, np.array([0, len(cepstra)]), mean)
    matrix = np.eye(len(scatter), dtype=np.float32)
    matrix[:-1, :-1] = np.linalg.cholesky(np.linalg.inv(_with_ridge(scatter[:-1, :-1] / np.float64(len(cepstra)))))
    matrix[-1, :-1] = -mean @ matrix[:-1, :-1]
    return matrix


def unit_of_distance(cepstra: np.ndarray, whitener: np.ndarray) -> float:
    """1 for clean speech. Echoes make frames resemble those before them, which widens all `distances`.

    The empty band of a telephone adds dimensions of mere noise, which narrows them.
    """
    values = cepstra @ whitener[:-1, :-1] + whitener[-1, :-1]
    persistence = np.vdot(values[_LAG:], values[:-_LAG]) / values.size
    return float(np.clip(persistence / _CLEAN_PERSISTENCE, 0.5, 1.5)) ** 0.8


def scatters_of(cepstra: np.ndarray, starts: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    """Returns the scatter of each block cepstra[starts[b]:starts[b + 1]], after whitening."""
    return _centred_scatters(cepstra @ whitener[:-1, :-1], starts, -whitener[-1, :-1])


def counts(scatters: np.ndarray) -> np.ndarray:
    return scatters[..., -1, -1]


def pooled(scatters: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The sum for each label, from 0 up."""
    members = (labels == np.arange(labels.max() + 1)[:, None]).astype(scatters.dtype)
    return np.tensordot(members, scatters, 1)


def moments(scatters: np.ndarray, prior_frames: float = PRIOR_FRAMES) -> np.ndarray:
    """The Gaussians. Such a matrix has the determinant of the covariance."""
    prior = prior_frames * np.eye(scatters.shape[-1], dtype=scatters.dtype)
    return (scatters + prior) / (counts(scatters) + prior_frames)[..., None, None]


def _log_determinants(matrices: np.ndarray) -> np.ndarray:
    return 2 * np.log(np.linalg.cholesky(matrices).diagonal(axis1=-2, axis2=-1)).sum(axis=-1, dtype=float)


def log_likelihoods(scatters: np.ndarray, of_models: np.ndarray) -> np.ndarray:
    """(scatters, models), but for a term that all models share."""
    models = moments(of_models)
    distances = np.tensordot(scatters, np.linalg.inv(models), ([1, 2], [1, 2]))
    return -0.5 * (distances + counts(scatters)[:, None] * _log_determinants(models))


def distances(scatters: np.ndarray) -> np.ndarray:
    """For each pair, the log likelihood that is lost by describing both with one Gaussian, per frame that counts.

    This is the generalised likelihood ratio of Gish, Siu and Rohlicek. One voice gives about 1, and two give more.
    """
    return _distances(scatters, np.eye(scatters.shape[1], dtype=np.float32))


def block_distances(cepstra: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Returns the `distances` between the blocks of some raw cepstra, as if these had been whitened."""
    scatters = _centred_scatters(cepstra, starts, np.ascontiguousarray(cepstra[len(cepstra) // 2]))
    overall = scatters.sum(axis=0) / len(cepstra)
    overall[:-1, :-1] = _with_ridge(overall[:-1, :-1])
    return _distances(scatters, overall)


def _distances(scatters: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """`overall` is the Gaussian of the whole recording, in the form that `moments` gives."""
    lost = np.empty((len(scatters), len(scatters)))
    space = scratch(factor_size(len(overall)))
    merging_losses(np.ascontiguousarray(scatters, np.float32), PRIOR_FRAMES * overall, space, lost)
    return np.maximum(lost, 1) / (_NOISE_FRAMES + pair_weights(counts(scatters)))


def mean_distances(scatters: np.ndarray) -> np.ndarray:
    """For each pair, the squared Mahalanobis distance between the means, which depend least on what was said."""
    kept = scatters[:, _EFFORT_CEPSTRA:, _EFFORT_CEPSTRA:]
    sums = kept[:, -1, :-1]
    means = sums / counts(kept).clip(1)[:, None]
    centred = kept[:, :-1, :-1] - sums[:, :, None] * means[:, None] + PRIOR_FRAMES * np.eye(sums.shape[1])
    precisions = np.linalg.inv(centred) * (counts(kept) + PRIOR_FRAMES)[:, None, None]
    differences = means[:, None] - means
    one_way = np.sum(differences @ precisions * differences, axis=2)
    return np.sqrt(one_way * one_way.T)
