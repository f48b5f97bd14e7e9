"""speakerlib convert models=DIR [scorer=NAME]

Stores a scorer's tables or transforms under models/converted as Kaldi archives, and reports their size.
score and identify map them in a moment; without them they convert in memory on every run.
With recipe=NAME exp=DIR, it is stage 4 of the recipe.

  scorer=NAME        see speakerlib scorers. By default, what the directory is calibrated for, or gmm
  scorer.KEY=VALUE   the scorer's options
  norm=z|t|zt|s|as   also store what this normalisation needs
  nj=N               jobs; by default every core
"""

from speakerlib.scorers.discrete import Discrete
from speakerlib.search.bank import readable_size
from speakerlib.search.decisions import Calibrated
from speakerlib.search.gallery import Gallery
from speakerlib.steps.experiment import Experiment
from speakerlib.steps.job import Job
from speakerlib.store.models import Models


def _report(gallery: Gallery) -> None:
    line = f"{gallery.system.name}: {len(gallery.speakers)} speakers in {readable_size(gallery.size)}"
    if isinstance(gallery.scorer, Discrete):
        size = readable_size(gallery.scorer.paper_size(gallery.ubm.size, gallery.ubm.dim))
        line += f"; as float32 probabilities, one model would take {size}"
    print(line)


def stage(experiment: Experiment) -> None:
    for row in experiment.rows:
        _report(Gallery.open(experiment.models(row.em).require(), row.system, experiment.job.engine, store=True))


def main(job: Job) -> None:
    if job.in_recipe:
        stage(Experiment(job))
        return
    calibrated = None if job.system_keys else Calibrated.of(Models(job.path("models")))
    _report(Gallery.open(job.path("models"), calibrated.system if calibrated else job.system(), job.engine, store=True))
