"""Turns speech into speakers' statistics, and puts them in a model directory."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, zip_longest
from pathlib import Path

import numpy as np

from speakerlib.audio.conditions import CLEAN, CONDITIONS
from speakerlib.data.copies import Simulation
from speakerlib.data.dataset import Dataset, StoredBatch, StoredCopy
from speakerlib.data.frames import join
from speakerlib.data.vectors import VECTOR_KEYS, packed_vector
from speakerlib.errors import first_few, require
from speakerlib.frontend.speech import Copy
from speakerlib.gmm.model import BLANK_UBM, DiagGmm
from speakerlib.gmm.statistics import ByCondition, added_up, packed_statistics
from speakerlib.kaldi.data_dir import by_speaker
from speakerlib.kaldi.trials import Trials
from speakerlib.networks.speaker import SpeakerNetwork
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import digest, fingerprint
from speakerlib.scorers.base import Fitted
from speakerlib.store.directory import ModelDirectory, front_end_of_ubm
from speakerlib.store.editing import Edit, writing
from speakerlib.store.records import Speaker
from speakerlib.training.mismatch import require_fit, require_same_vectors

log = logging.getLogger(__name__)

_COHORT_FRAMES = 1500  # Of each utterance.
_TASK_UTTERANCES = 32


def model_utterances(speakers: Mapping[str, str], trials: Trials | None = None) -> dict[str, list[str]]:
    """Each model's utterances. Models are speakers, or the single utterances that trials name on their left."""
    groups = by_speaker(speakers)
    if trials is None:
        return groups
    singles = {key: [key] for key in sorted(trials.models) if key not in groups}
    unknown = [key for key in singles if key not in speakers]
    problem = f"{len(unknown)} models in {trials.source} are neither speakers nor utterances of the enrolment data"
    require(not unknown, f"{problem}: {first_few(unknown)}")
    return singles if len(singles) == len(trials.models) else groups | singles


def choose_cohort(data: Dataset, size: int) -> dict[str, list[str]]:
    """Up to `size` utterances, spread evenly over the speakers."""
    groups = by_speaker({key: data.speakers[key] for key in data.entries})
    shuffled = [sorted(groups[speaker], key=fingerprint) for speaker in sorted(groups, key=fingerprint)[:size]]
    keys = [key for turn in zip_longest(*shuffled) for key in turn if key][:size]
    return by_speaker({key: data.speakers[key] for key in keys})


def statistics_by_condition(ubm: DiagGmm, frames: np.ndarray, copies: Sequence[Copy]) -> ByCondition:
    """Returns the statistics of one recording and of its simulated copies."""
    matrices = {CLEAN: [frames]}
    for copy in copies:
        if copy.condition != CLEAN:
            matrices.setdefault(copy.condition, []).append(copy.frames)
    weights = {copy.condition: copy.weight for copy in copies} | {CLEAN: 1.0}
    return {
        name: weights[name] * packed_statistics(ubm, join(own, ["a recording"] * len(own), ubm.dim, "the UBM").values)
        for name, own in matrices.items()
    }


def _gather(
    ubm: DiagGmm, ubm_name: str, task: tuple[StoredBatch, list[list[StoredCopy]]]
) -> list[tuple[ByCondition, str]]:
    """Each utterance's statistics and digest."""
    batch, stored_copies = task
    results = []
    loaded = batch.load(ubm.dim, ubm_name)
    for number, (frames, stored) in enumerate(zip(loaded.split(), stored_copies, strict=True)):
        copies = [Copy(copy.piece, copy.condition, copy.entry.read()) for copy in stored if copy.condition != CLEAN]
        statistics = statistics_by_condition(ubm, frames, copies)
        if loaded.vectors:
            statistics[VECTOR_KEYS[0]] = packed_vector(loaded.vectors[number]())
        content = frames if batch.extents else statistics[VECTOR_KEYS[0]]
        results.append((statistics, digest(content.tobytes())))
    return results


