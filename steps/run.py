"""speakerlib run [recipe=demo] [corpus=DIR] [exp=exp/RECIPE] [key=value ...]
speakerlib run -m recipe=demo exp=exp scorer=gmm,mllr em.num_gauss=16,32

Runs every stage of a recipe, and prints the results. What is up to date is not made again.
With -m, it sweeps over the comma-separated values, and ends in one table and one plot.

  recipe=demo           synthetic voices
  recipe=folder         corpus=DIR [background=DIR]
  recipe=kaldi          train_data=DIR enroll_data=DIR test_data=DIR trials=FILE [ubm=FILE mfcc_conf=FILE vad_conf=FILE]
  recipe=librispeech    [corpus=DIR]
  recipe=voxceleb       corpus=DIR [trials=FILE]
  recipe=discrete_sv    [corpus=DIR]; repeats Ye, Mak and Mak
  recipe=fast_mllr_id   [corpus=DIR]; repeats Sarkar, Umesh and Rath

  scorer=NAME           run this scorer only; scorers=[gmm,mllr] runs several
  engine=dask           use a cluster
  nj=N                  jobs; by default every core

The keys of every step apply; see their --help.
"""

from speakerlib.errors import require
from speakerlib.steps import convert, enroll, evaluate, features, prepare, score, train_ubm
from speakerlib.steps.experiment import Experiment
from speakerlib.steps.job import Job


def run_stages(experiment: Experiment) -> None:
    for step in (prepare, features, train_ubm, enroll, convert, score, evaluate):
        step.stage(experiment)


def main(job: Job) -> None:
    require(job.in_recipe, "run needs a recipe that sets prepare.name")
    run_stages(Experiment(job))
