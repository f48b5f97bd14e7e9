"""Recordings and enrolled speakers as vectors."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from speakerlib.data.dataset import Dataset, StoredBatch
from speakerlib.data.frames import Frames
from speakerlib.errors import require
from speakerlib.kaldi.lists import write_table
from speakerlib.kaldi.matrix import BINARY, array_bytes
from speakerlib.recognition.gallery import empty_models
from speakerlib.recognition.model_set import ModelSet
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import output_folder
from speakerlib.scorers.base import Scorer
from speakerlib.scorers.learning import fit_key
from speakerlib.scorers.registry import create_scorer
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.records import MANIFEST
from speakerlib.system import System
from speakerlib.training.mismatch import require_fit

VECTORS = "vectors"
SPEAKERS = "speakers"


def embedder(directory: ModelDirectory, choice: System) -> ModelSet:
    """Returns a set without models for `embed`. By default it makes i-vectors if it can, or else supervectors."""
    has_ivectors = fit_key(create_scorer("ivector")) in directory.background.fitted
    scorer = choice.scorer or ("ivector" if has_ivectors else "gmm")
    return empty_models(directory, System(scorer, choice.selector).settled())


def embed(models: ModelSet, frames: Frames) -> np.ndarray:
    """Returns a float32 row for each utterance. Each must have a frame."""
    return np.asarray(models.scorer.embed(models.ubm, models.batch(frames).totals), np.float32)


def _of_utterances(models: ModelSet, batch: StoredBatch) -> dict[str, np.ndarray]:
    frames = batch.load(models.ubm.dim, "the UBM")
    spoken = [key for key, length in zip(batch.keys, np.diff(frames.starts), strict=True) if length]
    return dict(zip(spoken, embed(models, frames.spoken()), strict=True)) if spoken else {}


def _of_speakers(scorer: Scorer, directory: ModelDirectory) -> Iterator[dict[str, np.ndarray]]:
    for number in range(len(directory.manifest.groups)):
        group = directory.index.group(number)
        vectors = scorer.embed(directory.ubm, directory.statistics(group).pooled(directory.ubm))
        yield {speaker.name: vector for speaker, vector in zip(group, vectors, strict=True)}


def _write(staging: Path, out: Path, name: str, batches: Iterable[Mapping[str, np.ndarray]]) -> None:
    places = {}
    with (staging / f"{name}.ark").open("wb") as stream:
        for vectors in batches:
            for key, vector in vectors.items():
                stream.write(key.encode() + b" ")
                places[key] = f"{out.resolve() / name}.ark:{stream.tell()}"
                stream.write(BINARY + array_bytes(vector))
    write_table(staging / f"{name}.scp", places.items())


def write_vectors(directory: ModelDirectory, choice: System, data: Dataset, out: Path, engine: Engine) -> None:
    """Writes those of the utterances that hold speech. A scorer with files for Kaldi adds those and the speakers'."""
    require(not (out / MANIFEST).exists(), f"{out} is a model directory; choose another out=")
    require_fit(data, directory.ubm, directory.background.front_end, f"the UBM in {directory.folder}")
    models = embedder(directory, choice)
    files = {name: content for name, content in models.scorer.fitted.items() if isinstance(content, bytes)}
    in_the_way = [name for name in files if (out / name).exists() and not (out / f"{VECTORS}.scp").exists()]
    require(not in_the_way, f"{out} holds a {' and a '.join(in_the_way)} of its own; choose another out=")
    with output_folder(out, f"{VECTORS}.scp") as staging:
        utterances = engine.map(partial(_of_utterances, models), data.batches(data.entries), "embedding")
        _write(staging, out, VECTORS, utterances)
        if files:
            _write(staging, out, SPEAKERS, _of_speakers(models.scorer, directory))
        for name, content in files.items():
            (staging / name).write_bytes(content)
