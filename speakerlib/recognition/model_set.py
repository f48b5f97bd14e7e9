"""Converted speakers and their scorer. Frames become a `Batch` here, and a batch becomes scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from speakerlib.data.frames import Frames, join
from speakerlib.errors import require
from speakerlib.evaluation.ranking import REJECTED, best_columns
from speakerlib.gmm.measures import QualityMeasures
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import Selector
from speakerlib.gmm.statistics import Statistics
from speakerlib.runtime.engine import Engine, available_cores
from speakerlib.scorers.base import Batch, ModelArrays, Scorer
from speakerlib.scorers.cascade import Cascade
from speakerlib.scorers.learning import inputs_of
from speakerlib.system import FullSystem

# Calibrations learn from short tests, so a longer test is measured by a few excerpts of it.
_LONG_FRAMES = 2000
_EXCERPT_FRAMES = 1000
_MOST_EXCERPTS = 5


class Pairs(NamedTuple):
    """Which utterances to try on which models. Each row of the result belongs to one of the `utterances`."""

    utterances: np.ndarray  # (rows, 1). An utterance may have several rows.
    models: np.ndarray  # (rows, n), or (n,) if all rows have the same.

    @staticmethod
    def each_on(count: int, models: np.ndarray) -> "Pairs":
        """Returns the pairs that give each of `count` utterances one row."""
        return Pairs(np.arange(count)[:, None], models)


class Measures(NamedTuple):
    """What the built-in calibration needs beside the scores."""

    parts: np.ndarray  # (parts, rows, n). Their sum is the score.
    tests: QualityMeasures  # Of each row's utterance.
    models: QualityMeasures  # Of the columns.

    def session_cosines(self) -> np.ndarray:
        if self.models.rows.ndim == 2:
            return self.tests.session @ self.models.session.T
        return (self.models.session @ self.tests.session[:, :, None])[..., 0]


class References(NamedTuple):
    """Two or more different enrolled people, on whom every test is tried too."""

    models: "ModelSet"
    columns: np.ndarray
    mutual: np.ndarray  # How they score against each other, on average.


class ReferenceScores(NamedTuple):
    parts: np.ndarray  # (parts, rows, references).
    mutual: np.ndarray


class Evidence(NamedTuple):
    """All that a calibrator is told."""

    scores: np.ndarray  # (rows, n).
    columns: np.ndarray  # The models behind the scores, as in `Pairs`.
    measures: Measures | None = None  # If they were asked for, and anyone spoke.
    references: ReferenceScores | None = None

    @property
    def measured(self) -> Measures:
        """The measures, of evidence that has them."""
        assert self.measures
        return self.measures

    def of_rows(self, rows: np.ndarray) -> "Evidence":
        own = slice(None) if self.columns.ndim == 1 else rows  # Rows may have models of their own.
        measures = self.measures
        if measures:
            measures = Measures(measures.parts[:, rows], measures.tests[rows], measures.models[own])
        references = self.references and self.references._replace(parts=self.references.parts[:, rows])
        return Evidence(self.scores[rows], self.columns[own], measures, references)

    def of_models(self, chosen: np.ndarray) -> "Evidence":
        """Returns some columns, of measured evidence whose rows all have the same models."""
        parts, tests, models = self.measured
        measures = Measures(parts[:, :, chosen], tests, models[chosen])
        return Evidence(self.scores[:, chosen], self.columns[chosen], measures, self.references)


@dataclass(frozen=True, eq=False)
class ModelSet:
    """A scorer's arrays for some models, and how tests are aligned for them. Threads may share one.

    A `Gallery` loads one from a model directory, and `enrolled` makes one from statistics in memory.
    """

    ubm: DiagGmm
    system: FullSystem
    selector: Selector
    scorer: Scorer
    arrays: ModelArrays = field(default_factory=lambda: ModelArrays({}))
    owners: Sequence[str] = ()  # The person behind each model.
    normaliser: Callable[[np.ndarray, Batch, Pairs], np.ndarray] | None = None
    engine: Engine = field(default_factory=lambda: Engine(1))

    def enrolled(self, statistics: Statistics) -> "ModelSet":
        """Returns a set whose models are these speakers, who exist in memory alone."""
        arrays = {**self.scorer.shared(self.ubm), **self.scorer.convert(self.ubm, statistics)}
        return replace(self, arrays=ModelArrays.of(arrays), owners=[""] * len(statistics.counts))

    @cached_property
    def _everyone(self) -> np.ndarray:
        return np.arange(len(self.owners))

    def frames_of(self, matrices: Sequence[np.ndarray], name: str = "the audio") -> Frames:
        """Checks the features of some utterances, and lays them end to end."""
        return join(matrices, [name] * len(matrices), self.ubm.dim, "the UBM")

    def batch(self, frames: Frames) -> Batch:
        """An utterance that comes alone is a user's one file, or a very long one, so it gets every thread."""
        is_alone = len(frames.starts) == 2
        threads = min(self.engine.threads, available_cores()) if is_alone else 1
        return Batch(frames, self.ubm, self.system.top_c, self.selector, threads, self.system.frame_step)

    def evidence(
        self, frames: Frames, pairs: Pairs | None = None, measured: bool = False, references: References | None = None
    ) -> Evidence:
        """Scores these pairs or, without any, each utterance on everyone whom a cascade does not prune.

        `measured` asks for the measures too, and for the scores of any `references`. An utterance without frames
        gets REJECTED.
        """
        is_spoken = np.diff(frames.starts) > 0
        if is_spoken.all():
            return self.evidence_of(self.batch(frames), pairs, measured, references)
        kept = is_spoken[pairs.utterances[:, 0]] if pairs else is_spoken
        if not kept.any():
            columns = pairs.models if pairs else self._everyone
            return Evidence(np.full((len(kept), columns.shape[-1]), REJECTED), columns)
        # Scorers never see an utterance without frames. Its row is copied from a neighbour, and then rejected.
        if pairs:
            numbers = np.cumsum(is_spoken) - 1
            pairs = Pairs(
                numbers[pairs.utterances[kept]], pairs.models[kept] if pairs.models.ndim > 1 else pairs.models
            )
        evidence = self.evidence_of(self.batch(frames.spoken()), pairs, measured, references)
        evidence = evidence.of_rows(np.maximum(np.cumsum(kept) - 1, 0))
        evidence.scores[~kept] = REJECTED
        return evidence

    def evidence_of(
        self, batch: Batch, pairs: Pairs | None = None, measured: bool = False, references: References | None = None
    ) -> Evidence:
        """Does the work of `evidence`, for a batch that may be shared with other sets."""
        if pairs is None and isinstance(self.scorer, Cascade):
            columns, parts = self.scorer.score_candidates(self.arrays, batch, len(self.owners))
            pairs = Pairs.each_on(len(batch), columns)
        else:
            parts = self._raw_parts(batch, pairs)
            pairs = pairs or Pairs.each_on(len(batch), self._everyone)
        scores = np.maximum(reduce(np.add, parts), REJECTED, dtype=np.float64)
        problem = f"the scorer {type(self.scorer).__name__} returned a score that is NaN or infinite"
        require(scores.max(initial=0) < np.inf, problem)
        if self.normaliser:
            normalised = np.maximum(self.normaliser(scores, batch, pairs), REJECTED)
            scores = np.where(scores > REJECTED, normalised, REJECTED)
        if not measured:
            return Evidence(scores, pairs.models)
        tests, models = self._measures(batch)
        has_everyone = pairs.models is self._everyone
        if not has_everyone:  # A large gallery's measures are not copied.
            models = models[pairs.models]
        measures = Measures(np.array(parts, np.float32), tests[pairs.utterances[:, 0]], models)
        if references is None:
            return Evidence(scores, pairs.models, measures)
        if has_everyone and references.models is self:
            against = measures.parts[:, :, references.columns]
        else:
            on_references = Pairs(pairs.utterances, references.columns)
            against = np.array(references.models._raw_parts(batch, on_references), np.float32)
        return Evidence(scores, pairs.models, measures, ReferenceScores(against, references.mutual))

    def _raw_parts(self, batch: Batch, pairs: Pairs | None) -> list[np.ndarray]:
        chosen = pairs or ...
        wanted = np.zeros((len(batch), len(self.owners)), bool)
        wanted[chosen] = True
        parts = self.scorer.score_parts(self.arrays.wanting(wanted), batch, wanted)
        for part in parts:
            problem = f"the scorer {type(self.scorer).__name__} returned the shape {part.shape}, not {wanted.shape}"
            require(part.shape == wanted.shape, problem)
        return [part[chosen] for part in parts]

    def _measures(self, batch: Batch) -> tuple[QualityMeasures, QualityMeasures]:
        """Returns those of the utterances, and those of all models."""
        tests, models = self.scorer.traits(self.arrays, batch)
        has_excerpts = batch.has_frames and "frames" in inputs_of(self.scorer)
        for number in np.flatnonzero(batch.heard_lengths > _LONG_FRAMES) if has_excerpts else ():
            frames = batch.whole.split()[number]
            count = min(_MOST_EXCERPTS, len(frames) // _EXCERPT_FRAMES)
            starts = np.linspace(0, len(frames) - _EXCERPT_FRAMES, count).astype(int)
            excerpts = self.frames_of([frames[start : start + _EXCERPT_FRAMES] for start in starts])
            tests.rows[number] = np.median(self.scorer.traits(self.arrays, self.batch(excerpts))[0].rows, axis=0)
        return tests, models

    def mutual_evidence(self, statistics: Statistics, columns: np.ndarray | None = None) -> Evidence:
        """Tries the speech that these models, or all, were enrolled from on each of them. It is given as statistics."""
        batch = Batch.of_totals(statistics.totals(self.ubm), self.ubm)
        if statistics.vectors is not None:
            batch.whole = batch.whole._replace(vectors=[own.copy for own in statistics.mean_vectors()[:, 0]])
        return self.evidence_of(batch, None if columns is None else Pairs.each_on(len(batch), columns), measured=True)

    def score(self, frames: Frames) -> np.ndarray:
        """Returns the scores of all (utterances, models)."""
        count = len(frames.starts) - 1
        is_pruned = isinstance(self.scorer, Cascade)
        return self.evidence(frames, Pairs.each_on(count, self._everyone) if is_pruned else None).scores

    def best(self, frames: Frames, top: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns each utterance's `top` models and their scores, best first."""
        scores, columns, *_ = self.evidence(frames)
        order = best_columns(scores, top)
        columns = np.broadcast_to(columns, scores.shape)
        return np.take_along_axis(columns, order, axis=1), np.take_along_axis(scores, order, axis=1)
