"""speakerlib benchmark"""

from importlib.util import find_spec

from speakerlib.errors import require
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

# Each suite is the function of its name in speakerlib.benchmark.suites.
_BESIDE_KALDI = ("verification", "identification", "training", "front_end", "ivectors", "shapes")
_ON_AUDIO = ("commands", "formats", "scorers", "timelines", "archive", "latency")
_ON_SCALE = ("gallery", "claims", "edits", "cores", "growth", "recipe")
_SUITES = (*_BESIDE_KALDI, *_ON_AUDIO, *_ON_SCALE)
_NETWORK = "network"  # It downloads a network, so it runs only when it is asked for.
_SUITE = keys.text_key(
    "suite", "NAME,...", f"any of {', '.join(_SUITES)}. By default all; network is run only if named"
)
_ROUNDS = keys.text_key("rounds", "5", "how many runs a short time is the best of")


def benchmark(job: Job) -> None:
    from speakerlib.benchmark import suites
    from speakerlib.benchmark.inputs import Inputs
    from speakerlib.benchmark.kaldi_peer import require_kaldi
    from speakerlib.benchmark.network_suite import network_suite
    from speakerlib.benchmark.timer import measure
    from speakerlib.networks.hub import CAMPPLUS
    from speakerlib.pipeline.stages import prepare
    from speakerlib.steps.cli.recipe import experiment_of

    names = job.word("suite").split(",") if "suite" in job.typed else list(_SUITES)
    if "network" in job.typed and "suite" not in job.typed:
        names = [_NETWORK]
    require(set(names) <= {*_SUITES, _NETWORK}, f"suite= takes {', '.join(_SUITES)}, {_NETWORK}")
    require(_NETWORK not in names or find_spec("sherpa_onnx"), "this suite needs its peer; pip install sherpa-onnx")
    rounds = job.word("rounds") if "rounds" in job.typed else _ROUNDS.value
    require(rounds.isdecimal() and int(rounds) >= 1, f"rounds={rounds} must be a whole number, at least 1")
    experiment = experiment_of(job)
    require(experiment.plan.corpus in ("librispeech", "demo"), "benchmark needs recipe=librispeech or recipe=demo")
    if set(names) & set(_BESIDE_KALDI):
        require_kaldi()
    prepare(experiment)
    inputs = Inputs(experiment.data.folder, experiment.output / "benchmark")
    for name in names:
        title, workloads = (
            network_suite(inputs, job.network_name or CAMPPLUS) if name == _NETWORK else getattr(suites, name)(inputs)
        )
        print(f"{title}\n\n{measure(workloads, int(rounds)).as_markdown()}\n", flush=True)


COMMAND = Command(
    "time speakerlib beside Kaldi and tuned NumPy",
    "Times speakerlib's commands and prints Markdown tables. The suites up to shapes time Kaldi's binaries too, which "
    "must be on PATH. All suites take about an hour, 40 GB of disk and 12 GB of memory; their inputs are kept for "
    "later runs. It takes recipe=librispeech, or recipe=demo, which needs no corpus but says little.",
    [Form(benchmark, [keys.RECIPE], [keys.EXP, _SUITE, _ROUNDS, keys.NETWORK, keys.PREPARE])],
)
