"""LDA and two-covariance PLDA (Ioffe, "Probabilistic Linear Discriminant Analysis"), scored as Kaldi scores it."""

from dataclasses import dataclass

import numpy as np

_RIDGE = 1e-6  # Of the mean variance. It keeps a covariance of too few vectors invertible.


def length_normalised(vectors: np.ndarray) -> np.ndarray:
    """Each of length sqrt(dimension), as from ivector-normalize-length."""
    mean_squares = np.mean(np.square(vectors), axis=-1, keepdims=True)
    return vectors / np.sqrt(np.maximum(mean_squares, 1e-30))


@dataclass(frozen=True, eq=False)
class Scatter:
    """All that LDA and PLDA need of labelled vectors."""

    means: np.ndarray  # (speakers, R)
    counts: np.ndarray  # (speakers,)
    within: np.ndarray  # (R, R): the sum of squares about each speaker's mean.

    @staticmethod
    def of(vectors: np.ndarray, speakers: np.ndarray) -> "Scatter":
        _, owners, counts = np.unique(speakers, return_inverse=True, return_counts=True)
        means = np.zeros((len(counts), vectors.shape[1]))
        np.add.at(means, owners, vectors)
        means /= counts[:, None]
        deviations = vectors - means[owners]
        return Scatter(means, counts, deviations.T @ deviations)


def _diagonalised(between: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A transform that makes `within` the identity and `between` diagonal, and that diagonal, largest first."""
    ridge = _RIDGE * max(np.trace(within + between) / len(within), _RIDGE)
    whitening = np.linalg.inv(np.linalg.cholesky(within + ridge * np.eye(len(within))))
    variances, axes = np.linalg.eigh(whitening @ between @ whitening.T)
    return axes.T[::-1] @ whitening, np.maximum(variances[::-1], 0)


def fit_lda(scatter: Scatter, dim: int, total_share: float = 0.5) -> np.ndarray:
    """(dim, R): the directions that part the speakers best.

    Some of the total covariance is mixed into that within speakers, which a small background underrates.
    """
    shares = scatter.counts / scatter.counts.sum()
    centred = scatter.means - shares @ scatter.means
    between = (centred.T * shares) @ centred
    transform, _ = _diagonalised(between, scatter.within / scatter.counts.sum() + total_share * between)
    return transform[:dim]


@dataclass(frozen=True, eq=False)
class Plda:
    """After transform @ (vector - mean), a speaker's vectors have variance 1, and speakers have variances `psi`."""

    mean: np.ndarray
    transform: np.ndarray
    psi: np.ndarray

    def smoothed(self, share: float) -> "Plda":
        """With this share of the variance between speakers added to that within them, as ivector-copy-plda does."""
        within = 1 + share * self.psi
        return Plda(self.mean, self.transform / np.sqrt(within)[:, None], self.psi / within)

    def _normalised(self, vectors: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Transformed, and scaled to the length that the model expects of a mean of `counts` vectors."""
        deviations = np.sqrt(self.psi + 1 / counts[:, None])
        return length_normalised((vectors - self.mean) @ self.transform.T / deviations) * deviations

    def model_rows(self, vectors: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """For speakers whose vector is the mean of `counts`. A log likelihood ratio is test row @ model row."""
        posterior_variances = self.psi / (counts[:, None] * self.psi + 1)
        means = counts[:, None] * posterior_variances * self._normalised(vectors, counts)
        same = 1 + posterior_variances
        different = 1 + self.psi
        constants = 0.5 * (np.log(different / same) - means**2 / same).sum(axis=1)
        return np.column_stack([means / same, 0.5 * (1 / different - 1 / same), constants])

    def test_rows(self, vectors: np.ndarray) -> np.ndarray:
        ones = np.ones(len(vectors))
        normalised = self._normalised(vectors, ones)
        return np.column_stack([normalised, normalised**2, ones])

    def log_likelihood(self, scatter: Scatter) -> float:
        """Of the vectors behind `scatter`, but for a constant."""
        variances = self.psi + 1 / scatter.counts[:, None]
        means = (scatter.means - self.mean) @ self.transform.T
        of_means = np.sum(np.log(variances) + means**2 / variances)
        about_means = np.trace(self.transform @ scatter.within @ self.transform.T)
        return float(scatter.counts.sum() * np.linalg.slogdet(self.transform)[1] - 0.5 * (of_means + about_means))


def fit_plda(scatter: Scatter, iterations: int = 10) -> Plda:
    """By expectation-maximisation, in the space where the current model is diagonal."""
    mean = scatter.means.mean(axis=0)
    counts = scatter.counts[:, None]
    plda = Plda(mean, np.eye(len(mean)), np.ones(len(mean)))
    for _ in range(iterations):
        observed = (scatter.means - mean) @ plda.transform.T
        variances = plda.psi / (counts * plda.psi + 1)
        voices = counts * variances * observed
        errors = observed - voices
        between = voices.T @ voices + np.diag(variances.sum(axis=0))
        within = plda.transform @ scatter.within @ plda.transform.T
        within += (counts * errors).T @ errors + np.diag((counts * variances).sum(axis=0))
        transform, psi = _diagonalised(between / len(counts), within / counts.sum())
        plda = Plda(mean, transform @ plda.transform, psi)
    return plda


def projected(vectors: np.ndarray, centre: np.ndarray, lda: np.ndarray) -> np.ndarray:
    """Returns the vectors as a PLDA takes them: centred, after LDA, and of a fixed length."""
    return length_normalised((vectors - centre) @ lda.T)


def fit_lda_and_plda(vectors: np.ndarray, speakers: np.ndarray, lda_dim: int) -> tuple[np.ndarray, np.ndarray, Plda]:
    """Returns the centre and the LDA for `projected`, and the PLDA that follows them."""
    centre = vectors.mean(axis=0)
    scatter = Scatter.of(length_normalised(vectors - centre), speakers)
    lda = fit_lda(scatter, min(lda_dim, max(2, len(scatter.counts) - 1)))
    return centre, lda, fit_plda(Scatter.of(projected(vectors, centre, lda), speakers))
