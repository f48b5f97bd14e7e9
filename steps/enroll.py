"""speakerlib enroll data=DIR ubm=FILE out=DIR

Writes a self-contained model directory, with one model for each speaker of utt2spk. It serves every scorer.
It replaces an earlier one, unless speakerlib add has put recordings there.
With recipe=NAME exp=DIR, it is stage 3 of the recipe.

  trials=FILE       also, or only, enrol the single utterances that these trials name as models
  cohort=DIR        features of other people, which norm= needs
  cohort_size=${cohort_size}   how many of their utterances to keep
  nj=N              jobs; by default every core
"""

from functools import partial
from pathlib import Path

from speakerlib.data.dataset import Dataset
from speakerlib.gmm.em import Em
from speakerlib.kaldi.trials import read_trials
from speakerlib.steps.experiment import Experiment
from speakerlib.steps.job import Job
from speakerlib.training.enrolment import enroll, model_utterances


def enroll_set(experiment: Experiment, name: str, em: Em, out: Path) -> None:
    job, data = experiment.job, Dataset(experiment.features(name).require())
    cohort = Dataset(experiment.features("train").require()) if "train" in experiment.sets else None
    groups = experiment.groups if name == "enroll" else None
    enroll(data, experiment.ubm_file(em), out, job.engine, groups, cohort, job.config["cohort_size"])


def stage(experiment: Experiment) -> None:
    for em in experiment.ems:
        experiment.models(em).make(partial(enroll_set, experiment, "enroll", em))


def main(job: Job) -> None:
    if job.in_recipe:
        stage(Experiment(job))
        return
    data, ubm, out = Dataset(job.path("data")), job.path("ubm"), job.path("out")
    trials, cohort = job.optional("trials"), job.optional("cohort")
    groups = model_utterances(data.speakers, read_trials(trials) if trials else None)
    enroll(data, ubm, out, job.engine, groups, Dataset(cohort) if cohort else None, job.config["cohort_size"])
