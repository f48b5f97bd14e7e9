"""speakerlib calibrate scores=FILE [scores=FILE ...] trials=FILE out=FILE
speakerlib calibrate scores=FILE trials=FILE models=DIR

Fits, by logistic regression, the weights that turn one system's scores, or several systems' together,
into log-likelihood ratios. Use trials that you will not measure on.

With out=, it writes them for speakerlib fuse. With models=, the directory keeps them for deciding on audio
files; give the same scorer=, selector=, top_c= and norm= as made the scores.
"""

from dataclasses import asdict

import numpy as np

from speakerlib.errors import require
from speakerlib.evaluation.calibration import fit_calibration
from speakerlib.kaldi.trials import read_trials, scores_of
from speakerlib.runtime.files import write_json
from speakerlib.search.decisions import Calibrated, score_scale
from speakerlib.steps.job import Job
from speakerlib.store.models import Models


def _require_named_system(job: Job) -> None:
    """Scores may come from the directory's system or, as those of a bare score step do, from the default one."""
    if earlier := Calibrated.of(Models(job.path("models"))):
        before, now = score_scale(earlier.system), score_scale(job.system())
        unsure = [key for key in before if before[key] != now[key] and key not in job.system_keys]
        settings = " ".join(f"{key}={earlier.system.name if key == 'scorer' else before[key]}" for key in unsure)
        keys = " ".join(f"{key}=" for key in unsure)
        require(
            not unsure, f"{job.path('models')} is calibrated for {settings}; give the {keys} that made these scores"
        )


def main(job: Job) -> None:
    require(job.plain.keys() & {"out", "models"}, "calibrate needs out=FILE or models=DIR")
    paths = [job.path("scores")] if "models" in job.plain else job.paths("scores")
    if "models" in job.plain:
        _require_named_system(job)
    trials = read_trials(job.path("trials"))
    calibration = fit_calibration(np.array([scores_of(trials, path) for path in paths]), trials.labels())
    if "out" in job.plain:
        write_json(job.out_file(), asdict(calibration))
    if "models" in job.plain:
        Calibrated(job.system(), calibration).save(job.path("models"))
    terms = " ".join(f"{weight:+.4g} * {path}" for weight, path in zip(calibration.weights, paths, strict=True))
    print(f"llr = {calibration.offset:.4g} {terms}")
