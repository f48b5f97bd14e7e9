"""speakerlib benchmark recipe=librispeech [corpus=DIR] [exp=DIR] [suite=NAME,...]

Times speakerlib's commands beside Kaldi's binaries, which must be on PATH, and prints Markdown tables.
All suites take about an hour and 30 GB of disk. recipe=demo needs no corpus, but says little.

  suite=verification     workload V: 512 x 24, 11 claims per test
        identification   workload I: 2048 x 39, every test against every speaker
        training         the UBM
        front_end        features from WAV
        shapes           other dimensions, UBM sizes, galleries and archives
  These need no Kaldi:
        gallery          the cascade with 10,000 speakers
        cores            one core against two
        growth           a three-hour recording, and 100,000 utterances
        latency          one file, from the command line and from Python
        recipe           each stage of the default recipe
"""

from speakerlib.benchmark import against_kaldi, scaling
from speakerlib.benchmark.bench import Bench
from speakerlib.benchmark.peer import require_kaldi
from speakerlib.errors import require
from speakerlib.steps import prepare
from speakerlib.steps.experiment import Experiment
from speakerlib.steps.job import Job

_WITH_KALDI = {
    name: getattr(against_kaldi, name) for name in ("verification", "identification", "training", "front_end", "shapes")
}
_SUITES = _WITH_KALDI | {name: getattr(scaling, name) for name in ("gallery", "cores", "growth", "latency", "recipe")}


def main(job: Job) -> None:
    names = job.plain["suite"][0].split(",") if "suite" in job.plain else list(_SUITES)
    require(set(names) <= _SUITES.keys(), f"suite= takes {', '.join(_SUITES)}")
    require(
        job.in_recipe and job.config["prepare"]["name"] in ("librispeech", "demo"),
        "benchmark needs recipe=librispeech or recipe=demo",
    )
    if _WITH_KALDI.keys() & names:
        require_kaldi()
    experiment = Experiment(job)
    prepare.stage(experiment)
    bench = Bench(experiment.data.folder, experiment.root / "benchmark" / experiment.data.key)
    for name in names:
        for title, table in _SUITES[name](bench):
            print(f"{title}\n\n{table.as_markdown()}\n", flush=True)
