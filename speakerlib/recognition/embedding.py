"""Recordings and enrolled speakers as vectors."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from speakerlib.data.audio_dataset import AudioBatch, AudioDataset
from speakerlib.data.dataset import BATCH_UTTERANCES, NO_SPEECH, Dataset, StoredBatch
from speakerlib.data.frames import Frames
from speakerlib.data.vectors import XVECTORS, vector_of
from speakerlib.errors import require
from speakerlib.kaldi.data_dir import read_optional, write_speakers
from speakerlib.kaldi.lists import write_table
from speakerlib.kaldi.matrix import BINARY, array_bytes
from speakerlib.networks.speaker import SpeakerNetwork
from speakerlib.recognition.gallery import empty_models, network_for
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


def embedding_network(directory: ModelDirectory, choice: System) -> SpeakerNetwork | None:
    """Returns the directory's network, unless another scorer's vectors are asked for."""
    return network_for(directory, System(choice.scorer or "vector").settled())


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


def _write(staging: Path, out: Path, name: str, batches: Iterable[Mapping[str, np.ndarray]]) -> dict[str, str]:
    """Writes an archive and its script, and returns the script."""
    places = {}
    with (staging / f"{name}.ark").open("wb") as stream:
        for vectors in batches:
            for key, vector in vectors.items():
                stream.write(key.encode() + b" ")
                places[key] = f"{out.resolve() / name}.ark:{stream.tell()}"
                stream.write(BINARY + array_bytes(vector))
    write_table(staging / f"{name}.scp", places.items())
    return places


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


def _of_audio(batch: AudioBatch) -> dict[str, np.ndarray]:
    utterances = batch.extract(check_speech=False).required()
    return {key: vector_of(batch.network, speech) for key, speech in utterances.items() if len(speech.frames)}


def write_xvectors(audio: AudioDataset, folder: Path, out: Path, engine: Engine) -> dict[str, str]:
    """Writes the vectors of the audio's network into a folder that will be `out`, and returns their script."""
    batches = list(audio.batches(audio.entries, BATCH_UTTERANCES))
    return _write(folder, out, Path(XVECTORS).stem, engine.map(_of_audio, batches, "embedding"))


def write_network_vectors(audio: AudioDataset, out: Path, engine: Engine) -> None:
    """Writes a data directory of vectors. Without a utt2spk, each utterance is its own speaker."""
    is_taken = any((out / name).exists() for name in (MANIFEST, XVECTORS, "utt2spk", "wav.scp", "feats.scp"))
    require(not is_taken or (out / f"{VECTORS}.scp").exists(), f"{out} holds other data; choose another out=")
    listed = read_optional(audio.folder, "utt2spk")
    speakers = {key: listed.get(key, key) for key in audio.entries}
    with output_folder(out, f"{VECTORS}.scp") as staging:
        places = write_xvectors(audio, staging, out, engine)
        require(places, f"none of the utterances in {audio.folder} holds speech")
        write_table(staging / f"{VECTORS}.scp", places.items())
        write_table(staging / NO_SPEECH, ((key, own) for key, own in speakers.items() if key not in places))
        write_speakers(staging, {key: speakers[key] for key in places}, read_optional(audio.folder, "spk2gender"))
