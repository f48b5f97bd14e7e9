"""Refuses features that a UBM cannot have been trained for, which would give scores no better than chance."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from speakerlib.data.dataset import Dataset
from speakerlib.data.frames import join
from speakerlib.errors import require
from speakerlib.frontend.settings import require_same_front_end
from speakerlib.gmm.model import DiagGmm

_UTTERANCES = 40
_FRAMES_OF_EACH = 1000
_MOST_FRAMES = 2000  # Neighbours add little, and scoring must start quickly.
_FEWEST_FRAMES = 500  # Fewer say too little about the front end.
_MOST_DEVIATIONS = (
    3.5  # Between the means. Other microphones and levels stay below it; a missing mean removal does not.
)
_MOST_SCALE = 2.5  # Between the deviations, in a quarter of the dimensions.


def require_fit(data: Dataset, ubm: DiagGmm, trained_on: Mapping[str, Any] | None, ubm_name: str) -> None:
    """By the records of both front ends. Where one is unknown, the features must at least lie where the UBM does."""
    if not data.has_frames:
        return
    dimensions = f"{data.folder} has {data.dim} dimensions, but {ubm_name} has {ubm.dim}; use the same front end"
    require(data.dim == ubm.dim, dimensions)
    require_same_front_end(data.front_end, data.folder, trained_on, ubm_name)
    if not (data.front_end and trained_on):
        require_close(data, list(data.entries), ubm, ubm_name)


def require_same_vectors(data: Dataset, dim: int, name: object) -> None:
    problem = f"{data.folder} has vectors of {data.vector_dim} values, but {name} has {dim}; use the same network"
    require(not data.vectors or data.vector_dim == dim, problem)


def require_close(data: Dataset, keys: Sequence[str], ubm: DiagGmm, ubm_name: str) -> None:
    """A sample of these utterances must lie where the UBM does."""
    entries = [data.entries[key] for key in keys[:: len(keys) // _UTTERANCES + 1]]
    matrices = [entry.read()[:_FRAMES_OF_EACH] for entry in entries]
    frames = join(matrices, [entry.where for entry in entries], ubm.dim, ubm_name).values
    frames = frames[:: len(frames) // _MOST_FRAMES + 1].astype(np.float64)
    if len(frames) < _FEWEST_FRAMES:
        return
    mean, deviation = ubm.overall()
    own_mean = frames.mean(axis=0)
    own_deviation = np.maximum(frames.std(axis=0), 1e-9)
    problem = f"{ubm_name} does not fit the features of {data.folder}"

    distances = abs(own_mean - mean) / np.maximum(deviation, own_deviation)
    worst = distances.argmax()
    if abs(mean[worst]) > abs(own_mean[worst]):
        remedy = "trained without mean removal (--apply-cmn false), so make the features with features.norm=none"
    else:
        remedy = "trained with mean removal, so make the features with features.norm=sliding"
    require(distances[worst] < _MOST_DEVIATIONS, f"{problem}: their means differ; it seems to have been {remedy}")

    scales = own_deviation / deviation
    remedy = "check that mfcc_conf= is the one that it was trained with, or try features.norm_vars="
    require(np.quantile(scales, 0.75) < _MOST_SCALE, f"{problem}: they vary far more than it expects; {remedy}true")
    require(
        np.quantile(scales, 0.25) > 1 / _MOST_SCALE, f"{problem}: they vary far less than it expects; {remedy}false"
    )
