"""The enrolled speakers, converted for one system and ready to score."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.data.dataset import BATCH_UTTERANCES
from speakerlib.data.frames import Frames
from speakerlib.errors import require
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.gmm.selection import Arrays, Selector, select_exact, select_sq, sq_tables
from speakerlib.runtime.engine import Engine, available_cores
from speakerlib.scorers.base import Batch, Scorer
from speakerlib.scorers.registry import create_scorer, identity
from speakerlib.search.bank import Bank, converted, require_room
from speakerlib.search.normalisation import Normaliser
from speakerlib.store.models import CONVERTED, Models, holding, reading
from speakerlib.store.tables import Tables
from speakerlib.system import System

_BATCH_SCORES = 1 << 22


def _convert_speakers(scorer: Scorer, models: Models, speakers: Sequence[str]) -> Arrays:
    return scorer.convert(models.ubm, models.statistics(speakers))


class Gallery:
    """Does the loading, aligning and normalising for every scorer. Threads may share one."""

    def __init__(self, models: Models, system: System, engine: Engine, answers: int = 1, store: bool = False) -> None:
        """Prefer `open`, which locks the directory. `answers` is how many speakers must be ranked."""
        self.models, self.system, self.ubm, self.speakers = models, system, models.ubm, models.speakers
        self.scorer, self._answers = create_scorer(system.scorer).answering(answers), answers
        self._threads = min(engine.jobs, available_cores())
        require(self.speakers, f"no speaker is enrolled in {models.folder}; add one")
        require_room(self.scorer, system.name, self.ubm, len(self.speakers))

        tables, scorer_id = Tables(models.folder / CONVERTED, store), identity(self.scorer, tables_only=True)
        shared = tables.get("shared", (models.manifest["ubm"], scorer_id), lambda: [self.scorer.shared(self.ubm)])
        key, convert = (
            (system.name, (models.revision("speakers"), scorer_id)),
            partial(_convert_speakers, self.scorer, models),
        )
        self.arrays: Arrays = {
            **shared,
            **converted(tables, engine, key, self.speakers, convert, lambda: self.speakers),
        }
        self._bank = Bank(self.scorer, self.arrays, models.owners)
        self._selector = self.scorer.selector(self.arrays, self.ubm) or self._users_selector(tables, store)
        self._normaliser = None
        if system.norm != "none":
            final_shared = self.scorer.final(shared)[1]
            self._normaliser = Normaliser(models, system, self._bank.final(), final_shared, self._batch, tables, engine)

    @staticmethod
    def open(folder: Path, system: System, engine: Engine, answers: int = 1, store: bool = False) -> "Gallery":
        """Uses stored tables where valid ones are there. The others are converted, and with `store` stored."""
        with (holding if store else reading)(folder) as models:
            return Gallery(models, system, engine, answers, store)

    def __reduce__(self) -> tuple[Any, ...]:
        """A remote worker maps the stored tables itself."""
        return _reopen, (self.models.folder, _revision(self.models), json.dumps(asdict(self.system)), self._answers)

    @property
    def batch_utterances(self) -> int:
        return max(1, min(BATCH_UTTERANCES, _BATCH_SCORES // len(self.speakers)))

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def _users_selector(self, tables: Tables, store: bool) -> Selector:
        if self.system.selector == "sq" or store:  # They are small, so one conversion serves both selectors.
            shortlisting = tables.get("sq", self.models.manifest["ubm"], lambda: [sq_tables(self.ubm)])
            if self.system.selector == "sq":
                return partial(select_sq, self.ubm, shortlisting)
        return partial(select_exact, self.ubm)

    def _batch(self, frames: Frames) -> Batch:
        """An utterance that comes alone is a user's one file, or a very long one, so it gets every core."""
        return Batch(
            frames, self.ubm, self.system.top_c, self._selector, self._threads if len(frames.starts) == 2 else 1
        )

    def score(self, frames: Frames, wanted: np.ndarray | None = None) -> np.ndarray:
        """(utterances, speakers). What is not wanted, is pruned or has no frames gets REJECTED."""
        spoken = np.diff(frames.starts) > 0
        if not spoken.all():
            scores = np.full((len(spoken), len(self.speakers)), REJECTED)
            if spoken.any():
                scores[spoken] = self.score(
                    Frames(frames.values, np.unique(frames.starts)), None if wanted is None else wanted[spoken]
                )
            return scores
        batch = self._batch(frames)
        scores = self._bank.score(batch, wanted)
        if self._normaliser is None:
            return scores
        return np.where(scores > REJECTED, np.maximum(self._normaliser(scores, batch), REJECTED), REJECTED)


def _revision(models: Models) -> str:
    return models.revision("speakers") + models.revision("cohort")


@lru_cache(maxsize=2)
def _reopen(folder: Path, revision: str, system: str, answers: int) -> Gallery:
    """Takes no lock, since its holder may be waiting for this very worker."""
    models = Models(folder)
    require(_revision(models) == revision, f"{folder} changed during scoring; run the step again")
    return Gallery(models, System(**json.loads(system)), Engine(1), answers)
