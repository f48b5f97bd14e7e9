"""speakerlib benchmark"""

from importlib import import_module

from speakerlib.errors import require
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

# Each suite is the function of its name in this module of speakerlib.benchmark.
_SUITES = {
    "verification": "against_kaldi",
    "identification": "against_kaldi",
    "training": "against_kaldi",
    "front_end": "against_kaldi",
    "ivectors": "ivectors",
    "shapes": "against_kaldi",
    "gallery": "scaling",
    "cores": "scaling",
    "growth": "scaling",
    "latency": "scaling",
    "recipe": "scaling",
    "edits": "editing",
}
_SUITE = keys.path_key("suite", "NAME,...", f"any of {', '.join(_SUITES)}; by default all")


def benchmark(job: Job) -> None:
    from speakerlib.benchmark.bench import Bench
    from speakerlib.benchmark.peer import require_kaldi
    from speakerlib.pipeline.stages import prepare
    from speakerlib.steps.cli.recipe import experiment_of

    names = job.word("suite").split(",") if "suite" in job.typed else list(_SUITES)
    require(set(names) <= _SUITES.keys(), f"suite= takes {', '.join(_SUITES)}")
    experiment = experiment_of(job)
    require(experiment.plan.corpus in ("librispeech", "demo"), "benchmark needs recipe=librispeech or recipe=demo")
    if any(_SUITES[name] in ("against_kaldi", "ivectors") for name in names):
        require_kaldi()
    prepare(experiment)
    bench = Bench(experiment.data.folder, experiment.output / "benchmark" / experiment.data.key)
    for name in names:
        suite = getattr(import_module(f"speakerlib.benchmark.{_SUITES[name]}"), name)
        for title, table in suite(bench):
            print(f"{title}\n\n{table.as_markdown()}\n", flush=True)


COMMAND = Command(
    "time Kaldi and speakerlib side by side",
    "Times speakerlib's commands and prints Markdown tables. The suites up to shapes time Kaldi's binaries too, which "
    "must be on PATH. All suites take about an hour and 50 GB of disk. It takes recipe=librispeech, or recipe=demo, "
    "which needs no corpus but says little.",
    [Form(benchmark, [keys.RECIPE], [keys.EXP, _SUITE, keys.PREPARE])],
)
