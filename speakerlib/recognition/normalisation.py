"""Score normalisation against a cohort of background utterances, each of which is both a test and a model.

No model is normalised with utterances of its own speaker.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np

from speakerlib.data.dataset import BATCH_FRAMES, BATCH_UTTERANCES
from speakerlib.data.vectors import VECTOR_KEYS, packed_vector, with_vectors
from speakerlib.errors import require
from speakerlib.frontend.speech import Speech
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import Arrays
from speakerlib.gmm.statistics import Statistics, packed_statistics
from speakerlib.recognition.memory import require_room
from speakerlib.recognition.model_set import ModelSet, Pairs
from speakerlib.runtime.engine import Engine, batched
from speakerlib.runtime.files import digest
from speakerlib.scorers.base import Batch, ModelArrays, Scorer
from speakerlib.scorers.learning import inputs_of
from speakerlib.scorers.registry import create_scorer, identity
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.records import GROUP_SIZE
from speakerlib.store.tables import COHORT_PREFIX, ConvertedTable, Part, Tables
from speakerlib.system import FullSystem

_MIN_DEVIATION = 1e-4


def _standardise(scores: np.ndarray, moments: np.ndarray) -> np.ndarray:
    return (scores - moments[..., 0]) / moments[..., 1]


def _others(cohort: Sequence[str], owners: Sequence[str]) -> dict[int, np.ndarray]:
    """Returns, for each model whose owner is in the cohort, a mask of everyone else there."""
    members = np.array(cohort)
    present = set(cohort)
    masks = {column: members != owner for column, owner in enumerate(owners) if owner in present}
    enough = len(cohort) >= 2 and all(mask.sum() >= 2 for mask in masks.values())
    remedy = "enroll with cohort=DATA_DIR, or give a recipe background speakers"
    require(enough, f"norm= needs a cohort with at least two utterances of other speakers; {remedy}")
    return masks


def _convert_utterances(scorer: Scorer, ubm: DiagGmm, utterances: Sequence[Speech]) -> Arrays:
    statistics = Statistics.unpack(np.array([packed_statistics(ubm, own.frames) for own in utterances], np.float32))
    if vectors := [packed_vector(own.vector) for own in utterances if own.vector is not None]:
        statistics.vectors = np.repeat(vectors, len(VECTOR_KEYS), axis=1)
    return scorer.convert(ubm, statistics)


def _parts(count: int) -> list[Part]:
    return [Part(number) for number in range(-(-count // GROUP_SIZE))]


class Cohort:
    """The background utterances, as impostor models and as impostor tests."""

    def __init__(
        self, directory: ModelDirectory, system: FullSystem, basis: Any, tables: Tables, engine: Engine
    ) -> None:
        """`basis` is what every table of this directory depends on."""
        self.system = system
        self.owners = directory.cohort_owners
        self._directory = directory
        self._tables = tables
        self._engine = engine
        members = digest(msgspec.json.encode(directory.background.cohort))
        self._key = basis, members, system.norm_top, system.norm == "as"

    @cached_property
    def _speech(self) -> list[Speech]:
        speech = list(map(Speech.of_frames, self._directory.cohort_features()))
        if "vectors" not in inputs_of(create_scorer(self.system.scorer)):
            return speech
        return [own._replace(vector=row) for own, row in zip(speech, self._directory.cohort_vectors(), strict=True)]

    def moments(self, scores: np.ndarray) -> np.ndarray:
        """Returns (rows, 2): the mean and deviation of each row or, for adaptive S-norm, of its highest scores."""
        top = self.system.norm_top
        if self.system.norm == "as" and top < scores.shape[1]:
            scores = np.partition(scores, -top, axis=1)[:, -top:]
        return np.column_stack([scores.mean(axis=1), np.maximum(scores.std(axis=1), _MIN_DEVIATION)])

    def as_models(self, like: ModelSet) -> ModelSet:
        """Returns the cohort as models for the scorer of `like`, which holds the shared arrays alone.

        They cost time on every test, so an even spread of them serves.
        """
        scorer = like.scorer
        ubm = like.ubm
        count = len(self.owners) if self.system.norm == "as" else min(len(self.owners), self.system.norm_top)
        chosen = np.linspace(0, len(self.owners) - 1, count).astype(int)
        require_room(scorer, self.system.name, ubm, count)

        def convert(parts: Sequence[Part]) -> Iterator[Arrays]:
            runs = [chosen[part.number * GROUP_SIZE :][:GROUP_SIZE] for part in parts]
            utterances = [[self._speech[member] for member in run] for run in runs]
            return self._engine.map(partial(_convert_utterances, scorer, ubm), utterances, "converting")

        table = self._tables.get(f"{COHORT_PREFIX}models", (self._key, identity(scorer)), _parts(count), convert)
        return replace(like, arrays=like.arrays | table.arrays, owners=[self.owners[member] for member in chosen])

    def impostor_moments(self, label: str, models: ModelSet, parts: Sequence[Part]) -> ConvertedTable:
        """Returns how each of the models, which fill these parts, scores on the cohort's utterances."""
        starts = {part: position * GROUP_SIZE for position, part in enumerate(parts)}

        def compute(missing: Sequence[Part]) -> Iterator[Arrays]:
            runs = [np.arange(starts[part], min(starts[part] + GROUP_SIZE, len(models.owners))) for part in missing]
            moments = self._measure(models, np.concatenate(runs))
            for start in range(0, len(moments), GROUP_SIZE):
                yield {"moments": moments[start : start + GROUP_SIZE]}

        key = self._key, identity(models.scorer), self.system.selector, self.system.top_c, self.system.frame_step
        return self._tables.get(COHORT_PREFIX + label, key, parts, compute)

    def _measure(self, models: ModelSet, columns: np.ndarray) -> np.ndarray:
        def score(utterances: list[Speech]) -> np.ndarray:
            frames = with_vectors(models.frames_of([own.frames for own in utterances], "the cohort"), utterances, None)
            return models.evidence(frames, Pairs.each_on(len(utterances), columns)).scores

        batches = batched(self._speech, lambda own: len(own.frames), BATCH_FRAMES, BATCH_UTTERANCES)
        by_model = np.vstack(list(self._engine.local.map(score, batches, "scoring the cohort"))).T.copy()
        moments = self.moments(by_model)
        for row, mask in _others(self.owners, [models.owners[column] for column in columns]).items():
            moments[row] = self.moments(by_model[row, mask][None])[0]
        return moments


