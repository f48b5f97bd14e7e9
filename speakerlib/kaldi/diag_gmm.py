"""Kaldi's DiagGMM file, which holds weights, mean / variance and 1 / variance."""

import io
from pathlib import Path

import numpy as np

from speakerlib.errors import InputError, require
from speakerlib.kaldi.matrix import BINARY, array_bytes, read_array, read_token, starts_binary

_SECTIONS = (b"<GCONSTS>", b"<WEIGHTS>", b"<MEANS_INVVARS>", b"<INV_VARS>")


def read_diag_gmm(path: Path, content: bytes | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the weights, means and variances, from a binary or text file, or from its `content`."""
    sections = {}
    with path.open("rb") if content is None else io.BytesIO(content) as stream:
        try:
            binary = starts_binary(stream)
            start = read_token(stream, 32)
            require(start != b"<FullGMM>", "it has full covariances; convert it with fgmm-global-to-gmm")
            require(start in (b"<DiagGMM>", b"<DiagGMMBegin>"), "it does not start with <DiagGMM>")
            while (token := read_token(stream, 32)) in _SECTIONS:
                with np.errstate(invalid="ignore"):
                    sections[token] = read_array(stream, binary).astype(np.float64)
            complete = token in (b"</DiagGMM>", b"<DiagGMMEnd>") and all(name in sections for name in _SECTIONS[1:])
            require(complete, "it is truncated or damaged")
            weights, scaled_means, precisions = (sections[name] for name in _SECTIONS[1:])
            require(scaled_means.shape == precisions.shape, "its means and variances differ in size")
        except InputError as error:
            raise InputError(f"{path} is not a Kaldi DiagGMM: {error}") from None
    with np.errstate(all="ignore"):
        return weights, scaled_means / precisions, 1 / precisions


def diag_gmm_bytes(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> bytes:
    """Returns the binary file. Reading it and writing it again gives the same parameters."""
    constants = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + means**2 / variances).sum(axis=1)
    parts = [BINARY, b"<DiagGMM> "]
    for name, array in zip(_SECTIONS, (constants, weights, means / variances, 1 / variances), strict=True):
        parts += [name, b" ", array_bytes(array)]
    return b"".join([*parts, b"</DiagGMM> "])
