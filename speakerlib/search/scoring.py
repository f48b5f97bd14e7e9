"""Verification and identification of a whole data directory."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speakerlib.audio.reading import Channel
from speakerlib.data.audio_dataset import AudioBatch, AudioDataset, holds_only_audio
from speakerlib.data.dataset import Dataset, StoredBatch
from speakerlib.errors import UnknownSpeakerError, first_few, require
from speakerlib.evaluation.identification import identification_metrics
from speakerlib.evaluation.ranking import REJECTED, UNKNOWN, best_columns
from speakerlib.frontend.settings import require_same_front_end
from speakerlib.kaldi.trials import Trials, positions
from speakerlib.runtime.engine import Engine
from speakerlib.search.bank import Pairs
from speakerlib.search.gallery import Gallery, groups_holding
from speakerlib.store.models import Models
from speakerlib.system import FullSystem

log = logging.getLogger(__name__)

Tests = Dataset | AudioDataset
TestBatch = StoredBatch | AudioBatch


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


def accuracy(
    models: Models, answers: Trials, scores: np.ndarray, truth: Mapping[str, str], threshold: float | None
) -> dict[str, Any]:
    """The identification metrics of `Ranking.as_trials`. A model of a single utterance counts as its speaker."""
    owners = {speaker.name: speaker.person for speaker in models.index}
    by_person = replace(answers, utterances=[owners.get(name, name) for name in answers.utterances])
    enrolled = {*owners, *owners.values(), *models.manifest.no_speech}
    return identification_metrics(by_person, scores, truth, enrolled, threshold)


def open_tests(folder: Path, models: Models, channel: Channel) -> Tests:
    """A directory of finished features, or one of audio, which the models' own front end will hear."""
    return AudioDataset(folder, models.front_end, channel) if holds_only_audio(folder) else Dataset(folder)


@dataclass(frozen=True)
class KnownIds:
    """The ids that a trial list may name."""

    data: Tests
    models: Models

    def __contains__(self, key: object) -> bool:
        return key in self.data.entries or key in self.data.silent or key in self.models


def gallery_for(trials: Trials, models: Models, system: FullSystem, engine: Engine) -> Gallery:
    """With only as much of the directory as these trials need."""
    places = (place for name in trials.models for place in models.index.places(name))
    return Gallery(models, system, engine, groups=groups_holding(models, system, places))


def _require_same_front_end(gallery: Gallery, data: Tests) -> None:
    if isinstance(data, Dataset):
        require_same_front_end(data.front_end, data.folder, gallery.models.background.front_end, gallery.models.folder)


def _score_batch(gallery: Gallery, batch: TestBatch, pairs: Pairs | None = None) -> tuple[np.ndarray, list[str]]:
    """The scores, and the utterances that hold no speech."""
    frames = batch.load(gallery.ubm.dim, f"the UBM in {gallery.models.folder}")
    return gallery.score(frames, pairs), list(compress(batch.keys, np.diff(frames.starts) == 0))


def _report_silence(keys: list[str]) -> None:
    if keys:
        log.warning("%d utterances hold no speech and are rejected: %s", len(keys), first_few(keys))


def _check_trials(gallery: Gallery, data: Tests, trials: Trials) -> None:
    enrolled = {*gallery.speakers, *gallery.models.manifest.no_speech}
    if unknown := [model for model in trials.models if model not in enrolled]:
        raise UnknownSpeakerError(
            f"{len(unknown)} models in {trials.source} are not enrolled in {gallery.models.folder}: "
            f"{first_few(unknown)}; if they are utterances, enroll with trials= too"
        )
    unknown = [key for key in trials.utterances if key not in data.entries and key not in data.silent]
    require(not unknown, f"{len(unknown)} utterances in {trials.source} are not in {data.script}: {first_few(unknown)}")
    if (shortlist := gallery.scorer.shortlist()) and trials.is_target is not None:
        width = len(trials.models)
        pairs = trials.utterance_index[trials.is_target].astype(np.int64) * width + trials.model_index[trials.is_target]
        targets = np.bincount(np.unique(pairs) // width, minlength=1)
        require(
            targets.max() <= shortlist,
            f"{trials.utterances[targets.argmax()]} has {targets.max()} target models in {trials.source}, "
            f"so a shortlist of {shortlist} would prune some; raise scorer.n_best or use another scorer",
        )


def _score_claims(gallery: Gallery, task: tuple[TestBatch, Pairs]) -> tuple[np.ndarray, list[str]]:
    return _score_batch(gallery, *task)


def score_trials(gallery: Gallery, data: Tests, trials: Trials, engine: Engine) -> np.ndarray:
    """A score for each trial, in order."""
    _require_same_front_end(gallery, data)
    _check_trials(gallery, data, trials)
    tested = set(trials.utterances)
    keys = [key for key in data.entries if key in tested]  # In the order of the archives.
    rows = positions(trials.utterances, keys).astype(np.int32)[trials.utterance_index]
    columns = positions(trials.models, gallery.speakers).astype(np.int32)[trials.model_index]
    rows[columns < 0] = -1  # A trial that lacks speech on either side stays rejected, and sorts first.
    order = np.argsort(rows, kind="stable")
    bounds = np.cumsum(np.bincount(rows + 1, minlength=len(keys) + 1))

    def tasks() -> Iterator[tuple[TestBatch, Pairs]]:
        first = 0
        for batch in data.batches(keys, gallery.batch_utterances):
            last = first + len(batch.keys)
            claims = order[bounds[first] : bounds[last]]
            yield batch, (rows[claims] - first, columns[claims])
            first = last

    scores = np.full(len(trials), REJECTED)
    silent = [key for key in trials.utterances if key in data.silent]
    done = bounds[0]
    for part, without_speech in engine.map(partial(_score_claims, gallery), tasks(), "scoring"):
        scores[order[done : done + len(part)]] = part
        done += len(part)
        silent += without_speech
    _report_silence(silent)
    return scores


def _rank(gallery: Gallery, top: int, batch: TestBatch) -> tuple[Ranking, list[str]]:
    scores, silent = _score_batch(gallery, batch)
    columns = best_columns(scores, top)
    return Ranking(batch.keys, columns, np.take_along_axis(scores, columns, axis=1)), silent


def identify(gallery: Gallery, data: Tests, top: int, engine: Engine) -> Iterator[Ranking]:
    """Batch by batch. The utterances that are listed as without speech come last."""
    _require_same_front_end(gallery, data)
    silent = list(data.silent)
    batches: Iterator[TestBatch] = data.batches(data.entries, gallery.batch_utterances)
    for ranking, without_speech in engine.map(partial(_rank, gallery, top), batches, "identifying"):
        silent += without_speech
        yield ranking
    if data.silent:
        shape = len(data.silent), min(top, len(gallery.speakers))
        yield Ranking(list(data.silent), np.zeros(shape, int), np.full(shape, REJECTED))
    _report_silence(silent)
