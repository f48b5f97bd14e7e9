"""Leaves a recipe's first system as a calibrated model directory, apart from the cache, since users may change it."""

import logging
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from speakerlib.data.dataset import Dataset
from speakerlib.errors import InputError
from speakerlib.evaluation.calibration import can_calibrate, fit_calibration
from speakerlib.kaldi.trials import scores_of
from speakerlib.pipeline.experiment import Experiment
from speakerlib.pipeline.plan import Row
from speakerlib.pipeline.stages import enrolment_of
from speakerlib.pipeline.strangers import MANY_SPEAKERS, stranger_scores
from speakerlib.runtime.code import code_digest
from speakerlib.runtime.files import STAGING, fingerprint, read_json
from speakerlib.search.conversion import store_tables
from speakerlib.search.decisions import Calibrated
from speakerlib.search.recalibration import refined
from speakerlib.store.editing import writing
from speakerlib.store.models import Models, is_model_directory

log = logging.getLogger(__name__)


def _calibrated(experiment: Experiment, row: Row) -> Calibrated | None:
    """For new audio, so it may learn from all the trials."""
    trials = experiment.trials
    labels = trials.is_target
    if labels is None:
        return None
    if experiment.borrowed and (borrowed := Calibrated.of(experiment.borrowed)):
        models = Models.open(experiment.models(row.em).require())
        return refined(models, borrowed, Dataset(experiment.features("test").require()), trials, experiment.engine)
    folder = experiment.scores(row).require()
    scores = scores_of(trials, folder / "scores")
    own_ubm = not experiment.plan.ubm and experiment.features("train").key == experiment.features("enroll").key
    if own_ubm and len(trials.models) < MANY_SPEAKERS and row.system.norm == "none":
        log.info("calibrating on speakers who take turns as strangers")
        train, test = (Dataset(experiment.features(name).require()) for name in ("train", "test"))
        em = replace(row.em, num_gauss=read_json(folder / "cost.json")["num_gauss"])
        workspace = experiment.models(row.em).folder.parent
        scores = np.append(scores[labels], stranger_scores(train, test, em, row.system, experiment.engine, workspace))
        labels = np.arange(len(scores)) < labels.sum()
    calibration = fit_calibration(scores[None], labels) if can_calibrate(scores[None], labels) else None
    if calibration and calibration.weights[0] > 0:  # Otherwise the worse a voice fits, the likelier it would be.
        return Calibrated(row.system, calibration)
    log.warning("the trials are too few or too hard to calibrate on, so the models give scores but no decisions")
    return None


def _origin(folder: Path) -> str | None:
    """Which run made this folder. It is "" if none has yet, and None if replacing it could lose a user's work."""
    if is_model_directory(folder):
        try:
            return Models.open(folder).manifest.origin
        except InputError:
            return None
    is_empty = not folder.exists() or all(path.name.startswith(".") for path in folder.iterdir())
    return "" if is_empty or (folder / STAGING).exists() else None


def _fill(experiment: Experiment, row: Row, folder: Path, key: str) -> bool:
    """In one commit, so that no one can edit a half-made directory. False if someone has edited the earlier one."""
    enrolment = enrolment_of(experiment, "everything" if "everything" in experiment.sets else "enroll", row.em)
    calibrated = _calibrated(experiment, row)
    with writing(folder, enrolment.ubm) as writer:
        if _origin(folder) is None:
            return False
        with writer.creating(enrolment.ubm, enrolment.front_end) as edit:
            enrolment.fill(edit, experiment.engine)
            if calibrated:
                calibrated.save(edit)
            edit.manifest.origin = key
    return True


def publish(experiment: Experiment, out: Path) -> Path:
    """Into models or, if that has changes of the user's, into models.2 and so on."""
    row = experiment.rows[0]
    speech = [experiment.features(name).identity for name in experiment.sets]
    key = fingerprint(code_digest(__name__), experiment.scores(row).identity, speech)
    for number in count(1):
        folder = out / ("models" if number == 1 else f"models.{number}")
        origin = _origin(folder)
        is_there = origin == key and Models.open(folder).is_whole()
        if is_there or (origin is not None and _fill(experiment, row, folder, key)):
            break
        log.warning("%s has changes of yours, and stays as it is", folder)
    store_tables(folder, row.system, experiment.engine)
    return folder