@dataclass
class Enrolment:
    """What a new model directory is made of."""

    data: Dataset
    ubm_path: Path | None  # None for data that has only vectors.
    utterances: Mapping[str, list[str]] | None = None  # Of each model; by default, of each speaker.
    cohort: Dataset | None = None
    cohort_size: int = 0
    fitted: Mapping[str, Fitted] = field(default_factory=dict)  # What scorers have learnt with this UBM, by `fit_key`.
    adopted: ModelDirectory | None = None  # A directory with this UBM, whose whole background to take over.
    network: SpeakerNetwork | None = None  # The one that made the vectors, which the directory then keeps.

    def __post_init__(self) -> None:
        require(self.cohort is None or self.cohort_size >= 2, f"cohort_size={self.cohort_size} must be at least 2")
        self.ubm = DiagGmm.read(self.ubm_path) if self.ubm_path else BLANK_UBM
        self._ubm_name = f"the UBM {self.ubm_path}"
        trained_on = front_end_of_ubm(self.ubm_path) if self.ubm_path else None
        for features in filter(None, (self.data, self.cohort)):
            require_fit(features, self.ubm, trained_on, self._ubm_name)
            require_same_vectors(features, self.data.vector_dim, self.data.folder)
        self.front_end = (trained_on or {}) | (self.data.front_end or {}) or None

    def write(self, out: Path, engine: Engine) -> None:
        with writing(out, self.ubm) as writer, writer.creating(self.ubm, self.front_end) as edit:
            self.fill(edit, engine)
        log.info("%s: %d models", out, len(edit.index))

    def fill(self, edit: Edit, engine: Engine) -> None:
        utterances = self.utterances or model_utterances(self.data.speakers)
        if self.adopted:
            edit.adopt_background(self.adopted)
        edit.manifest.background.has_frames = self.data.has_frames
        edit.manifest.background.vector_dim = self.data.vector_dim
        if self.network:
            edit.set_network(self.network)
        simulated = {copy.condition for copies in self.data.copies.values() for copy in copies}
        edit.manifest.background.conditions = [name for name in CONDITIONS if name in simulated]
        for key, fitted in self.fitted.items():
            edit.set_fitted(key, fitted)
        for model, statistics, digests in self._statistics(utterances, engine):
            pooled = edit.store_recording(model, statistics, digests)
            owner = self.data.speakers[utterances[model][0]]
            edit.set_speaker(Speaker(model, pooled.archive, [pooled], None if owner == model else owner), statistics)
        silent = edit.manifest.no_speech = sorted(utterances.keys() - {speaker.name for speaker in edit.index})
        if silent:
            log.warning(
                "%d models have no speech, and their trials will be rejections: %s", len(silent), first_few(silent)
            )
        if self.cohort:
            self._fill_cohort(edit, self.cohort)

    def _statistics(
        self, utterances: Mapping[str, list[str]], engine: Engine
    ) -> Iterator[tuple[str, ByCondition, list[str]]]:
        """The summed statistics and the recordings' digests of each model that has speech."""
        pairs = [(model, key) for model, keys in utterances.items() for key in keys if key not in self.data.silent]
        batches = self.data.batches((key for _, key in pairs), _TASK_UTTERANCES)
        tasks = ((batch, [self.data.copies.get(key, []) for key in batch.keys]) for batch in batches)
        results = chain.from_iterable(engine.map(partial(_gather, self.ubm, self._ubm_name), tasks, "enrolling"))
        models = (model for model, _ in pairs)
        for model, own in groupby(zip(models, results, strict=True), lambda pair: pair[0]):
            total: ByCondition = {}
            recordings = []
            for _, (statistics, recording) in own:
                total = added_up([total, statistics])
                recordings.append(recording)
            if total[CLEAN][:, -1].any():
                yield model, total, recordings

    def _fill_cohort(self, edit: Edit, cohort: Dataset) -> None:
        for speaker, keys in choose_cohort(cohort, self.cohort_size).items():
            entries = [cohort.entries[key] for key in keys]
            matrices = [cohort.frames(key)[:_COHORT_FRAMES] for key in keys]
            checked = join(matrices, [entry.where for entry in entries], self.ubm.dim, self._ubm_name).split()
            spoken = {key: part for key, part in zip(keys, checked, strict=True) if len(part)}
            edit.set_cohort_speaker(speaker, spoken, [cohort.vector(key) for key in spoken if cohort.vectors])


def simulation_of(directory: ModelDirectory) -> Simulation:
    """Returns the copies that this directory's speakers are enrolled with."""
    return Simulation(tuple(directory.background.conditions), thinned=True)
