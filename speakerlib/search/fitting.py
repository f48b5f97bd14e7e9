"""Lets scorers learn for a model directory that exists already."""

import logging
from collections.abc import Mapping
from pathlib import Path

from speakerlib.data.dataset import Dataset
from speakerlib.errors import require
from speakerlib.runtime.engine import Engine
from speakerlib.scorers.base import Scorer
from speakerlib.scorers.learning import learn, learners
from speakerlib.scorers.registry import create_scorer
from speakerlib.search.decisions import Calibrated
from speakerlib.store.editing import writing
from speakerlib.store.models import Models
from speakerlib.training.background import BackgroundSpeech
from speakerlib.training.mismatch import require_fit

log = logging.getLogger(__name__)


def fit_models(folder: Path, scorers: Mapping[str, Scorer], data: Dataset, engine: Engine) -> None:
    """Stores what these `learners` learn. A calibration of what they had learnt before no longer holds."""
    models = Models.open(folder)
    require_fit(data, models.ubm, models.background.front_end, f"the UBM in {folder}")
    speech = BackgroundSpeech(data, models.ubm, engine)
    learnt = {key: learn(scorer, models.ubm, speech) for key, scorer in scorers.items()}
    with writing(folder) as writer:
        before = writer.models
        require(before.background.ubm == models.background.ubm, f"{folder} was enrolled anew meanwhile; fit it again")
        with writer.changing(before) as edit:
            after = edit.manifest.background
            for key, fitted in learnt.items():
                edit.set_fitted(key, fitted)
            calibrated = Calibrated.of(before)
            used = learners([create_scorer(calibrated.system.scorer)]) if calibrated else {}
            if any(after.fitted.get(key) != before.background.fitted.get(key) for key in used):
                after.calibration = None
                log.warning("the calibration of %s no longer holds; speakerlib calibrate makes a new one", folder)
