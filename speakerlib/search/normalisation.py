"""Score normalisation against a cohort of background utterances, each of which is both a test and a model.

No model is normalised with utterances of its own speaker.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from speakerlib.data.dataset import BATCH_FRAMES, BATCH_UTTERANCES
from speakerlib.data.frames import Frames, join
from speakerlib.errors import require
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import Arrays
from speakerlib.gmm.statistics import Statistics, packed_statistics
from speakerlib.runtime.engine import Engine, batched
from speakerlib.scorers.base import Batch, Scorer
from speakerlib.scorers.registry import identity
from speakerlib.search.bank import Bank, converted, require_room
from speakerlib.store.models import Models
from speakerlib.store.tables import Tables
from speakerlib.system import System

_MIN_DEVIATION = 1e-4


def _standardise(scores: np.ndarray, moments: np.ndarray) -> np.ndarray:
    return (scores - moments[0]) / moments[1]


def _others(cohort: Sequence[str], owners: Sequence[str]) -> dict[int, np.ndarray]:
    """For each model whose owner is in the cohort, a mask of everyone else there."""
    members, present = np.array(cohort), set(cohort)
    masks = {column: members != owner for column, owner in enumerate(owners) if owner in present}
    enough = len(cohort) >= 2 and all(mask.sum() >= 2 for mask in masks.values())
    require(enough, "norm= needs a cohort with at least two utterances of other speakers; enroll with cohort=DATA_DIR")
    return masks


def _convert_utterances(scorer: Scorer, ubm: DiagGmm, utterances: Sequence[np.ndarray]) -> Arrays:
    packed = np.array([packed_statistics(ubm, frames) for frames in utterances], np.float32)
    return scorer.convert(ubm, Statistics.unpack(packed))


class Normaliser:
    """`speakers` and `shared` are of the scorer that decides the scores' scale."""

    def __init__(
        self,
        models: Models,
        system: System,
        speakers: Bank,
        shared: Arrays,
        to_batch: Callable[[Frames], Batch],
        tables: Tables,
        engine: Engine,
    ) -> None:
        self._models, self._system, self._to_batch, self._tables, self._engine = (
            models,
            system,
            to_batch,
            tables,
            engine,
        )
        self._key = models.revision("cohort"), identity(speakers.scorer), system.norm_top, system.norm == "as"
        _others(models.cohort_owners, speakers.owners)
        if system.norm != "t":
            self._speaker_moments = self._impostor_moments("speakers", speakers)
        if system.norm != "z":
            self._cohort = self._cohort_models(speakers.scorer, shared)
            self._masks = _others(self._cohort.owners, speakers.owners)
        if system.norm == "zt":
            self._cohort_moments = self._impostor_moments("cohort", self._cohort)

    @cached_property
    def _features(self) -> list[np.ndarray]:
        return self._models.cohort_features()

    def _moments(self, scores: np.ndarray) -> np.ndarray:
        """(2, rows): the mean and deviation of each row or, for adaptive S-norm, of its highest scores."""
        top = self._system.norm_top
        if self._system.norm == "as" and top < scores.shape[1]:
            scores = np.partition(scores, -top, axis=1)[:, -top:]
        return np.stack([scores.mean(axis=1), np.maximum(scores.std(axis=1), _MIN_DEVIATION)])

    def _cohort_models(self, scorer: Scorer, shared: Arrays) -> Bank:
        """Unlike the cohort's utterances, its models cost time on every test, so an even spread of them serves."""
        everyone, ubm = self._models.cohort_owners, self._models.ubm
        count = len(everyone) if self._system.norm == "as" else min(len(everyone), self._system.norm_top)
        chosen = np.linspace(0, len(everyone) - 1, count).astype(int)
        owners, convert = [everyone[i] for i in chosen], partial(_convert_utterances, scorer, ubm)
        require_room(scorer, self._system.name, ubm, count + len(self._models.speakers))
        own = converted(
            self._tables,
            self._engine,
            ("cohort", self._key),
            owners,
            convert,
            lambda: [self._features[i] for i in chosen],
        )
        return Bank(scorer, {**shared, **own}, owners)

    def _impostor_moments(self, part: str, bank: Bank) -> np.ndarray:
        """(2, models): how each model scores on the cohort's utterances."""

        def score(utterances: list[np.ndarray]) -> np.ndarray:
            return bank.score(
                self._to_batch(join(utterances, ["the cohort"] * len(utterances), self._models.ubm.dim, "the UBM"))
            )

        def compute() -> list[Arrays]:
            batches = batched(self._features, len, BATCH_FRAMES, BATCH_UTTERANCES)
            scores = np.vstack(list(self._engine.local.map(score, batches, "scoring the cohort")))
            moments = self._moments(scores.T)
            for column, mask in _others(self._models.cohort_owners, bank.owners).items():
                moments[:, column] = self._moments(scores[mask, column][None])[:, 0]
            return [{"moments": moments}]

        depends_on = self._key, self._system.selector, self._system.top_c, self._models.revision(part)
        return self._tables.get(f"znorm_{part}", depends_on, compute)["moments"]

    def _by_test(self, scores: np.ndarray, cohort_scores: np.ndarray) -> np.ndarray:
        result = _standardise(scores.T, self._moments(cohort_scores)).T
        for column, mask in self._masks.items():
            result[:, column] = _standardise(scores[:, column], self._moments(cohort_scores[:, mask]))
        return result

    def __call__(self, scores: np.ndarray, batch: Batch) -> np.ndarray:
        norm = self._system.norm
        if norm == "t":
            return self._by_test(scores, self._cohort.score(batch))
        by_model = _standardise(scores, self._speaker_moments)
        if norm == "zt":
            return self._by_test(by_model, _standardise(self._cohort.score(batch), self._cohort_moments))
        return by_model if norm == "z" else (by_model + self._by_test(scores, self._cohort.score(batch))) / 2
