"""The suites that time Kaldi too."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from speakerlib.benchmark import peer
from speakerlib.benchmark.bench import Bench
from speakerlib.benchmark.commands import fastest_in_turns, step, timed_step
from speakerlib.benchmark.workloads import Shape, write_claims
from speakerlib.data.writing import write_features
from speakerlib.evaluation.detection import Tradeoff
from speakerlib.kaldi.trials import read_trials, scores_of
from speakerlib.reporting.tables import Table
from speakerlib.runtime.files import read_json
from speakerlib.store.records import UBM_FILE

log = logging.getLogger(__name__)

_V_TARGETS = {"gmm": 12, "gmm selector=sq": 25, "dmm": 15, "hddmm": 15, "hddm": 150}
_I_TARGETS = {"gmm": 40, "linear selector=sq": 150, "mllr selector=sq": 250, "cascade selector=sq": 200}
_CLAIMS = 11
_HOUR = 360_000


def _workload(
    bench: Bench, name: str, shape: Shape, gallery: str, claims: int | None, targets: dict[str, int]
) -> tuple[str, Table]:
    models, data = shape.gallery(gallery), shape.tests()
    trial_list, frames = write_claims(bench.work / "trials", data, models, claims), bench.frames(data)
    trials = read_trials(trial_list)
    kaldi = peer.score(models, data, trial_list, bench.work / "kaldi")[0]
    expected = peer.score(models, data, trial_list, bench.work / "kaldi", checking=True)[1]
    rows = [["Kaldi", f"{1e6 * kaldi / frames:.2f}", "1", "", "", f"{kaldi:.2f}", "", "", ""]]
    outs, jobs = [bench.work / f"scores{number}" for number in range(len(targets))], []
    for system, out in zip(targets, outs, strict=True):
        command = bench.scoring(system, models, data, trial_list)
        assert command
        jobs.append(partial(command, 1, out))
    for (system, target), result, out in zip(targets.items(), fastest_in_turns(jobs, 5), outs, strict=True):
        scores = scores_of(trials, out)
        if claims:
            quality = 100 * Tradeoff.of(scores, trials.labels()).eer()
        else:
            step("identify", *f"scorer={system}".split(), models=models, data=data, out=bench.out)
            quality = read_json(bench.out.with_suffix(".metrics.json"))["accuracy_percent"]
        speed = [f"{1e6 * result.work / frames:.3f}", f"{kaldi / result.work:.0f}", str(target or "")]
        cost = [f"{result.seconds - result.work:.2f}", f"{result.seconds:.2f}", f"{result.megabytes:.0f}"]
        rows.append(
            [system, *speed, *cost, f"{quality:.2f}", f"{np.nanmax(abs(scores - expected)):.0e}" * (system == "gmm")]
        )
    header = [
        "scorer",
        "µs per frame",
        "x Kaldi",
        "target",
        "start-up s",
        "command s",
        "MB",
        "EER %" if claims else "accuracy %",
        "off Kaldi by",
    ]
    return f"Workload {name}: {len(trials.models)} speakers, {len(trials)} trials, {frames} frames", Table(header, rows)


def verification(bench: Bench) -> Iterator[tuple[str, Table]]:
    yield _workload(bench, "V", bench.verification_shape, "enrolled", _CLAIMS, _V_TARGETS)


def identification(bench: Bench) -> Iterator[tuple[str, Table]]:
    yield _workload(bench, "I", bench.identification_shape, "all", None, _I_TARGETS | {"gmm selector=sq": 0})


def training(bench: Bench) -> Iterator[tuple[str, Table]]:
    rows, theirs, ours = [], bench.work / "kaldi.dubm", bench.work / "ubm"
    for shape in (bench.verification_shape, bench.identification_shape):
        data, held_out = shape.features("train"), shape.tests(every=4)
        kaldi = peer.train(data.folder, shape.size, theirs)
        result = timed_step("train_ubm", f"em.num_gauss={shape.size}", repeats=2, data=data.folder, out=ours)
        fits = [f"{peer.log_likelihood(model, held_out, bench.work):.3f}" for model in (theirs, ours / UBM_FILE)]
        times = [
            f"{kaldi:.1f}",
            f"{result.seconds:.1f}",
            f"{kaldi / result.seconds:.1f}",
            "6",
            f"{result.megabytes:.0f}",
        ]
        rows.append([f"{shape.size} x {data.dim}", *times, *fits])
    header = ["UBM", "Kaldi s", "our s", "x Kaldi", "target", "MB", "Kaldi's held-out log-likelihood", "ours"]
    yield "UBM training, whole commands", Table(header, rows)


def front_end(bench: Bench) -> Iterator[tuple[str, Table]]:
    data = bench.wav / "test"
    kaldi = peer.front_end(data, bench.rate, bench.work)
    result = timed_step("features", "features=kaldi_sid", bench.at_rate, data=data, out=bench.work / "sid")
    row = [
        "kaldi_sid",
        f"{kaldi:.2f}",
        f"{result.seconds:.2f}",
        f"{kaldi / result.seconds:.1f}",
        "2",
        f"{result.megabytes:.0f}",
    ]
    yield "Front end from WAV, whole commands", Table(["preset", "Kaldi s", "our s", "x Kaldi", "target", "MB"], [row])


def _one_utterance(bench: Bench, shape: Shape, frames: int) -> Path:
    data = shape.features("test")
    joined = np.vstack([entry.read() for entry in data.entries.values()])
    return write_features(bench.work / "single", {"one": np.resize(joined, (frames, data.dim))}, {"one": "someone"})


def shapes(bench: Bench) -> Iterator[tuple[str, Table]]:
    """Inputs that nothing was tuned to."""

    def shape(dim: int, size: int) -> Shape:
        order = 1 if dim == 20 else 2
        options = (
            f"features.mfcc.num_ceps={dim // (order + 1)}",
            "features.mfcc.num_mel_bins=30",
            f"features.delta_order={order}",
        )
        return bench.shape(f"sid{dim}", size, "features=kaldi_sid", bench.at_rate, *options)

    systems, rows = list(_V_TARGETS | _I_TARGETS), []
    cases: list[tuple[int, int, int, int | None, str]] = [
        (20, 64, 300, _CLAIMS, "tests"),
        (20, 64, 1, None, "tests"),
        (20, 64, 10_000, _CLAIMS, "tests"),
        (20, 2041, 59, _CLAIMS, "tests"),
        (60, 512, 59, _CLAIMS, "tests"),
        (60, 512, 59, _CLAIMS, "compressed"),
        (60, 512, 59, _CLAIMS, "one 2 s"),
        (60, 512, 59, _CLAIMS, "one hour"),
        (72, 2041, 300, _CLAIMS, "tests"),
        (72, 2041, 300, None, "tests"),
        (60, 64, 10_000, None, "tests"),
    ]
    for dim, size, speakers, claims, kind in cases:
        setup = shape(dim, size)
        models, data = setup.gallery(speakers), setup.tests(every=4 if claims else 40 if speakers > 300 else 12)
        if kind == "compressed":
            data = peer.compress(data, bench.work / "compressed")
        elif kind != "tests":
            data = _one_utterance(bench, setup, _HOUR if kind == "one hour" else 200)
        trials = write_claims(bench.work / "trials", data, models, claims)
        kaldi, ratios = peer.score(models, data, trials, bench.work / "kaldi")[0], []
        for system in systems:
            command = bench.scoring(system, models, data, trials)
            ratios.append(f"{kaldi / min(command(1, bench.out).work for _ in range(2)):.0f}" if command else "refused")
        bench.drop_tables(models)
        rows.append([f"{size} x {dim}, {kind}", f"{claims or speakers} of {speakers}", f"{kaldi:.2f}", *ratios])
        log.info("%s", " | ".join(rows[-1]))
    header = ["input", "speakers", "Kaldi s", *(system.replace("selector=", "") for system in systems)]
    yield "Other shapes: times Kaldi's speed, after start-up", Table(header, rows)
