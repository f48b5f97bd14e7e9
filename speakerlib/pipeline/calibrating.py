"""Tries a recipe's first system on its people and on strangers, to calibrate it and to foresee its decisions."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from speakerlib.data.dataset import listed_speakers
from speakerlib.data.names import display_name
from speakerlib.evaluation.calibration import UNCHANGED
from speakerlib.kaldi.data_dir import read_clips, read_optional
from speakerlib.kaldi.spelling import EVERY_ID
from speakerlib.kaldi.trials import Trials, positions, read_scores, scores_of, write_scores
from speakerlib.pipeline.experiment import Experiment
from speakerlib.pipeline.strangers import MANY_SPEAKERS, stranger_scores
from speakerlib.recognition.calibrator import Calibrator, LinearCalibrator, calibrator_for
from speakerlib.recognition.matcher import Matcher
from speakerlib.recognition.policy import People, Policy
from speakerlib.recognition.scoring import calibration_inputs
from speakerlib.reporting.household import Person
from speakerlib.runtime.files import read_json
from speakerlib.store.directory import ModelDirectory
from speakerlib.system import PLAIN, System

log = logging.getLogger(__name__)

_FOLDS = 10

Scored = tuple[Trials, np.ndarray]  # Trials, and the values that a calibration takes.


def _part(scored: Scored, chosen: np.ndarray) -> Scored:
    trials, values = scored
    models = trials.model_index[chosen]
    return Trials(trials.models, trials.utterances, models, trials.utterance_index[chosen]), values[chosen]


def _by_test(scored: Scored) -> Iterator[tuple[str, list[str], np.ndarray]]:
    """Yields each test that has trials, with their models and values."""
    trials, values = scored
    order = np.argsort(trials.utterance_index, kind="stable")
    bounds = np.searchsorted(trials.utterance_index[order], np.arange(len(trials.utterances) + 1))
    models = np.array(trials.models, object)[trials.model_index]
    for key, (start, end) in zip(trials.utterances, pairwise(bounds), strict=True):
        if start < end:
            yield key, models[order[start:end]].tolist(), values[order[start:end]]


class CalibrationTrials:
    """The trials of an experiment's first system, as its calibrator takes them."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.row = experiment.rows[0]
        adopted = experiment.adopted and calibrator_for(experiment.adopted, self.row.system)
        self._unfitted = replace(
            adopted or LinearCalibrator(system=PLAIN, calibration=UNCHANGED), system=self.row.system
        )

    @cached_property
    def _everyone(self) -> Scored:
        experiment = self.experiment
        trials = experiment.trials
        if not experiment.adopted:
            return trials, scores_of(trials, experiment.scores(self.row).require() / "scores")
        directory = ModelDirectory.open(experiment.models(self.row.em).require())
        matcher = Matcher(directory, System(), Policy.chosen(), experiment.engine)
        return trials, calibration_inputs(matcher, experiment.dataset("test"), trials)

    @cached_property
    def _targets(self) -> Scored:
        return _part(self._everyone, self.experiment.trials.labels())

    @cached_property
    def _strangers(self) -> Scored:
        """The tests against the other people, on a background that knows none of them well."""
        experiment = self.experiment
        is_trained = "frames" in experiment.inputs and not experiment.plan.ubm
        own_ubm = is_trained and experiment.features("train").key == experiment.features("enroll").key
        if not (own_ubm and len(experiment.trials.models) < MANY_SPEAKERS and self.row.system.norm == "none"):
            return _part(self._everyone, ~experiment.trials.labels())
        product = experiment.product("strangers", experiment.scores(self.row).identity)
        experiment.make({product: self._leave_speakers_out})
        return read_scores(product.require() / "scores", known=EVERY_ID)

    def _leave_speakers_out(self, out: Path) -> None:
        log.info("calibrating on speakers who take turns as strangers")
        cost = read_json(self.experiment.scores(self.row).require() / "cost.json")
        em = replace(self.row.em, num_gauss=cost["num_gauss"])
        train, test = map(self.experiment.dataset, ("train", "test"))
        scored = stranger_scores(train, test, em, self.row.system, self.experiment.engine, out.parent)
        write_scores(out / "scores", *scored)

    def _fit(self, targets: np.ndarray, nontargets: np.ndarray) -> Calibrator | None:
        values = np.append(targets, nontargets)
        labels = np.arange(len(values)) < len(targets)
        return self._unfitted.refitted(values, labels)

    def calibrator(self) -> Calibrator | None:
        """Returns the one to publish. It is for new audio, so it may learn from all the trials."""
        if self.experiment.trials.is_target is None:
            return None
        calibrator = self._fit(self._targets[1], self._strangers[1])
        if not calibrator:
            log.warning("the trials are too few or too hard to calibrate on, so models give scores but no decisions")
        return calibrator

    def _held_out_calibrations(self, recordings: dict[str, str]) -> dict[str, Calibrator | None]:
        """Returns, for each test, a calibrator that has learnt from no part of its recording."""
        folds = np.unique(list(recordings.values()), return_inverse=True)[1] % _FOLDS
        sides = [
            (values, folds[positions(trials.utterances, list(recordings))][trials.utterance_index])
            for trials, values in (self._targets, self._strangers)
        ]
        fits = {fold: self._fit(*(values[among != fold] for values, among in sides)) for fold in set(folds)}
        return {key: fits[fold] for key, fold in zip(recordings, folds, strict=True)}

    def _enrolled_people(self) -> dict[str, Person]:
        folder = self.experiment.features("everything").require()
        frames = read_optional(folder, "utt2num_frames")
        frame_seconds = self.experiment.front_end.mfcc.frame_shift / 1000
        people: dict[str, Person] = {}
        for key, speaker in sorted(listed_speakers(folder).items()):
            person = people.setdefault(speaker, Person(display_name(speaker), 0.0))
            person.seconds += frame_seconds * int(frames.get(key, 0))
        return people

    def people(self) -> list[Person]:
        """Returns the answers for a folder of people, whose every test meets everyone. Silent tests do not count."""
        tests = self.experiment.dataset("test")
        frames = {key: int(count) for key, count in read_optional(tests.folder, "utt2num_frames").items()}
        recordings = {key: clip.source for key, clip in read_clips(self.experiment.data.require() / "test").items()}
        calibrations = self._held_out_calibrations(recordings)
        policy = Policy.chosen()

        def answers(scored: Scored) -> Iterator[tuple[str, str | None]]:
            for key, models, values in _by_test(scored):
                if key in frames and (calibrator := calibrations[key]):
                    length = np.array([frames[key]])
                    llrs = calibrator.llrs(values[None], length)
                    [[best]] = policy.with_default(calibrator.c_fa).matches(
                        People(models), values[None], llrs, length, 1
                    )
                    yield key, best.speaker

        people = self._enrolled_people()
        for key, answer in answers(self._everyone):
            people[tests.speakers[key]].answers[answer] += 1
            people[tests.speakers[key]].tested_recordings.add(recordings[key])
        for key, answer in answers(self._strangers):
            people[tests.speakers[key]].as_stranger[answer] += 1
        return list(people.values())
