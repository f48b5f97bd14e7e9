"""Leaves a recipe's first system as a calibrated model directory, apart from the cache, since users may change it."""

import logging
from itertools import count
from pathlib import Path

from speakerlib.errors import InputError
from speakerlib.pipeline.calibrating import CalibrationTrials
from speakerlib.pipeline.stages import enrolment_of
from speakerlib.recognition.calibrator import store_calibrators
from speakerlib.recognition.conversion import store_tables
from speakerlib.runtime.code import code_digest
from speakerlib.runtime.files import STAGING, fingerprint
from speakerlib.store.directory import ModelDirectory, is_model_directory
from speakerlib.store.editing import writing

log = logging.getLogger(__name__)


def _origin(folder: Path) -> str | None:
    """Returns the run that made this folder: "" if none has yet, and None if replacing it could lose a user's work."""
    if is_model_directory(folder):
        try:
            return ModelDirectory.open(folder).manifest.origin
        except InputError:
            return None
    is_empty = not folder.exists() or all(path.name.startswith(".") for path in folder.iterdir())
    return "" if is_empty or (folder / STAGING).exists() else None


def _fill(trials: CalibrationTrials, folder: Path, key: str) -> bool:
    """Fills the folder in one commit. Returns False, and does nothing, if someone has edited the earlier one."""
    experiment = trials.experiment
    speech = "everything" if "everything" in experiment.sets else "enroll"
    enrolment = enrolment_of(experiment, speech, trials.row.em)
    calibrator = trials.calibrator()
    with writing(folder, enrolment.ubm) as writer:
        if _origin(folder) is None:
            return False
        with writer.creating(enrolment.ubm, enrolment.front_end) as edit:
            enrolment.fill(edit, experiment.engine)
            if calibrator:
                store_calibrators(edit, [calibrator])
            edit.manifest.origin = key
    return True


def publish(trials: CalibrationTrials, out: Path) -> Path:
    """Publishes into models or, if that has changes of the user's, into models.2 and so on."""
    experiment = trials.experiment
    row = trials.row
    speech = [experiment.features(name).identity for name in experiment.sets]
    key = fingerprint(code_digest(__name__), experiment.scores(row).identity, speech)
    for number in count(1):
        folder = out / ("models" if number == 1 else f"models.{number}")
        origin = _origin(folder)
        is_there = origin == key and ModelDirectory.open(folder).is_whole()
        if is_there or (origin is not None and _fill(trials, folder, key)):
            break
        log.warning("%s has changes of yours, and stays as it is", folder)
    store_tables(folder, row.system, experiment.engine)
    return folder
