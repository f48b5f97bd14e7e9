"""Verification and identification of a whole data directory."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speakerlib.audio.reading import Channel
from speakerlib.data.audio_dataset import AudioBatch, AudioDataset, holds_only_audio
from speakerlib.data.dataset import Dataset, StoredBatch
from speakerlib.data.frames import Frames, join
from speakerlib.data.names import display_name
from speakerlib.data.vectors import with_vectors
from speakerlib.errors import AudioError, UnknownSpeakerError, first_few, require
from speakerlib.evaluation.identification import identification_metrics
from speakerlib.evaluation.ranking import REJECTED, UNKNOWN
from speakerlib.frontend.settings import require_same_front_end
from speakerlib.frontend.speech import Speech
from speakerlib.kaldi.trials import Trials, positions
from speakerlib.recognition.gallery import Gallery, groups_holding, network_for
from speakerlib.recognition.matcher import Matcher
from speakerlib.recognition.model_set import Pairs
from speakerlib.recognition.policy import FEWEST_FRAMES, NO_SPEECH, Match
from speakerlib.runtime.engine import Engine
from speakerlib.scorers.registry import create_scorer
from speakerlib.store.directory import ModelDirectory
from speakerlib.system import FullSystem
from speakerlib.training.mismatch import require_close, require_same_vectors

log = logging.getLogger(__name__)

Tests = Dataset | AudioDataset
TestBatch = StoredBatch | AudioBatch
ScoreFunction = Callable[[Frames, Pairs], np.ndarray]  # Returns a value for each row of the pairs.


class Ranking(NamedTuple):
    """For each utterance, its best speakers' places in the gallery and their scores, best first."""

    utterances: list[str]
    columns: np.ndarray
    scores: np.ndarray
    errors: Sequence[AudioError] = ()  # Of bad audio, whose utterances are left out.

    @staticmethod
    def join(parts: Iterable["Ranking"]) -> "Ranking":
        utterances, columns, scores, errors = zip(*parts, strict=True)
        return Ranking(list(chain(*utterances)), np.vstack(columns), np.vstack(scores), list(chain(*errors)))

    @staticmethod
    def of_matches(matches: Mapping[str, list[Match]], people: list[str], errors: Sequence[AudioError]) -> "Ranking":
        """Returns the order of each utterance's matches. Its columns are places among the `people`."""
        places = {display_name(key): place for place, key in enumerate(people)}
        columns = np.zeros((len(matches), max(map(len, matches.values()), default=1)), int)
        scores = np.full(columns.shape, REJECTED)
        for row, own in enumerate(matches.values()):
            if own[0].decision != "too_little_speech":
                columns[row, : len(own)] = [places[match.candidate] for match in own]
                scores[row, : len(own)] = [match.score for match in own]
        return Ranking(list(matches), columns, scores, errors)

    def as_trials(self, speakers: list[str], threshold: float | None = None) -> tuple[Trials, np.ndarray]:
        """Returns pairs of utterance and speaker, and their scores. If none is good enough, the answer is unknown."""
        good = (self.scores > REJECTED) & (self.scores >= (-np.inf if threshold is None else threshold))
        rows, ranks = np.nonzero(good | (np.arange(good.shape[1]) == 0))
        answers = np.where(good, self.columns, len(speakers))[rows, ranks]
        return Trials(self.utterances, [*speakers, UNKNOWN], rows, answers), self.scores[rows, ranks]


def accuracy(
    directory: ModelDirectory, answers: Trials, scores: np.ndarray, truth: Mapping[str, str], threshold: float | None
) -> dict[str, Any]:
    """Returns the identification metrics of `Ranking.as_trials`. An utterance's model counts as its speaker."""
    if not len(answers):
        return {}
    owners = {speaker.name: speaker.person for speaker in directory.index}
    by_person = replace(answers, utterances=[owners.get(name, name) for name in answers.utterances])
    enrolled = {*owners, *owners.values(), *directory.manifest.no_speech}
    return identification_metrics(by_person, scores, truth, enrolled, threshold)


