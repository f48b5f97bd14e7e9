"""The enrolled speakers, converted for one scorer and ready to score."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.dataset import BATCH_FRAMES, BATCH_UTTERANCES, Frames, join
from speakerlib.engine import Engine, available_cores, batched
from speakerlib.errors import require
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import Arrays, select_exact, select_sq, sq_tables
from speakerlib.gmm.statistics import Statistics, packed_statistics
from speakerlib.models import CONVERTED, Models, holding, reading
from speakerlib.normalisation import Cohort, standardise
from speakerlib.ranking import REJECTED
from speakerlib.scorers.base import CONVERT_CHUNK, Batch, Scorer
from speakerlib.scorers.registry import create_scorer, identity
from speakerlib.system import System
from speakerlib.tables import Tables

_MEMORY_SHARE = 0.75
_BATCH_SCORES = 1 << 22


def memory_limit() -> int:
    """The most that converted models may take, in bytes."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (limit := container.read_text().strip()).isdecimal():
        total = min(total, int(limit))
    return int(_MEMORY_SHARE * total)


def readable_size(size: int) -> str:
    power = min(6, max(0, (size.bit_length() - 1) // 10))
    return (
        f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB')[power]}"
        if size < 1 << 200
        else "over 1e60 B"
    )


def _convert_speakers(scorer: Scorer, models: Models, speakers: Sequence[str]) -> Arrays:
    return scorer.convert(models.ubm, models.statistics(speakers))


def _convert_utterances(scorer: Scorer, ubm: DiagGmm, utterances: Sequence[np.ndarray]) -> Arrays:
    return scorer.convert(
        ubm, Statistics.unpack(np.array([packed_statistics(ubm, part) for part in utterances], np.float32))
    )


class Gallery:
    """Does the loading, normalising and checking that every scorer needs. Threads may share one."""

    def __init__(self, models: Models, system: System, engine: Engine, answers: int = 1, store: bool = False) -> None:
        """Prefer `open`, which locks the directory. `answers` is how many speakers must be ranked."""
        self.models, self.system, self.ubm, self.speakers = models, system, models.ubm, models.speakers
        self.scorer, self._answers = create_scorer(system.scorer).answering(answers), answers
        self._tables, self._engine = Tables(models.folder / CONVERTED, store), engine
        require(self.speakers, f"no speaker is enrolled in {models.folder}; add one")
        uses_cohort_models = system.norm not in ("none", "z")
        self._require_room(len(self.speakers), uses_cohort_models)

        ubm_id, tables_id = models.manifest["ubm"], identity(self.scorer, tables_only=True)
        shared = self._tables.get("shared", (ubm_id, tables_id), lambda: [self.scorer.shared(self.ubm)])
        convert = partial(_convert_speakers, self.scorer, models)
        own = self._converted(
            system.name, (models.revision("speakers"), tables_id), convert, lambda: self.speakers, self.speakers
        )
        self.arrays: Arrays = {**shared, **own}
        self._selector = self.scorer.selector(self.arrays, self.ubm) or partial(select_exact, self.ubm)
        if self.scorer.selector(self.arrays, self.ubm) is None and (system.selector == "sq" or store):
            shortlisting = self._tables.get("sq", ubm_id, lambda: [sq_tables(self.ubm)])
            if system.selector == "sq":
                self._selector = partial(select_sq, self.ubm, shortlisting)
        if system.norm != "none":
            self._prepare_normalisation(shared, uses_cohort_models)

    @staticmethod
    def open(folder: Path, system: System, engine: Engine, answers: int = 1, store: bool = False) -> "Gallery":
        """Uses stored tables where valid ones are there. The others are converted, and with `store` stored."""
        with (holding if store else reading)(folder) as models:
            return Gallery(models, system, engine, answers, store)

    def __reduce__(self) -> tuple[Any, ...]:
        """A remote worker maps the stored tables itself."""
        revision = self.models.revision("speakers") + self.models.revision("cohort")
        return _reopen, (self.models.folder, revision, json.dumps(asdict(self.system)), self._answers)

    @property
    def batch_utterances(self) -> int:
        return max(1, min(BATCH_UTTERANCES, _BATCH_SCORES // len(self.speakers)))

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def _require_room(self, speakers: int, with_cohort: bool) -> None:
        size = self.scorer.size(self.ubm, speakers + with_cohort * len(self.models.cohort_owners))
        require(
            size <= memory_limit(),
            f"scorer={self.system.name} would need {readable_size(size)} for {speakers} speakers, over the limit of "
            f"{readable_size(memory_limit())} here; use fewer bits, more streams, fewer Gaussians or scorer=mllr",
        )

    def _converted(
        self,
        label: str,
        depends_on: Any,
        convert: Callable[[Any], Arrays],
        items: Callable[[], Sequence[Any]],
        owners: Sequence[str],
    ) -> Arrays:
        starts = range(0, len(owners), CONVERT_CHUNK)

        def compute() -> Any:
            return self._engine.map(convert, [items()[start : start + CONVERT_CHUNK] for start in starts], "converting")

        return self._tables.get(label, depends_on, compute, len(starts), owners)

    @cached_property
    def _cohort_features(self) -> list[np.ndarray]:
        return self.models.cohort_features()

    def _prepare_normalisation(self, shared: Arrays, uses_cohort_models: bool) -> None:
        system, models = self.system, self.models
        self._cohort = Cohort(models.cohort_owners, system.norm_top if system.norm == "as" else None)
        self._cohort.others(models.owners)
        self._final, arrays = self.scorer.final(self.arrays)
        depends_on = models.revision("cohort"), identity(self._final), system.norm_top
        if uses_cohort_models:
            # Unlike its utterances, the cohort's models cost time on every test, so an even spread of them serves.
            count = len(self._cohort.owners)
            chosen = np.linspace(0, count - 1, count if system.norm == "as" else min(count, system.norm_top)).astype(
                int
            )
            owners = [self._cohort.owners[i] for i in chosen]
            self._cohort_models = Cohort(owners, self._cohort.top)
            self._others = self._cohort_models.others(models.owners)
            convert = partial(_convert_utterances, self._final, self.ubm)
            own = self._converted(
                "cohort", (depends_on, len(owners)), convert, lambda: [self._cohort_features[i] for i in chosen], owners
            )
            self._cohort_arrays = {**self.scorer.final(shared)[1], **own}

        def impostor_moments(label: str, part: str, arrays: Arrays, names: Sequence[str]) -> np.ndarray:
            def score(utterances: list[np.ndarray]) -> np.ndarray:
                batch = self._batch(join(utterances, ["the cohort"] * len(utterances), self.ubm.dim, "the UBM"))
                return self._raw(self._final, arrays, batch, np.ones((len(batch), len(names)), bool))

            def compute() -> list[Arrays]:
                batches = batched(self._cohort_features, len, BATCH_FRAMES, self.batch_utterances)
                scores = np.vstack(list(Engine(self._engine.jobs).map(score, batches, "scoring the cohort")))
                return [{"moments": self._cohort.impostor_moments(scores, names)}]

            settings = system.selector, system.top_c, self._cohort.top, models.revision(part)
            return self._tables.get(label, (depends_on, settings), compute)["moments"]

        if system.norm != "t":
            self._impostors = impostor_moments("znorm", "speakers", arrays, models.owners)
        if system.norm == "zt":
            self._cohort_impostors = impostor_moments("ztnorm", "cohort", self._cohort_arrays, owners)

    def _batch(self, frames: Frames) -> Batch:
        """An utterance that comes alone is a user's one file, or a very long one, so it gets every core."""
        threads = min(self._engine.jobs, available_cores()) if len(frames.starts) == 2 else 1
        return Batch(frames, self.ubm, self.system.top_c, self._selector, threads)

    def _raw(self, scorer: Scorer, arrays: Arrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        scores = np.asarray(scorer.score(arrays, batch, wanted), np.float64)
        require(
            scores.shape == wanted.shape,
            f"scorer={self.system.name} returned the shape {scores.shape}, not {wanted.shape}",
        )
        scores = np.where(wanted, scores, REJECTED)
        require(scores.max() < np.inf, f"scorer={self.system.name} returned a score that is NaN or infinite")
        return np.maximum(scores, REJECTED, out=scores)

    def _normalised(self, scores: np.ndarray, batch: Batch) -> np.ndarray:
        norm = self.system.norm
        by_model = scores if norm == "t" else standardise(scores, self._impostors)
        if norm == "z":
            return by_model
        everyone = np.ones((len(batch), len(self._cohort_models.owners)), bool)
        cohort_scores = self._raw(self._final, self._cohort_arrays, batch, everyone)
        if norm == "zt":
            return self._cohort_models.t_normalise(
                by_model, standardise(cohort_scores, self._cohort_impostors), self._others
            )
        by_test = self._cohort_models.t_normalise(scores, cohort_scores, self._others)
        return by_test if norm == "t" else (by_model + by_test) / 2

    def score(self, frames: Frames, wanted: np.ndarray | None = None) -> np.ndarray:
        """(utterances, speakers). What is not wanted, is pruned or has no frames gets REJECTED."""
        spoken = np.diff(frames.starts) > 0
        if wanted is None:
            wanted = np.ones((len(spoken), len(self.speakers)), bool)
        if not spoken.all():
            scores = np.full(wanted.shape, REJECTED)
            if spoken.any():
                scores[spoken] = self.score(Frames(frames.values, np.unique(frames.starts)), wanted[spoken])
            return scores
        batch = self._batch(frames)
        scores = self._raw(self.scorer, self.arrays, batch, wanted)
        if self.system.norm == "none":
            return scores
        return np.where(scores > REJECTED, np.maximum(self._normalised(scores, batch), REJECTED), REJECTED)


@lru_cache(maxsize=2)
def _reopen(folder: Path, revision: str, system: str, answers: int) -> Gallery:
    gallery = Gallery.open(folder, System(**json.loads(system)), Engine(1), answers)
    unchanged = gallery.models.revision("speakers") + gallery.models.revision("cohort") == revision
    require(unchanged, f"{folder} changed during scoring; run the step again")
    return gallery
