"""speakerlib train_ubm data=DIR out=DIR

Trains a diagonal UBM on finished features, and writes out/final.dubm, which Kaldi's binaries read.
With recipe=NAME exp=DIR, it is stage 2 of the recipe.

  em.num_gauss=${em.num_gauss}          Gaussians, or auto to suit the amount of speech
  em.num_iters=${em.num_iters}           passes at the full size
  em.num_frames=${em.num_frames}     a larger corpus is sampled
  em.variance_floor=${em.variance_floor}   as a share of each dimension's overall variance
  em.seed=${em.seed}
  nj=N                      jobs; by default every core
"""

import logging
from functools import partial

from speakerlib.data.dataset import Dataset
from speakerlib.steps.experiment import Experiment
from speakerlib.steps.job import Job
from speakerlib.training.ubm import train_ubm

log = logging.getLogger(__name__)


def stage(experiment: Experiment) -> None:
    if given := experiment.job.optional("ubm"):
        log.info("using the UBM %s", given)
        if not given.resolve().is_relative_to((experiment.output / "ubm").resolve()):
            experiment.link("ubm", None)
        return
    data = Dataset(experiment.features("train").require())
    for em in experiment.ems:
        experiment.ubm(em).make(partial(train_ubm, data, options=em, engine=experiment.job.engine))
    experiment.link("ubm", experiment.ubm(experiment.ems[0]))


def main(job: Job) -> None:
    if job.in_recipe:
        stage(Experiment(job))
        return
    with job.timed():
        train_ubm(Dataset(job.path("data")), job.path("out"), job.em(), job.engine)