class Normaliser:
    """Standardises the scores of some models by how impostors score on them, and how each test scores on impostors."""

    def __init__(self, cohort: Cohort, models: ModelSet, parts: Sequence[Part], shared: ModelArrays) -> None:
        """`models` holds these `parts` of the directory, and `shared` are its arrays that belong to no speaker."""
        self._cohort = cohort
        self._norm = cohort.system.norm
        _others(cohort.owners, models.owners)  # Refuses too small a cohort before any work.
        scorer, arrays = models.scorer.final(models.arrays)
        speakers = replace(models, scorer=scorer, arrays=arrays)
        if self._norm != "t":
            self._speaker_moments = cohort.impostor_moments("on_speakers", speakers, parts).arrays["moments"]
        if self._norm != "z":
            self._impostors = cohort.as_models(replace(speakers, arrays=models.scorer.final(shared)[1]))
            self._masks = _others(self._impostors.owners, speakers.owners)
        if self._norm == "zt":
            table = cohort.impostor_moments("on_itself", self._impostors, _parts(len(self._impostors.owners)))
            self._impostor_moments = table.arrays["moments"]

    def __call__(self, scores: np.ndarray, batch: Batch, pairs: Pairs) -> np.ndarray:
        if self._norm == "t":
            return self._by_test(scores, pairs, self._impostors.evidence_of(batch).scores)
        by_model = _standardise(scores, self._speaker_moments[pairs.models])
        if self._norm == "z":
            return by_model
        impostor_scores = self._impostors.evidence_of(batch).scores
        if self._norm == "zt":
            return self._by_test(by_model, pairs, _standardise(impostor_scores, self._impostor_moments))
        return (by_model + self._by_test(scores, pairs, impostor_scores)) / 2

    def _by_test(self, scores: np.ndarray, pairs: Pairs, impostor_scores: np.ndarray) -> np.ndarray:
        result = _standardise(scores, self._cohort.moments(impostor_scores)[pairs.utterances])
        for model, others in self._masks.items():
            if (is_own := pairs.models == model).any():
                own = (..., *is_own.nonzero())
                moments = self._cohort.moments(impostor_scores[:, others])
                utterances = np.broadcast_to(pairs.utterances, scores.shape)[own]
                result[own] = _standardise(scores[own], moments[utterances])
        return result
