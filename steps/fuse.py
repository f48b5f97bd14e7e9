"""speakerlib fuse"""

from speakerlib.errors import require
from speakerlib.runtime.files import read_json
from speakerlib.runtime.options import build
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

_CALIBRATION = keys.path_key("calibration", "FILE", "what speakerlib calibrate wrote")


def fuse(job: Job) -> None:
    import numpy as np

    from speakerlib.evaluation.fusion import Fusion
    from speakerlib.kaldi.trials import read_scores, scores_of, write_scores
    from speakerlib.steps.cli.fusion_files import described

    fusion = build(Fusion, read_json(job.path("calibration")), f"{job.path('calibration')}: ")
    first, *others = job.paths("scores")
    trials, scores = read_scores(first)
    require(len(trials), f"{first} is empty")
    systems = np.array([scores, *(scores_of(trials, other) for other in others)])
    files = [described(path) for path in job.paths("scores")]
    write_scores(job.path("out"), trials, fusion.apply(files, systems))


COMMAND = Command(
    "apply a calibration to score files",
    'Writes "model utterance llr" for the lines of the first score file, by a calibration from speakerlib calibrate. '
    "Give a scores= for each system, in the same order as there. Another order is mended if the files' records or "
    "names tell which is which, and refused if their scores show it to be wrong.",
    [Form(fuse, [_CALIBRATION, keys.SCORES, keys.OUT_FILE])],
)
