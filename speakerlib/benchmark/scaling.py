"""The suites that need no Kaldi: large galleries, cores, large inputs, and one file at a time."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from speakerlib.api import Recognizer
from speakerlib.benchmark.bench import Bench
from speakerlib.benchmark.commands import Run, fastest_in_turns, run, step, timed_step
from speakerlib.benchmark.workloads import write_claims
from speakerlib.data.dataset import Dataset
from speakerlib.kaldi.data_dir import Clip, write_data_dir
from speakerlib.reporting.tables import Table
from speakerlib.runtime.files import read_json
from speakerlib.system import System

_CHECKOUT_RUN_SH = Path(__file__).resolve().parents[2] / "run.sh"


def _cost(result: Run) -> list[str]:
    return [f"{result.seconds:.2f}", f"{result.megabytes:.0f}"]


def gallery(bench: Bench) -> Iterator[tuple[str, Table]]:
    rows, data = [], bench.identification_shape.tests()
    for speakers in (300, 10_000):
        models = bench.identification_shape.gallery(speakers)
        bench.drop_tables(models)
        converting = step("convert", scorer="cascade", models=models)
        for selector in ("exact", "sq"):
            result = timed_step(
                "identify", repeats=2, scorer="cascade", selector=selector, models=models, data=data, out=bench.out
            )
            metrics = read_json(bench.out.with_suffix(".metrics.json"))
            times = [
                f"{1e3 * result.work / metrics['tests']:.2f}",
                f"{result.seconds - result.work:.2f}",
                f"{result.megabytes:.0f}",
            ]
            rows.append(
                [f"{speakers}, {selector}", *times, f"{metrics['accuracy_percent']:.2f}", f"{converting.seconds:.0f}"]
            )
        bench.drop_tables(models)
    header = ["speakers, selector", "ms per utterance", "start-up s", "MB", "accuracy %", "convert s, all cores"]
    yield "The cascade at 2048 x 39, with generated distractors beside the real speakers", Table(header, rows)


def cores(bench: Bench) -> Iterator[tuple[str, Table]]:
    def scoring(system: str, workload: str) -> tuple[str, Callable[[int, Path], Run]]:
        shape, everyone = (bench.verification_shape, False) if workload == "V" else (bench.identification_shape, True)
        models, data = shape.gallery("all" if everyone else "enrolled"), shape.tests()
        trials = write_claims(bench.work / f"trials{workload}", data, models, None if everyone else 11)
        command = bench.scoring(system, models, data, trials)
        assert command
        return f"{workload}, {system}", lambda nj, out: command(nj, out / "scores")

    def side_by_side(job: Callable[[int, Path], Run]) -> Run:
        with ThreadPoolExecutor(2) as pool:
            return max(pool.map(job, (1, 1), (bench.work / "a", bench.work / "b")), key=lambda result: result.work)

    train = bench.verification_shape.features("train").folder
    jobs = [
        (
            "features",
            lambda nj, out: step("features", bench.at_rate, data=bench.wav / "test", out=out / "feats", nj=nj),
        ),
        ("train_ubm", lambda nj, out: step("train_ubm", data=train, out=out / "ubm", nj=nj)),
        *(scoring(system, "V") for system in ("gmm", "hddmm", "hddm")),
        *(scoring(system, "I") for system in ("gmm", "mllr selector=sq", "cascade selector=sq")),
    ]
    rows = []
    for name, job in jobs:
        ways = [partial(job, 1, bench.work / "a"), partial(job, 2, bench.work / "a"), partial(side_by_side, job)]
        one, two, apart = (result.work for result in fastest_in_turns(ways, 5))
        rows.append([name, f"{one:.3f}", f"{two:.3f}", f"{one / two:.2f}", f"{2 * one / apart:.2f}"])
    yield "Two cores", Table(["work", "nj=1 s", "nj=2 s", "gain", "gain of two separate processes"], rows)


def growth(bench: Bench) -> Iterator[tuple[str, Table]]:
    def pipeline(clips: list[Clip]) -> dict[str, Run]:
        folder, models = bench.work / "growth", bench.verification_shape.gallery("enrolled")
        shutil.rmtree(folder, ignore_errors=True)
        write_data_dir(folder / "audio", ((clip, f"speaker{number % 100}") for number, clip in enumerate(clips)), {})
        data, results = folder / "features", {"validate": timed_step("validate", repeats=1, data=folder / "audio")}
        results["features"] = timed_step(
            "features", *bench.verification_shape.front_end, repeats=1, data=folder / "audio", out=data
        )
        results["train_ubm"] = timed_step("train_ubm", "em.num_gauss=64", repeats=1, data=data, out=folder / "ubm")
        results["enroll"] = timed_step(
            "enroll", repeats=1, data=data, ubm=bench.verification_shape.ubm, out=folder / "models"
        )
        trials = write_claims(folder / "trials", data, models, 11)
        results["score"] = timed_step("score", repeats=2, models=models, data=data, trials=trials, out=bench.out)
        trials.write_text(trials.read_text().replace("nontarget", "target", 5))
        results["evaluate"] = timed_step("evaluate", repeats=1, scores=bench.out, trials=trials, out=folder / "metrics")
        results["identify"] = timed_step("identify", repeats=1, models=models, data=data, out=bench.out)
        return results

    hour = str(bench.recording(3600))
    inputs = {
        "18 min file": [Clip("one", str(bench.recording(1080)))],
        "3 h file": [Clip("one", str(bench.recording(10800)))],
        **{
            f"{n} x 2 s": [Clip(f"u{i:06d}", hour, i % 3590, i % 3590 + 2) for i in range(n)] for n in (10_000, 100_000)
        },
    }
    results = [pipeline(clips) for clips in inputs.values()]
    rows = [[name, *(" / ".join(_cost(result[name])) for result in results)] for name in results[0]]
    yield "Ten times the input: seconds / MB of whole commands", Table(["step", *inputs], rows)


def latency(bench: Bench) -> Iterator[tuple[str, Table]]:
    def best(action: Callable[[], object]) -> float:
        times = []
        for _ in range(15):
            start = time.perf_counter()
            action()
            times.append(time.perf_counter() - start)
        return min(times)

    tuned = bench.tuned
    models, file = tuned.gallery(300), bench.recording(10)
    step("convert", models=models)
    imports = best(lambda: run([sys.executable, "-c", "import hydra, numba, scipy.special"]))
    commands = {
        "identify, one 10 s file": lambda: step("identify", models=models, audio=file),
        "identify --help": lambda: step("identify", "--help"),
    }
    rows = [[name, f"{(seconds := best(action)):.3f}", f"{seconds / imports:.2f}"] for name, action in commands.items()]
    title = f"Whole commands, with 300 speakers; importing hydra, numba and scipy.special takes {imports:.3f} s"
    yield title, Table(["command", "s", "x the imports"], rows)

    rows = []
    for shape in (tuned, bench.identification_shape):
        models, data = shape.gallery(300), shape.tests(every=2)
        for name, selector in (
            ("gmm", "exact"),
            ("linear", "sq"),
            ("mllr", "sq"),
            ("cascade", "sq"),
            ("hddmm", "exact"),
            ("hddm", "exact"),
        ):
            step("convert", scorer=name, models=models)
            batch = timed_step(
                "identify", repeats=2, scorer=name, selector=selector, models=models, data=data, out=bench.out
            ).work
            recognizer = Recognizer(models, system=System(name, selector))  # type: ignore[arg-type]
            features = recognizer.features(file)
            alone, share = best(lambda: recognizer.score_features(features)), batch * len(features) / bench.frames(data)  # noqa: B023
            whole = best(lambda: recognizer.identify(file))  # noqa: B023
            label = f"{shape.size} x {Dataset(data).dim}, {name}{' sq' * (selector == 'sq')}"
            rows.append(
                [label, f"{1e3 * whole:.2f}", f"{1e3 * alone:.2f}", f"{1e3 * share:.2f}", f"{alone / share:.1f}"]
            )
            bench.drop_tables(models)
    header = ["system", "identify(file) ms", "score_features ms", "as many frames of a batch, ms", "ratio"]
    yield "One 10 s file from Python, with 300 speakers", Table(header, rows)


def recipe(bench: Bench) -> Iterator[tuple[str, Table]]:
    """Each stage of the default recipe, per hour of the audio that it reads."""
    exp, trials = (
        bench.work / "recipe",
        write_claims(
            bench.work / "trials", bench.verification_shape.tests(), bench.verification_shape.gallery("enrolled"), None
        ),
    )
    folders = [f"{name}_data={bench.wav / name}" for name in ("train", "enroll", "test")]
    settings = ["recipe=kaldi", *folders, f"trials={trials}", f"exp={exp}", "nj=1"]
    stages = {
        "prepare": ("train", "enroll", "test"),
        "features": ("train", "enroll", "test"),
        "train_ubm": ("train",),
        "enroll": ("enroll",),
        "convert": ("enroll",),
        "score": ("test",),
        "evaluate": ("test",),
    }
    shutil.rmtree(exp, ignore_errors=True)
    results = {name: step(name, *settings) for name in stages}
    hours = {
        name: sum(map(float, (exp / "features" / name / "utt2dur").read_text().split()[1::2])) / 3600
        for name in stages["prepare"]
    }
    rows = [
        [name, *_cost(results[name]), f"{results[name].seconds / sum(hours[s] for s in sets):.2f}"]
        for name, sets in stages.items()
    ]
    for name, command in (
        ("speakerlib run", lambda: step("run", *settings)),
        ("run.sh", lambda: run([_CHECKOUT_RUN_SH, *settings])),
    ):
        shutil.rmtree(exp)
        if name != "run.sh" or _CHECKOUT_RUN_SH.exists():
            rows.append(
                [f"all, by {name}", f"{(seconds := command().seconds):.2f}", "", f"{seconds / sum(hours.values()):.2f}"]
            )
    title = "The default recipe on one core; hours of audio: " + ", ".join(
        f"{name} {value:.1f}" for name, value in hours.items()
    )
    yield title, Table(["stage", "s", "MB", "s per hour of audio"], rows)
