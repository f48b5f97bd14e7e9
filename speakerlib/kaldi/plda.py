"""Kaldi's PLDA file, which holds a mean, a transform and the variances between speakers."""

import io

import numpy as np

from speakerlib.kaldi.matrix import BINARY, array_bytes, read_array, read_token, starts_binary


def plda_bytes(mean: np.ndarray, transform: np.ndarray, psi: np.ndarray) -> bytes:
    arrays = [array_bytes(array, np.float64) for array in (mean, transform, psi)]
    return b"".join([BINARY, b"<Plda> ", *arrays, b"</Plda> "])


def read_plda(content: bytes) -> list[np.ndarray]:
    """Returns the arguments of `plda_bytes`."""
    stream = io.BytesIO(content)
    binary = starts_binary(stream)
    read_token(stream)
    return [read_array(stream, binary) for _ in range(3)]
