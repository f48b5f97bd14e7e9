"""speakerlib features data=DIR out=DIR [features=PRESET]

Writes a new data directory whose feats.scp is ready for modelling. It starts from wav.scp, whose
commands it runs, or from Kaldi's raw feats.scp and vad.scp if they are there and the preset can use them.
With recipe=NAME exp=DIR, it is stage 1 of the recipe.

  features=${features.name}       or mfcc24_warp, mfcc39_cmvn, kaldi_sid
  features.KEY=VALUE   any option of the preset, such as features.mfcc.sample_frequency=8000
  mfcc_conf=FILE       Kaldi's mfcc.conf; implies features=kaldi_sid
  vad_conf=FILE        Kaldi's vad.conf; likewise
  ubm=FILE             a Kaldi final.dubm, for the delta_opts beside it; likewise. One of ours brings its front end
  channel=N            of audio whose channels differ: 0, 1, ... or mix
  nj=N                 jobs; by default every core
"""

import logging
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from speakerlib.data.dataset import listed_speakers
from speakerlib.data.extract import make_features, uses_raw_features
from speakerlib.errors import first_few, require
from speakerlib.kaldi.trials import read_trials
from speakerlib.steps.experiment import Experiment
from speakerlib.steps.job import Job

log = logging.getLogger(__name__)


def _fill(experiment: Experiment, data: Path, out: Path) -> None:
    job = experiment.job
    if (data / "feats.scp").exists() and not ((data / "vad.scp").exists() or (data / "wav.scp").exists()):
        log.info("%s: taking feats.scp as finished features", data)
        shutil.copytree(data, out, dirs_exist_ok=True)
    else:
        make_features(data, out, experiment.front_end, job.engine, job.config["channel"], job.describes_mfcc)


def _require_features(experiment: Experiment, name: str, needed: Iterable[str]) -> None:
    """Kaldi leaves out of feats.scp what it fails on, until fix_data_dir.sh trims the other lists."""
    present = listed_speakers(experiment.features(name).require())
    missing = [key for key in needed if key not in present]
    require(
        not missing,
        f"the feats.scp of {name}_data lacks {len(missing)} utterances that enrolment or the trials need: "
        f"{first_few(missing)}; compute them, or remove them from the other lists",
    )


def stage(experiment: Experiment) -> None:
    for key in sorted(experiment.job.plain.keys() & {"mfcc_conf", "vad_conf"}):
        log.info("options from %s", experiment.job.path(key))
    raw = {uses_raw_features(experiment.data.require() / name, experiment.front_end) for name in experiment.sets}
    require(
        len(raw) == 1 or experiment.job.describes_mfcc,
        "some data directories have Kaldi's features and some only audio; give the mfcc_conf= that made the features",
    )
    for name in experiment.sets:
        experiment.features(name).make(partial(_fill, experiment, experiment.data.require() / name))
        experiment.link(f"features/{name}", experiment.features(name))
    if True in raw:
        _require_features(experiment, "enroll", (key for keys in experiment.groups.values() for key in keys))
        _require_features(experiment, "test", read_trials(experiment.trials).utterances)


def main(job: Job) -> None:
    if job.in_recipe:
        stage(Experiment(job))
        return
    with job.timed():
        make_features(
            job.path("data"), job.path("out"), job.front_end(), job.engine, job.config["channel"], job.describes_mfcc
        )
