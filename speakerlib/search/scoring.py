"""Verification and identification of a whole data directory."""

import logging
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from speakerlib.data.dataset import Dataset, load
from speakerlib.data.frames import Frames
from speakerlib.errors import InputError, first_few, require
from speakerlib.evaluation.ranking import REJECTED, UNKNOWN, best_columns
from speakerlib.frontend.settings import require_same_front_end
from speakerlib.kaldi.script import Extent
from speakerlib.kaldi.trials import Trials, positions
from speakerlib.runtime.engine import Engine
from speakerlib.search.gallery import Gallery

log = logging.getLogger(__name__)


class Ranking(NamedTuple):
    """For each utterance, its best speakers' places in the gallery and their scores, best first."""

    utterances: list[str]
    columns: np.ndarray
    scores: np.ndarray

    @staticmethod
    def join(parts: Iterable["Ranking"]) -> "Ranking":
        utterances, columns, scores = zip(*parts, strict=True)
        return Ranking([key for part in utterances for key in part], np.vstack(columns), np.vstack(scores))

    def as_trials(self, speakers: list[str], threshold: float | None = None) -> tuple[Trials, np.ndarray]:
        """Pairs of utterance and speaker, and their scores. Where none is good enough, the one answer is unknown."""
        good = (self.scores > REJECTED) & (self.scores >= (-np.inf if threshold is None else threshold))
        rows, ranks = np.nonzero(good | (np.arange(good.shape[1]) == 0))
        answers = np.where(good, self.columns, len(speakers))[rows, ranks]
        return Trials(self.utterances, [*speakers, UNKNOWN], rows, answers), self.scores[rows, ranks]


def _load(gallery: Gallery, batch: list[Extent]) -> Frames:
    return load(batch, gallery.ubm.dim, f"the UBM in {gallery.models.folder}")


def _report_silence(data: Dataset, keys: list[str]) -> None:
    if silent := [key for key in keys if key in data.silent]:
        log.warning("%d utterances hold no speech and are rejected: %s", len(silent), first_few(silent))


def _check_trials(gallery: Gallery, data: Dataset, trials: Trials) -> None:
    if unknown := [model for model in trials.models if model not in gallery.models.everyone]:
        raise InputError(
            f"{len(unknown)} models in {trials.source} are not enrolled in {gallery.models.folder}: "
            f"{first_few(unknown)}; if they are utterances, enroll with trials= too"
        )
    unknown = [key for key in trials.utterances if key not in data.entries and key not in data.silent]
    require(
        not unknown,
        f"{len(unknown)} utterances in {trials.source} are not in {data.folder}/feats.scp: {first_few(unknown)}",
    )
    if (shortlist := gallery.scorer.shortlist()) and trials.is_target is not None:
        pairs = trials.utterance_index[trials.is_target].astype(np.int64) * len(trials.models)
        targets = np.bincount(
            np.unique(pairs + trials.model_index[trials.is_target]) // len(trials.models), minlength=1
        )
        require(
            targets.max() <= shortlist,
            f"{trials.utterances[targets.argmax()]} has {targets.max()} target models in {trials.source}, "
            f"so a shortlist of {shortlist} would prune some; raise scorer.n_best or use another scorer",
        )


def _score_claims(gallery: Gallery, task: tuple[list[Extent], np.ndarray, np.ndarray]) -> np.ndarray:
    batch, rows, columns = task
    wanted = np.zeros((len(batch), len(gallery.speakers)), bool)
    wanted[rows, columns] = True
    return gallery.score(_load(gallery, batch), wanted)[rows, columns]


def score_trials(gallery: Gallery, data: Dataset, trials: Trials, engine: Engine) -> np.ndarray:
    """A score for each trial, in order."""
    require_same_front_end(data.front_end, data.folder, gallery.models.front_end, gallery.models.folder)
    _check_trials(gallery, data, trials)
    _report_silence(data, trials.utterances)
    tested = set(trials.utterances)
    keys = [key for key in data.entries if key in tested]  # In the order of the archives.
    rows = positions(trials.utterances, keys).astype(np.int32)[trials.utterance_index]
    columns = positions(trials.models, gallery.speakers).astype(np.int32)[trials.model_index]
    rows[columns < 0] = -1
    order = np.argsort(rows, kind="stable")
    bounds = np.cumsum(np.bincount(rows + 1, minlength=len(keys) + 1))

    def tasks() -> Iterator[tuple[list[Extent], np.ndarray, np.ndarray]]:
        first = 0
        for batch in data.batches(keys, gallery.batch_utterances):
            claims = order[bounds[first] : bounds[first + len(batch)]]
            yield batch, rows[claims] - first, columns[claims]
            first += len(batch)

    scores, done = np.full(len(trials), REJECTED), bounds[0]
    for part in engine.map(partial(_score_claims, gallery), tasks(), "scoring"):
        scores[order[done : done + len(part)]] = part
        done += len(part)
    return scores


def _rank(gallery: Gallery, top: int, batch: list[Extent]) -> Ranking:
    scores = gallery.score(_load(gallery, batch))
    columns = best_columns(scores, top)
    return Ranking([extent.entry.key for extent in batch], columns, np.take_along_axis(scores, columns, axis=1))


def identify(gallery: Gallery, data: Dataset, top: int, engine: Engine) -> Iterator[Ranking]:
    """Batch by batch; the utterances without speech come last."""
    require_same_front_end(data.front_end, data.folder, gallery.models.front_end, gallery.models.folder)
    _report_silence(data, list(data.silent))
    yield from engine.map(
        partial(_rank, gallery, top), data.batches(data.entries, gallery.batch_utterances), "identifying"
    )
    if data.silent:
        shape = len(data.silent), min(top, len(gallery.speakers))
        yield Ranking(list(data.silent), np.zeros(shape, int), np.full(shape, REJECTED))
