"""speakerlib score models=DIR data=DIR trials=FILE out=FILE

Writes "model utterance score" for each trial, in the trials' order. A raw score is the log ratio to the
UBM per frame. A trial that is pruned or has no speech scores -1000000000.
With recipe=NAME exp=DIR, it is stage 5 of the recipe, and identifies too.

  scorer=gmm         or hddm, dmm, hddmm, mllr, linear, cascade, ...; see speakerlib scorers
  scorer.KEY=VALUE   the scorer's options
  selector=${selector}     or sq, which shortlists the UBM's components by tables
  top_c=${top_c}            components per frame
  norm=${norm}          or z, t, zt, s, as; needs models enrolled with a cohort
  nj=N               jobs; by default every core
"""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

from speakerlib.data.dataset import Dataset
from speakerlib.kaldi.trials import read_trials, write_scores
from speakerlib.kernels.jit import working_time
from speakerlib.runtime.files import write_json
from speakerlib.search.gallery import Gallery
from speakerlib.search.scoring import Ranking, identify, score_trials
from speakerlib.steps.experiment import Experiment
from speakerlib.steps.job import Job
from speakerlib.steps.systems import Row

log = logging.getLogger(__name__)


def _identify(experiment: Experiment, row: Row, out: Path) -> float:
    """Stores the tests' and the strangers' best speakers, and returns the time that the tests took."""
    job, top = experiment.job, experiment.job.config["top"]
    gallery = Gallery.open(experiment.models(row.em).require(), row.system, job.engine, top)
    rankings: list[Ranking] = []
    seconds = []
    for name in ("test", "strangers"):
        if name in experiment.sets:
            start = working_time()
            rankings += identify(gallery, Dataset(experiment.features(name).require()), top, job.engine)
            seconds.append(working_time() - start)
    write_scores(out / "identified", *Ranking.join(rankings).as_trials(gallery.speakers))
    return seconds[0]


def _score(experiment: Experiment, row: Row, out: Path) -> None:
    engine, models = experiment.job.engine, experiment.models(row.em).require()
    data, trials = Dataset(experiment.features("test").require()), read_trials(experiment.trials)
    gallery = Gallery.open(models, row.system, engine)
    start = working_time()
    scores = score_trials(gallery, data, trials, engine)
    facts = {"seconds": working_time() - start, "model_bytes": gallery.size, "num_gauss": gallery.ubm.size}
    for name in ("metrics.json", "llr", "raw_scores", "identified"):
        (out / name).unlink(missing_ok=True)
    write_scores(out / "scores", trials, scores)
    if row.system.norm != "none":
        raw = Gallery.open(models, replace(row.system, norm="none"), engine)
        write_scores(out / "raw_scores", trials, score_trials(raw, data, trials, engine))
    if any(keys != [model] for model, keys in experiment.groups.items()):  # Single utterances are no one's identity.
        facts["identification_seconds"] = _identify(experiment, row, out)
    write_json(out / "cost.json", facts)
    log.info("%s: %d trials in %.2f s", row.label, len(trials), facts["seconds"])


def stage(experiment: Experiment) -> None:
    for row in experiment.rows:
        experiment.scores(row).make(partial(_score, experiment, row))


def main(job: Job) -> None:
    if job.in_recipe:
        stage(Experiment(job))
        return
    models, out, system, engine = job.path("models"), job.out_file(), job.system(), job.engine
    start = working_time()
    data, trials = Dataset(job.path("data")), read_trials(job.path("trials"), engine.local.map)
    reading = working_time() - start
    gallery = Gallery.open(models, system, engine)
    start = working_time()
    write_scores(out, trials, score_trials(gallery, data, trials, engine), engine.local.map)
    log.info("%d trials in %.4f s after start-up", len(trials), reading + working_time() - start)
