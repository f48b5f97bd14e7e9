"""speakerlib calibrate"""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from speakerlib.errors import InputError, require
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job
from speakerlib.system import PLAIN, FullSystem, System

if TYPE_CHECKING:
    from speakerlib.evaluation.calibration import Calibration
    from speakerlib.store.directory import ModelDirectory


log = logging.getLogger(__name__)

_OUT = keys.out_file("the calibration to write, as JSON", (".json", ".txt"))
_DEFAULT = keys.Key("default", "false", "true makes this system the directory's default, in place of another")


def _spelt(system: FullSystem) -> str:
    return f"scorer={system.name} norm={system.norm} top_c={system.top_c} frame_step={system.frame_step}"


def _system_behind(job: Job, directory: "ModelDirectory") -> FullSystem:
    """Returns the system that made scores=, as the file records it or else as the keys name it."""
    from speakerlib.recognition.calibrator import are_alike, calibrator_for, system_of
    from speakerlib.recognition.provenance import provenance_of

    path = job.path("scores")
    choice = job.system()
    if made := provenance_of(path):
        is_own = made.ubm == directory.background.ubm
        require(is_own, f"{path} was scored with another UBM than that of {directory.folder}")
        system = replace(made.system, **choice.given)
        problem = f"these keys name another system than the one that made {path} ({_spelt(made.system)})"
        require(are_alike(made.system, system), f"{problem}; leave them out")
    else:
        system = system_of(directory, choice)
    stored = calibrator_for(directory, system)
    if stored and stored.needs_measures:
        raise InputError(f"{directory.folder} has the built-in calibration; refine it with data= in place of scores=")
    if not made:
        known = f"{directory.folder} is calibrated for scorer={system.name} norm={system.norm}"
        is_clear = choice.given or are_alike(system, PLAIN)
        require(is_clear, f"{known}; say which system made these scores, with scorer= and norm=")
        log.warning("%s does not record which system made it, and is taken to be from %s", path, _spelt(system))
    return system


def refine(job: Job) -> None:
    from speakerlib.kaldi.trials import read_trials
    from speakerlib.recognition.calibrator import keep_calibrator, stored_calibrators
    from speakerlib.recognition.matcher import Matcher
    from speakerlib.recognition.policy import Policy
    from speakerlib.recognition.scoring import KnownIds, calibration_inputs, open_tests
    from speakerlib.store.editing import writing

    with writing(job.path("models")) as writer:
        directory = writer.directory
        built_in = [own for own in stored_calibrators(directory) if own.needs_measures]
        require(built_in, f"{directory.folder} lacks the built-in calibration; give scores= in place of data=")
        for stored in built_in:  # A gallery with a network has one for the network and one for the mixtures.
            data = open_tests(job.path("data"), directory, stored.system, job.settings.channel)
            trials = read_trials(job.path("trials"), known=KnownIds(data, directory))
            matcher = Matcher(directory, System(**vars(stored.system)), Policy.chosen(), job.engine)
            refined = stored.refitted(calibration_inputs(matcher, data, trials), trials.labels()) or stored
            with writer.changing(directory) as edit:
                keep_calibrator(directory, edit, refined, job.settings.default and stored is built_in[0])
            directory = writer.directory
            offset, weight = refined.calibration.offset, refined.calibration.weights[0]
            print(f"llr = {offset:.4g} {weight:+.4g} * the built-in llr of scorer={stored.system.name}")


def _store(job: Job, calibration: "Calibration") -> None:
    from speakerlib.recognition.calibrator import LinearCalibrator, are_alike, keep_calibrator, system_of
    from speakerlib.scorers.registry import create_scorer
    from speakerlib.store.editing import writing

    with writing(job.path("models")) as writer:
        directory = writer.directory
        system = _system_behind(job, directory)
        create_scorer(system.scorer)  # Refuses bad options.
        calibrator = LinearCalibrator(system=system, calibration=calibration)
        with writer.changing(directory) as edit:
            keep_calibrator(directory, edit, calibrator, job.settings.default)
        if not are_alike(default := system_of(writer.directory, System()), system):
            log.info(
                "this holds with %s; scorer=%s stays the default unless default=true", _spelt(system), default.name
            )


def calibrate(job: Job) -> None:
    import numpy as np

    from speakerlib.evaluation.calibration import fit_calibration
    from speakerlib.kaldi.trials import read_trials, scores_of
    from speakerlib.steps.cli.fusion_files import write_fusion

    paths = [job.path("scores")] if "models" in job.typed else job.paths("scores")
    trials = read_trials(job.path("trials"))
    scores = np.array([scores_of(trials, path) for path in paths])
    calibration = fit_calibration(scores, trials.labels())
    if "out" in job.typed:
        write_fusion(job.path("out"), calibration, paths, scores, trials.labels())
    if "models" in job.typed:
        _store(job, calibration)
    terms = " ".join(f"{weight:+.4g} * {path}" for weight, path in zip(calibration.weights, paths, strict=True))
    print(f"llr = {calibration.offset:.4g} {terms}")


COMMAND = Command(
    "fit log-likelihood ratios to the scores of one or more systems",
    "Fits, by logistic regression, the weights that turn one system's scores, or those of several scores= together, "
    "into log-likelihood ratios. Use trials that you will not measure on. With out=, it writes them for speakerlib "
    "fuse. With models=, the directory keeps them for deciding on audio, with the system that made the scores, "
    "beside the calibrations of other systems. The first system that was calibrated stays the default. A "
    "file from speakerlib score records that system; for a copy, give the keys that you gave to score. With data=, it "
    "refines the built-in calibration, as far as the trials are many.",
    [
        Form(calibrate, [keys.SCORES, keys.TRIALS, _OUT]),
        Form(calibrate, [keys.SCORES, keys.TRIALS, keys.MODELS], [_OUT, _DEFAULT, *keys.SYSTEM]),
        Form(refine, [keys.DATA, keys.TRIALS, keys.MODELS], [_DEFAULT, keys.CHANNEL]),
    ],
)