def open_tests(
    folder: Path, directory: ModelDirectory, system: FullSystem, channel: Channel, require_files: bool = True
) -> Tests:
    """Opens a directory of finished features or vectors, or one of audio, for the models' own front end."""
    inputs = directory.inputs_for(create_scorer(system.scorer))
    network = network_for(directory, system)
    # Vectors that lie beside audio may be another network's, so the models' own goes first.
    if (network and (folder / "wav.scp").is_file()) or ("vectors" not in inputs and holds_only_audio(folder)):
        return AudioDataset(folder, directory.front_end, channel, require_files, network)
    data = Dataset(folder, inputs)
    require(
        channel is None, f"channel={channel} needs audio, but {folder} holds features; give it to the features step"
    )
    return data


@dataclass(frozen=True)
class KnownIds:
    """The ids that a trial list may name."""

    data: Tests
    directory: ModelDirectory

    def __contains__(self, key: object) -> bool:
        return key in self.data.entries or key in self.data.silent or key in self.directory


def gallery_for(trials: Trials, directory: ModelDirectory, system: FullSystem, engine: Engine) -> Gallery:
    """Opens only as much of the directory as these trials need."""
    places = (place for name in trials.models for place in directory.index.places(name))
    return Gallery(directory, system, engine, groups=groups_holding(system, places))


def _ubm_name(gallery: Gallery) -> str:
    return f"the UBM in {gallery.directory.folder}"


def _require_fit(gallery: Gallery, data: Tests, keys: Iterable[str]) -> None:
    """Checks by the records of both front ends or, where one is unknown, by a sample of these utterances."""
    if isinstance(data, Dataset):
        require_same_vectors(data, gallery.directory.background.vector_dim, gallery.directory.folder)
    if isinstance(data, Dataset) and data.has_frames:
        trained_on = gallery.directory.background.front_end
        require_same_front_end(data.front_end, data.folder, trained_on, gallery.directory.folder)
        if not (data.front_end and trained_on):
            require_close(data, list(keys), gallery.ubm, _ubm_name(gallery))


def _report_silence(keys: list[str]) -> None:
    if keys:
        log.warning("%d utterances hold no speech and are rejected: %s", len(keys), first_few(keys))


