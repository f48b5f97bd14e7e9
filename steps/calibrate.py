"""speakerlib calibrate"""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from speakerlib.errors import InputError, require
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job
from speakerlib.system import PLAIN, FullSystem

if TYPE_CHECKING:
    from speakerlib.store.models import Models


log = logging.getLogger(__name__)

_OUT = keys.out_file("the calibration to write, as JSON", (".json", ".txt"))


def _spelt(system: FullSystem) -> str:
    return f"scorer={system.name} norm={system.norm} top_c={system.top_c} frame_step={system.frame_step}"


def _system_behind(job: Job, models: "Models") -> FullSystem:
    """The system that made scores=, as the file records it or else as the keys name it."""
    from speakerlib.search.decisions import Calibrated, are_alike, system_of
    from speakerlib.search.provenance import provenance_of

    path = job.path("scores")
    choice = job.system()
    stored = Calibrated.of(models)
    if made := provenance_of(path):
        require(made.ubm == models.background.ubm, f"{path} was scored with another UBM than that of {models.folder}")
        system = replace(made.system, **choice.given)
        problem = f"these keys name another system than the one that made {path} ({_spelt(made.system)})"
        require(are_alike(made.system, system), f"{problem}; leave them out")
    else:
        system = system_of(models, choice)
    if stored and stored.quality and stored.suits(system):
        raise InputError(f"{models.folder} has the built-in calibration; refine it with data= in place of scores=")
    if not made:
        if stored and not stored.suits(PLAIN) and not choice.given:
            known = f"{models.folder} is calibrated for scorer={stored.system.name} norm={stored.system.norm}"
            raise InputError(f"{known}; say which system made these scores, with scorer= and norm=")
        log.warning("%s does not record which system made it, and is taken to be from %s", path, _spelt(system))
    return system


def refine(job: Job) -> None:
    from speakerlib.kaldi.trials import read_trials
    from speakerlib.search.decisions import Calibrated
    from speakerlib.search.recalibration import refined
    from speakerlib.search.scoring import KnownIds, open_tests
    from speakerlib.store.editing import writing

    with writing(job.path("models")) as writer:
        models = writer.models
        stored = Calibrated.of(models)
        if not (stored and stored.quality):
            raise InputError(f"{models.folder} lacks the built-in calibration; give scores= in place of data=")
        data = open_tests(job.path("data"), models, job.settings.channel)
        trials = read_trials(job.path("trials"), known=KnownIds(data, models))
        calibrated = refined(models, stored, data, trials, job.engine)
        with writer.changing(models) as edit:
            calibrated.save(edit)
    print(f"llr = {calibrated.calibration.offset:.4g} {calibrated.calibration.weights[0]:+.4g} * the built-in llr")


def calibrate(job: Job) -> None:
    import numpy as np

    from speakerlib.evaluation.calibration import fit_calibration
    from speakerlib.kaldi.trials import read_trials, scores_of
    from speakerlib.scorers.registry import create_scorer
    from speakerlib.search.decisions import Calibrated
    from speakerlib.steps.cli.fusion_files import write_fusion
    from speakerlib.store.editing import writing

    paths = [job.path("scores")] if "models" in job.typed else job.paths("scores")
    trials = read_trials(job.path("trials"))
    scores = np.array([scores_of(trials, path) for path in paths])
    calibration = fit_calibration(scores, trials.labels())
    if "out" in job.typed:
        write_fusion(job.path("out"), calibration, paths, scores, trials.labels())
    if "models" in job.typed:
        with writing(job.path("models")) as writer:
            models = writer.models
            system = _system_behind(job, models)
            create_scorer(system.scorer)  # Refuses bad options.
            with writer.changing(models) as edit:
                Calibrated(system, calibration).save(edit)
    terms = " ".join(f"{weight:+.4g} * {path}" for weight, path in zip(calibration.weights, paths, strict=True))
    print(f"llr = {calibration.offset:.4g} {terms}")


COMMAND = Command(
    "fit log-likelihood ratios to the scores of one or more systems",
    "Fits, by logistic regression, the weights that turn one system's scores, or those of several scores= together, "
    "into log-likelihood ratios. Use trials that you will not measure on. With out=, it writes them for speakerlib "
    "fuse. With models=, the directory keeps them for deciding on audio, with the system that made the scores. A "
    "file from speakerlib score records that system; for a copy, give the keys that you gave to score. With data=, it "
    "refines the built-in calibration, as far as the trials are many.",
    [
        Form(calibrate, [keys.SCORES, keys.TRIALS, _OUT]),
        Form(calibrate, [keys.SCORES, keys.TRIALS, keys.MODELS], [_OUT, *keys.SYSTEM]),
        Form(refine, [keys.DATA, keys.TRIALS, keys.MODELS], [keys.CHANNEL]),
    ],
)
