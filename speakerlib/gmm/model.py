"""The diagonal GMM, and the layouts that the kernels read it in."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.errors import InputError, require
from speakerlib.kaldi.diag_gmm import diag_gmm_bytes, read_diag_gmm
from speakerlib.kernels.buffers import aligned, aligned_copy, round_up

MAX_COMPONENTS = 16384
MAX_DIM = 1024
MIN_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class DiagGmm:
    """float64 weights (M,), means (M, D) and variances (M, D)."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def __post_init__(self) -> None:
        shapes_agree = self.means.ndim == 2 and self.weights.shape == self.means.shape[:1]
        require(
            shapes_agree and self.means.shape == self.variances.shape, "its weights, means and variances differ in size"
        )
        require(
            1 <= self.size <= MAX_COMPONENTS and 1 <= self.dim <= MAX_DIM,
            f"it has {self.size} Gaussians of {self.dim} dimensions; the limits are {MAX_COMPONENTS} and {MAX_DIM}",
        )
        require((self.weights >= 0).all() and 0.9 < self.weights.sum() < 1.1, "its weights are not probabilities")
        require((abs(self.means) <= 1e9).all(), "it has means that are NaN, infinite or huge")
        require(
            ((self.variances >= MIN_VARIANCE) & (self.variances < 1e30)).all(),
            "it has variances that are not positive and finite",
        )

    @staticmethod
    def read(path: Path, content: bytes | None = None) -> "DiagGmm":
        """`content` is the file's, if it has been read already."""
        weights, means, variances = read_diag_gmm(path, content)
        try:
            return DiagGmm(np.where(weights == 0, np.float32(1e-30), weights), means, variances)
        except InputError as error:
            raise InputError(f"{path} cannot be used: {error}") from None

    def to_bytes(self) -> bytes:
        """As Kaldi's final.dubm."""
        return diag_gmm_bytes(self.weights, self.means, self.variances)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out the layouts: they suit this processor, and a copy would lose their alignment."""
        return DiagGmm, (self.weights, self.means, self.variances)

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def dim(self) -> int:
        return self.means.shape[1]

    @cached_property
    def deviations(self) -> np.ndarray:
        return np.sqrt(self.variances)

    def overall(self) -> tuple[np.ndarray, np.ndarray]:
        """The whole mixture's mean and standard deviation."""
        mean = self.weights @ self.means
        return mean, np.sqrt(self.weights @ (self.variances + (self.means - mean) ** 2))

    @cached_property
    def peak_costs(self) -> np.ndarray:
        """-2 log(weight * density) at each mean."""
        return np.log(2 * np.pi * self.variances).sum(axis=1) - 2 * np.log(self.weights)

    @cached_property
    def constants(self) -> np.ndarray:
        constants = aligned(round_up(self.size, 64), fill=np.inf)
        constants[: self.size] = self.peak_costs - self.peak_costs.min()
        return constants

    @cached_property
    def whiteners(self) -> np.ndarray:
        whiteners = aligned((self.size, 2, round_up(self.dim + 1, 16)), fill=0)
        whiteners[:, 0, : self.dim] = 1 / self.deviations
        whiteners[:, 1, : self.dim] = -self.means * whiteners[:, 0, : self.dim]
        whiteners[:, 1, self.dim] = 1
        return whiteners

    @cached_property
    def panels(self) -> np.ndarray:
        from speakerlib.kernels.gaussians import PANEL

        padded = np.zeros((len(self.constants), 2, self.dim), np.float32)
        padded[: self.size] = self.whiteners[:, :, : self.dim]
        return aligned_copy(padded.reshape(-1, PANEL, 2, self.dim).transpose(0, 3, 2, 1))


BLANK_UBM = DiagGmm(np.ones(1), np.zeros((1, 1)), np.ones((1, 1)))  # For speakers who have vectors and no features.
