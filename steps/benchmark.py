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
_ON_NETWORKS = ("network", "timeline_network")  # They download networks, so they run only when they are asked for.
_SUITE = keys.text_key(
    "suite", "NAME,...", f"any of {', '.join(_SUITES)}. By default all; {' and '.join(_ON_NETWORKS)} only if named"
)
_ROUNDS = keys.text_key("rounds", "5", "how many runs a short time is the best of")


def benchmark(job: Job) -> None:
    from speakerlib.benchmark import suites
    from speakerlib.benchmark.inputs import Inputs
    from speakerlib.benchmark.kaldi_peer import require_kaldi
    from speakerlib.benchmark.network_suite import network_suite
    from speakerlib.benchmark.timeline_suite import timeline_suite
    from speakerlib.benchmark.timer import measure
    from speakerlib.networks.hub import CAMPPLUS
    from speakerlib.pipeline.stages import prepare
    from speakerlib.steps.cli.recipe import experiment_of

    names = job.word("suite").split(",") if "suite" in job.typed else list(_SUITES)
    if "network" in job.typed and "suite" not in job.typed:
        names = list(_ON_NETWORKS)
    require(set(names) <= {*_SUITES, *_ON_NETWORKS}, f"suite= takes {', '.join((*_SUITES, *_ON_NETWORKS))}")
    has_peer = find_spec("sherpa_onnx") and find_spec("onnx")
    require(has_peer or set(names) <= set(_SUITES), "this suite needs its peer; pip install sherpa-onnx onnx")
    rounds = job.word("rounds") if "rounds" in job.typed else _ROUNDS.value
    require(rounds.isdecimal() and int(rounds) >= 1, f"rounds={rounds} must be a whole number, at least 1")
    experiment = experiment_of(job)
    require(experiment.plan.corpus in ("librispeech", "demo"), "benchmark needs recipe=librispeech or recipe=demo")
    if set(names) & set(_BESIDE_KALDI):
        require_kaldi()
    prepare(experiment)
    inputs = Inputs(experiment.data.folder, experiment.output / "benchmark")
    on_networks = dict(zip(_ON_NETWORKS, (network_suite, timeline_suite), strict=True))
    for name in names:
        if name in on_networks:
            title, workloads = on_networks[name](inputs, job.network_name or CAMPPLUS)
        else:
            title, workloads = getattr(suites, name)(inputs)
        print(f"{title}\n\n{measure(workloads, int(rounds)).as_markdown()}\n", flush=True)


COMMAND = Command(
    "time speakerlib beside Kaldi and tuned NumPy",
    "Times speakerlib's commands and prints Markdown tables. The suites up to shapes time Kaldi's binaries too, which "
    "must be on PATH. All suites take about an hour, 40 GB of disk and 12 GB of memory; their inputs are kept for "
    "later runs. It takes recipe=librispeech, or recipe=demo, which needs no corpus but says little.",
    [Form(benchmark, [keys.RECIPE], [keys.EXP, _SUITE, _ROUNDS, keys.NETWORK, keys.PREPARE])],
)
