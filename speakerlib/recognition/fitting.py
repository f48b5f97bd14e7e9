"""Lets scorers learn for a model directory that exists already."""

import logging
from collections.abc import Mapping
from pathlib import Path

from speakerlib.data.dataset import Dataset
from speakerlib.errors import require
from speakerlib.recognition.calibrator import store_calibrators, stored_calibrators
from speakerlib.runtime.engine import Engine
from speakerlib.scorers.base import Scorer
from speakerlib.scorers.learning import learn, learners
from speakerlib.scorers.registry import create_scorer
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.editing import writing
from speakerlib.training.background import background_for
from speakerlib.training.mismatch import require_fit, require_same_vectors

log = logging.getLogger(__name__)


def fit_models(
    folder: Path, scorers: Mapping[str, Scorer], data: Dataset, engine: Engine, replace: bool = False
) -> None:
    """Stores what these `learners` learn.

    A calibration holds only for what its scorers had learnt. Changing that is refused, unless `replace` drops it.
    """
    directory = ModelDirectory.open(folder)
    for scorer in scorers.values():
        directory.inputs_for(scorer)
    require_fit(data, directory.ubm, directory.background.front_end, f"the UBM in {folder}")
    require_same_vectors(data, directory.background.vector_dim, folder)
    ubm = directory.ubm
    learnt = {key: learn(scorer, ubm, background_for(scorer, data, ubm, engine)) for key, scorer in scorers.items()}
    with writing(folder) as writer:
        before = writer.directory
        is_same = before.background.ubm == directory.background.ubm
        require(is_same, f"{folder} was enrolled anew meanwhile; fit it again")
        with writer.changing(before) as edit:
            for key, fitted in learnt.items():
                edit.set_fitted(key, fitted)
            changed = {
                key for key in learnt if edit.manifest.background.fitted[key] != before.background.fitted.get(key)
            }
            kept = []
            for calibrator in stored_calibrators(before):
                if changed.isdisjoint(learners([create_scorer(calibrator.system.scorer)])):
                    kept.append(calibrator)
                    continue
                problem = f"the calibration of scorer={calibrator.system.name} in {folder}"
                remedy = "fit a copy of the folder, or give replace=true to drop that calibration"
                require(replace, f"{problem} needs what the scorer has learnt already; {remedy}")
                log.warning("%s no longer holds; speakerlib calibrate makes a new one", problem)
            store_calibrators(edit, kept)
