"""Utterances laid end to end, as the kernels take them."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from speakerlib.errors import InputError, require
from speakerlib.kernels.buffers import aligned

MAX_MAGNITUDE = 1e9  # Keeps squared distances inside float32.


class Frames(NamedTuple):
    """Utterance u is values[starts[u]:starts[u + 1]]. The kernels need `values` to be `aligned`."""

    values: np.ndarray
    starts: np.ndarray
    vectors: Sequence[Callable[[], np.ndarray]] = ()  # Each makes or reads an utterance's vector, if a scorer asks.

    def split(self) -> list[np.ndarray]:
        return np.split(self.values, self.starts[1:-1])

    def spoken(self) -> "Frames":
        """Without the utterances that have no frames."""
        return Frames(self.values, np.unique(self.starts), list(compress(self.vectors, np.diff(self.starts))))

    def every(self, step: int) -> "Frames":
        """Each utterance's first frame, and every `step`th after it."""
        step = min(step, len(self.values))  # Any larger one keeps the same frames, and might overflow.
        if step <= 1:
            return self
        lengths = -(-np.diff(self.starts) // step)
        starts = np.cumsum([0, *lengths])
        rows = step * np.arange(starts[-1]) + np.repeat(self.starts[:-1] - step * starts[:-1], lengths)
        values = aligned((len(rows), self.values.shape[1]))
        return Frames(self.values.take(rows, axis=0, out=values, mode="clip"), starts)  # "raise" would copy twice.


def require_finite(values: np.ndarray, name: str) -> None:
    fine = not values.size or (values.min() >= -MAX_MAGNITUDE and values.max() <= MAX_MAGNITUDE)
    require(fine, f"{name} holds features that are NaN, infinite or above {MAX_MAGNITUDE:g}; compute them again")


def alone(matrix: np.ndarray, name: str, dim: int, against: str) -> Frames:
    """As `join` of one matrix that is `aligned` already, without the copy."""
    _check(matrix, name, dim, against)
    return Frames(matrix.reshape(-1, dim), np.array([0, len(matrix)]))


def _check(matrix: np.ndarray, name: str, dim: int, against: str) -> None:
    require(matrix.ndim == 2 or not matrix.size, f"{name} is not a matrix with a row for each frame")
    if matrix.size and matrix.shape[1] != dim:
        raise InputError(f"{name} has {matrix.shape[1]} dimensions, but {against} has {dim}; use the same front end")
    require_finite(matrix, name)


def join(matrices: Sequence[np.ndarray], names: Sequence[str], dim: int, against: str) -> Frames:
    """Checks matrices that must have the `dim` columns of `against`, and lays them end to end."""
    for matrix, name in zip(matrices, names, strict=True):
        _check(matrix, name, dim, against)
    starts = np.cumsum([0, *(len(matrix) if matrix.size else 0 for matrix in matrices)])
    values = aligned((starts[-1], dim))
    if starts[-1]:
        np.concatenate([matrix for matrix in matrices if matrix.size], out=values)
    return Frames(values, starts)
