"""speakerlib calibrate"""

from dataclasses import asdict
from typing import TYPE_CHECKING

from speakerlib.errors import InputError
from speakerlib.runtime.files import write_json
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job
from speakerlib.system import PLAIN

if TYPE_CHECKING:
    from speakerlib.store.models import Models


def _require_named_system(job: Job, models: "Models") -> None:
    """A score file does not say which system made it."""
    from speakerlib.search.decisions import Calibrated, system_of

    stored = Calibrated.of(models)
    if stored and stored.quality and stored.suits(system_of(models, job.system())):
        raise InputError(f"{models.folder} has the built-in calibration; refine it with data= in place of scores=")
    if stored and not stored.suits(PLAIN) and not job.system().given:
        known = f"{models.folder} is calibrated for scorer={stored.system.name} norm={stored.system.norm}"
        raise InputError(f"{known}; say which system made these scores, with scorer= and norm=")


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
    from speakerlib.search.decisions import Calibrated, system_of
    from speakerlib.store.editing import writing

    paths = [job.path("scores")] if "models" in job.typed else job.paths("scores")
    out = job.out_file() if "out" in job.typed else None
    trials = read_trials(job.path("trials"))
    calibration = fit_calibration(np.array([scores_of(trials, path) for path in paths]), trials.labels())
    if out:
        write_json(out, asdict(calibration))
    if "models" in job.typed:
        with writing(job.path("models")) as writer:
            models = writer.models
            _require_named_system(job, models)
            system = system_of(models, job.system())
            create_scorer(system.scorer)  # Refuses bad options.
            with writer.changing(models) as edit:
                Calibrated(system, calibration).save(edit)
    terms = " ".join(f"{weight:+.4g} * {path}" for weight, path in zip(calibration.weights, paths, strict=True))
    print(f"llr = {calibration.offset:.4g} {terms}")


COMMAND = Command(
    "fit log-likelihood ratios to the scores of one or more systems",
    "Fits, by logistic regression, the weights that turn one system's scores, or those of several scores= together, "
    "into log-likelihood ratios. Use trials that you will not measure on. With out=, it writes them for speakerlib "
    "fuse. With models=, the directory keeps them for deciding on audio; give the same scorer=, selector=, top_c= and "
    "norm= as you gave to speakerlib score. With data=, it refines the built-in calibration, as far as the trials "
    "are many.",
    [
        Form(calibrate, [keys.SCORES, keys.TRIALS, keys.OUT_FILE]),
        Form(calibrate, [keys.SCORES, keys.TRIALS, keys.MODELS], [keys.OUT_FILE, *keys.SYSTEM]),
        Form(refine, [keys.DATA, keys.TRIALS, keys.MODELS], [keys.CHANNEL]),
    ],
)
