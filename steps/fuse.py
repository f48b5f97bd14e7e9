"""speakerlib fuse calibration=FILE scores=FILE [scores=FILE ...] out=FILE

Writes "model utterance llr" for the lines of the first score file, by a calibration from speakerlib
calibrate. Give the systems in the same order as there.
"""

import numpy as np

from speakerlib.errors import require
from speakerlib.evaluation.calibration import Calibration
from speakerlib.kaldi.trials import read_scores, scores_of, write_scores
from speakerlib.runtime.files import read_json
from speakerlib.runtime.options import build
from speakerlib.steps.job import Job


def main(job: Job) -> None:
    path, (first, *others) = job.path("calibration"), job.paths("scores")
    calibration = build(Calibration, read_json(path), f"{path}: ")
    trials, scores = read_scores(first)
    require(len(trials), f"{first} is empty")
    write_scores(
        job.out_file(), trials, calibration.apply(np.array([scores, *(scores_of(trials, other) for other in others)]))
    )
