"""speakerlib calibrate"""

from dataclasses import asdict

from speakerlib.runtime.files import write_json
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job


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
    "norm= as you gave to speakerlib score.",
    [
        Form(calibrate, [keys.SCORES, keys.TRIALS, keys.OUT_FILE]),
        Form(calibrate, [keys.SCORES, keys.TRIALS, keys.MODELS], [keys.OUT_FILE, *keys.SYSTEM]),
    ],
)
