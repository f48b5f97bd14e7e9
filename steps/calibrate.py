"""speakerlib calibrate scores=FILE [scores=FILE ...] trials=FILE out=FILE
speakerlib calibrate scores=FILE trials=FILE models=DIR

Fits, by logistic regression, the weights that turn one system's scores, or several systems' together,
into log-likelihood ratios. Use trials that you will not measure on.

With out=, it writes them for speakerlib fuse. With models=, the directory keeps them for deciding on audio
files; give the same scorer=, selector=, top_c= and norm= as made the scores.
"""

from dataclasses import asdict

import numpy as np

from speakerlib.decisions import Calibrated
from speakerlib.errors import require
from speakerlib.evaluation.calibration import fit_calibration
from speakerlib.files import write_json
from speakerlib.kaldi.trials import read_trials, scores_of
from speakerlib.steps.job import Job


def main(job: Job) -> None:
    require(job.plain.keys() & {"out", "models"}, "calibrate needs out=FILE or models=DIR")
    paths = [job.path("scores")] if "models" in job.plain else job.paths("scores")
    trials = read_trials(job.path("trials"))
    calibration = fit_calibration(np.array([scores_of(trials, path) for path in paths]), trials.labels())
    if "out" in job.plain:
        write_json(job.out_file(), asdict(calibration))
    if "models" in job.plain:
        Calibrated(job.system(), calibration).save(job.path("models"))
    terms = " ".join(f"{weight:+.4g} * {path}" for weight, path in zip(calibration.weights, paths, strict=True))
    print(f"llr = {calibration.offset:.4g} {terms}")