def _check_trials(gallery: Gallery, data: Tests, trials: Trials) -> None:
    enrolled = {*gallery.speakers, *gallery.directory.manifest.no_speech}
    if unknown := [model for model in trials.models if model not in enrolled]:
        raise UnknownSpeakerError(
            f"{len(unknown)} models in {trials.source} are not enrolled in {gallery.directory.folder}: "
            f"{first_few(unknown)}; if they are utterances, enroll with trials= too"
        )
    unknown = [key for key in trials.utterances if key not in data.entries and key not in data.silent]
    require(not unknown, f"{len(unknown)} utterances in {trials.source} are not in {data.script}: {first_few(unknown)}")
    if (shortlist := gallery.models.scorer.shortlist()) and trials.is_target is not None:
        width = len(trials.models)
        pairs = trials.utterance_index[trials.is_target].astype(np.int64) * width + trials.model_index[trials.is_target]
        targets = np.bincount(np.unique(pairs) // width, minlength=1)
        require(
            targets.max() <= shortlist,
            f"{trials.utterances[targets.argmax()]} has {targets.max()} target models in {trials.source}, "
            f"so a shortlist of {shortlist} would prune some; raise scorer.n_best or use another scorer",
        )


def _score_claims(
    gallery: Gallery, score: ScoreFunction | None, task: tuple[TestBatch, Pairs]
) -> tuple[np.ndarray, list[str]]:
    """Returns the scores, and the utterances that hold no speech."""
    batch, pairs = task
    frames = batch.load(gallery.ubm.dim, _ubm_name(gallery))
    values = score(frames, pairs) if score else gallery.models.evidence(frames, pairs).scores
    return values[:, 0], list(compress(batch.keys, np.diff(frames.starts) == 0))


def score_trials(
    gallery: Gallery, data: Tests, trials: Trials, engine: Engine, score: ScoreFunction | None = None
) -> np.ndarray:
    """Returns a score for each trial, in order. It is the gallery's own, unless `score` gives another."""
    _check_trials(gallery, data, trials)
    tested = set(trials.utterances)
    keys = [key for key in data.entries if key in tested]  # In the order of the archives.
    _require_fit(gallery, data, keys)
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
            yield batch, Pairs(rows[claims, None] - first, columns[claims, None])
            first = last

    scores = np.full(len(trials), REJECTED)
    silent = [key for key in trials.utterances if key in data.silent]
    done = bounds[0]
    for part, without_speech in engine.map(partial(_score_claims, gallery, score), tasks(), "scoring"):
        scores[order[done : done + len(part)]] = part
        done += len(part)
        silent += without_speech
    _report_silence(silent)
    return scores


def _trial_inputs(matcher: Matcher, frames: Frames, pairs: Pairs) -> np.ndarray:
    assert matcher.calibrator
    return matcher.calibrator.judge(matcher.evidence(matcher.gallery(), frames, pairs)).values


def calibration_inputs(matcher: Matcher, data: Tests, trials: Trials) -> np.ndarray:
    """Returns, for each trial, what the affine map of the matcher's calibrator takes."""
    return score_trials(matcher.gallery(), data, trials, matcher.engine, partial(_trial_inputs, matcher))


def _rank(gallery: Gallery, top: int, fewest_frames: int, batch: TestBatch) -> tuple[Ranking, list[str]]:
    """Returns the ranking, and the utterances that hold too little speech to be anyone's."""
    errors: list[AudioError] = []
    if isinstance(batch, AudioBatch):
        utterances, errors = batch.extract()
        keys = list(utterances)
        frames = join([speech.frames for speech in utterances.values()], keys, gallery.ubm.dim, _ubm_name(gallery))
        frames = with_vectors(frames, utterances.values(), batch.network)
        speech_frames = np.array([speech.speech_frames for speech in utterances.values()])
    else:
        keys = batch.keys
        frames = batch.load(gallery.ubm.dim, _ubm_name(gallery))
        speech_frames = np.diff(frames.starts)
    if not keys:
        return _nobody(gallery, top, [])._replace(errors=errors), []
    is_silent = speech_frames < fewest_frames
    columns, scores = gallery.ranking_models.best(frames, top)
    scores[is_silent] = REJECTED
    return Ranking(keys, columns, scores, errors), list(compress(keys, is_silent))


def _nobody(gallery: Gallery, top: int, keys: list[str]) -> Ranking:
    shape = len(keys), min(top, len(gallery.speakers))
    return Ranking(keys, np.zeros(shape, int), np.full(shape, REJECTED))


def rank_utterances(gallery: Gallery, data: Tests, top: int, engine: Engine) -> Iterator[Ranking]:
    """Yields the best models by their scores, batch by batch. The utterances listed as without speech come last."""
    _require_fit(gallery, data, data.entries)
    # Features from elsewhere may have any frame rate, so their number says nothing.
    fewest_frames = 1 if isinstance(data, Dataset) and not data.front_end else FEWEST_FRAMES
    silent = list(data.silent)
    batches: Iterator[TestBatch] = data.batches(data.entries, gallery.batch_utterances)
    for ranking, without_speech in engine.map(partial(_rank, gallery, top, fewest_frames), batches, "identifying"):
        silent += without_speech
        yield ranking
    if data.silent:
        yield _nobody(gallery, top, list(data.silent))
    _report_silence(silent)


Decisions = tuple[dict[str, list[Match]], list[AudioError]]  # Each good utterance's matches, and the others' errors.


def _decide(matcher: Matcher, top: int, batch: TestBatch) -> Decisions:
    if isinstance(batch, AudioBatch):
        utterances, errors = batch.extract()
    else:
        frames = batch.load(matcher.directory.ubm.dim, _ubm_name(matcher.gallery(top)))
        utterances, errors = dict(zip(batch.keys, map(Speech.of_frames, frames.split()), strict=True)), []
        for key, read in zip(batch.keys, frames.vectors, strict=False):
            utterances[key] = utterances[key]._replace(vector=read())
    return dict(zip(utterances, matcher.identify(list(utterances.values()), top), strict=True)), errors


def identify_utterances(matcher: Matcher, data: Tests, top: int) -> Decisions:
    """Decides for each utterance as for a file. The utterances that are listed as without speech come last."""
    gallery = matcher.gallery(top)
    _require_fit(gallery, data, data.entries)
    batches: Iterator[TestBatch] = data.batches(data.entries, gallery.batch_utterances)
    parts = list(matcher.engine.map(partial(_decide, matcher, top), batches, "identifying"))
    matches = {key: own for found, _ in parts for key, own in found.items()} | {key: [NO_SPEECH] for key in data.silent}
    _report_silence([key for key, own in matches.items() if own[0].decision == "too_little_speech"])
    return matches, [error for _, errors in parts for error in errors]
