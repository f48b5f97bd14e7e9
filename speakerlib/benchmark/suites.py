"""The benchmark's workloads. Each suite is a function that returns a title and the rows of one table."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import get_args, get_type_hints

from speakerlib.benchmark import kaldi_peer, numpy_peer
from speakerlib.benchmark.calls import CALLS, NEWCOMER, remove_newcomer, timed_call
from speakerlib.benchmark.inputs import PEOPLE, Inputs, Shape, Task
from speakerlib.benchmark.recordings import CODECS, RATE, SETS, write_parts
from speakerlib.benchmark.timer import Run, Workload, run, speakerlib
from speakerlib.evaluation.detection import Tradeoff
from speakerlib.kaldi.data_dir import Clip, write_data_dir
from speakerlib.kaldi.lists import read_lines
from speakerlib.kaldi.trials import read_trials, scores_of
from speakerlib.scorers.ivector import Ivector
from speakerlib.system import System

Suite = tuple[str, list[Workload]]

SELECTORS = get_args(get_args(get_type_hints(System)["selector"])[0])  # The names that System accepts.
_SELF_ALIGNING = ("dmm", "hddmm", "hddm")  # These choose their Gaussians from their own tables.
AT_RATE = f"features.mfcc.sample_frequency={RATE}"
SID = f"features=kaldi_sid {AT_RATE}"
VERIFICATION = Shape(f"features=mfcc24_warp {AT_RATE}", 512)  # The first paper's, with 24 dimensions.
IDENTIFICATION = Shape("features=mfcc39_cmvn", 2048)  # The second paper's, with 39 dimensions.
TUNED = Shape("features=tuned", 512)
SID_20 = f"{SID} features.mfcc.num_ceps=10 features.delta_order=1"
SID_72 = f"{SID} features.mfcc.num_ceps=24 features.mfcc.num_mel_bins=30"
CLAIMS = 11  # For each test, in verification.
LARGE = 10_000  # Speakers in a gallery.
HUGE = 100_000
FILES = 2000
CLIPS = 3000
MINUTE = 60
HOUR = 3600
KALDI = {"x Kaldi": "Kaldi"}


def command(name: str, words: str, *files: Path, against: Mapping[str, str] = {}, **keys: object) -> Workload:
    """Returns the workload of one of our commands, which has one thread unless `nj` is given."""
    return Workload(name, partial(speakerlib, words, *files, **({"nj": 1} | keys)), against)


def _accuracy(task: Task, out: Path) -> dict[str, str]:
    """Returns the EER and, if every test is tried on everyone, the share that is identified."""
    trials = read_trials(task.trials)
    scores = scores_of(trials, out)
    cells = {"EER %": f"{100 * Tradeoff.of(scores, trials.labels()).eer():.2f}"}
    if len(trials) == len(trials.models) * len(trials.utterances):
        by_test = scores.reshape(len(trials.utterances), -1)
        is_right = trials.labels().reshape(by_test.shape)[range(len(by_test)), by_test.argmax(axis=1)]
        cells["identified %"] = f"{100 * is_right.mean():.2f}"
    return cells


def _scoring(name: str, task: Task, system: str, against: Mapping[str, str] = {}, nj: int = 1) -> Workload:
    speakerlib(f"convert {system}", models=task.models)
    out = _scores_file(task, system)
    return Workload(name, partial(task.score, system, out, nj), against, partial(_accuracy, task, out))


def _scores_file(task: Task, system: str) -> Path:
    return Path(f"{task.trials}-scores", system.replace(" ", ","))


def _scores(task: Task, system: str) -> dict[tuple[str, str], float]:
    lines = (line.split() for _, line in read_lines(_scores_file(task, system)))
    return {(speaker, key): float(score) for speaker, key, score in lines}


def _beside_peers(inputs: Inputs, name: str, task: Task, scorers: Sequence[str]) -> Suite:
    """Kaldi does the work of our gmm, and NumPy that of the first scorer."""
    folder = inputs.folder / "kaldi"
    exact = "scorer={} selector=exact frame_step=1".format

    def check_kaldi() -> dict[str, str]:
        return {"off ours by": f"{kaldi_peer.largest_difference(task, folder, _scores(task, exact('gmm'))):.0e}"}

    def check_numpy() -> dict[str, str]:
        ours, theirs = _scores(task, exact(scorers[0])), _scores(task, "numpy")
        return {"off ours by": f"{max(abs(ours[trial] - theirs[trial]) for trial in ours):.0e}"}

    numpy = f"NumPy, {scorers[0]}"
    rows = [
        Workload("Kaldi", partial(kaldi_peer.score, task, folder), check=check_kaldi, once=True),
        Workload(numpy, partial(numpy_peer.score, scorers[0], task, _scores_file(task, "numpy")), KALDI, check_numpy),
    ]
    systems = [("gmm", "exact", 1)]
    for scorer in scorers:
        selectors = ["exact"] if scorer in _SELF_ALIGNING else SELECTORS
        systems += [(scorer, selector, 1) for selector in selectors]
        systems.append((scorer, selectors[-1], 2))
    for scorer, selector, step in dict.fromkeys(systems):
        system = f"scorer={scorer} selector={selector} frame_step={step}"
        label = system.removeprefix("scorer=").removesuffix(" frame_step=1")
        rows.append(_scoring(label, task, system, KALDI | {"x NumPy": numpy}))
    trials = read_trials(task.trials)
    return f"Workload {name}: {len(trials.models)} speakers, {len(trials)} trials and {task.frames} frames", rows


def _verification_task(inputs: Inputs) -> Task:
    return inputs.task(VERIFICATION, len(inputs.speakers("enroll")), CLAIMS)


def _identification_task(inputs: Inputs) -> Task:
    everyone = len(inputs.speakers("enroll", "train"))
    return inputs.task(IDENTIFICATION, everyone, claims=everyone)


def verification(inputs: Inputs) -> Suite:
    return _beside_peers(inputs, "V", _verification_task(inputs), ["gmm", "dmm", "hddmm", "hddm"])


def identification(inputs: Inputs) -> Suite:
    return _beside_peers(inputs, "I", _identification_task(inputs), ["linear", "mllr", "cascade"])


def shapes(inputs: Inputs) -> Suite:
    tasks = {
        f"64 x 20, {CLAIMS} of {LARGE}": inputs.task(Shape(SID_20, 64), LARGE, CLAIMS, every=4),
        f"2041 x 20, {CLAIMS} of {PEOPLE}": inputs.task(Shape(SID_20, 2041), PEOPLE, CLAIMS, every=4),
        f"512 x 72, all of {PEOPLE}": inputs.task(Shape(SID_72, 512), PEOPLE, PEOPLE, every=12),
    }
    rows = []
    for name, task in tasks.items():
        rows.append(Workload(f"{name}, Kaldi", partial(kaldi_peer.score, task, inputs.folder / "kaldi"), once=True))
        for scorer, selector in product(("gmm", "linear"), SELECTORS):
            system = f"scorer={scorer} selector={selector}"
            rows.append(_scoring(f"{name}, {scorer} selector={selector}", task, system, {"x Kaldi": f"{name}, Kaldi"}))
    return "Sizes that nothing was tuned to, as Gaussians x dimensions, and the claims for each test", rows


def training(inputs: Inputs) -> Suite:
    data = inputs.features(VERIFICATION, "train")
    theirs, ours = inputs.folder / "kaldi", inputs.folder / "ubm"
    size = VERIFICATION.gaussians

    def check(folder: Path) -> dict[str, str]:
        mean = kaldi_peer.log_likelihood(folder / "final.dubm", inputs.tests(VERIFICATION, every=4), theirs)
        return {"held-out log-likelihood": f"{mean:.3f}"}

    by_kaldi = partial(kaldi_peer.shell, kaldi_peer.TRAIN_UBM, theirs, data=data, gaussians=size)
    by_us = partial(speakerlib, f"train_ubm em.num_gauss={size}", data=data, out=ours, nj=1)
    return f"Training a UBM of {size} Gaussians", [
        Workload("Kaldi", by_kaldi, check=partial(check, theirs), once=True),
        Workload("train_ubm", by_us, KALDI, partial(check, ours)),
    ]


def front_end(inputs: Inputs) -> Suite:
    data = inputs.wav / "test"
    return "Kaldi's sid front end, from WAV files", [
        Workload("Kaldi", partial(kaldi_peer.shell, kaldi_peer.FRONT_END, inputs.folder / "kaldi", data=data)),
        command("features", f"features {SID}", data=data, out=inputs.folder / "sid", against=KALDI),
    ]


def ivectors(inputs: Inputs) -> Suite:
    enrolled = len(inputs.speakers("enroll"))
    task = inputs.task(TUNED, enrolled, claims=enrolled)
    sets = {name: inputs.features(TUNED, name) for name in SETS}
    folder = inputs.folder / "ivectors"
    sizes = {"rank": Ivector.rank, "lda_dim": Ivector.lda_dim}

    def kaldi(script: str) -> Run:
        return kaldi_peer.shell(script, folder, ubm=task.ubm, trials=task.trials, **sets, **sizes)

    kaldi(kaldi_peer.TRAIN_IVECTORS)
    inputs.fit(task.models, TUNED, "ivector")

    def check_kaldi() -> dict[str, str]:
        kaldi(kaldi_peer.SCORE_IVECTORS)
        return _accuracy(task, folder / "scores")

    def check(system: str) -> dict[str, str]:
        task.score(system, inputs.out)
        return _accuracy(task, inputs.out)

    rows = [Workload("Kaldi", partial(kaldi, kaldi_peer.EXTRACT_IVECTORS), check=check_kaldi, once=True)]
    for system in (f"scorer=ivector selector={selector}" for selector in SELECTORS):
        embed = partial(speakerlib, f"embed {system}", models=task.models, data=task.data, out=folder / "ours", nj=1)
        rows.append(Workload(f"embed {system}", embed, KALDI, partial(check, system)))
    return f"Extracting i-vectors of rank {Ivector.rank} from {task.frames} frames", rows


def _adding(name: str, models: Path, file: Path) -> Workload:
    add = partial(speakerlib, "add", file, models=models, speaker=NEWCOMER, nj=1)
    return Workload(name, add, before=partial(remove_newcomer, models))


def commands(inputs: Inputs) -> Suite:
    models = inputs.people()
    speaker = inputs.speakers("enroll")[0]
    new = inputs.folder / "new"
    create = partial(speakerlib, "create", models=new)
    rows = [Workload("create", create, before=partial(shutil.rmtree, new, ignore_errors=True))]
    for seconds in (MINUTE, HOUR):
        file, other = inputs.recording(seconds), inputs.recording(3)
        rows += [
            replace(_adding(f"add, {seconds} s", models, file), once=seconds == HOUR),
            command(f"identify, {seconds} s", "identify", file, models=models),
            command(f"verify, {seconds} s", "verify", file, models=models, speaker=speaker),
            command(f"search, {seconds} s", "search", file, models=models, speaker=speaker),
            command(f"compare, {seconds} s", "compare", file, other),
            command(f"group, {seconds} s", "group", file, other),
        ]
    from_python = partial(timed_call, "add", models, inputs.recording(MINUTE), inputs.recording(3))
    rows.append(Workload(f"add() from Python, {MINUTE} s", from_python, before=partial(remove_newcomer, models)))
    return "Commands on one WAV file, with a gallery made by create", rows


def latency(inputs: Inputs) -> Suite:
    models = inputs.people()
    file, first_file = inputs.recording(10), inputs.recording(3)
    rows = [
        Workload("importing numba and scipy", partial(run, sys.executable, "-c", "import numba, scipy.special")),
        command("identify --help", "identify --help"),
        command("identify", "identify", file, models=models),
    ]
    for name in (name for name in CALLS if name not in ("add", "stream")):
        rows.append(Workload(f"{name}()", partial(timed_call, name, models, file, first_file)))
    return "Start-up, and calls from Python on 10 s of audio", rows


def timelines(inputs: Inputs) -> Suite:
    models = inputs.people()
    rows = []
    for seconds in (HOUR, 10 * HOUR):
        file = inputs.recording(seconds, voices=5)
        rows.append(command(f"timeline, {seconds} s", "timeline", file))
        rows.append(command(f"timeline with models=, {seconds} s", "timeline", file, models=models))
    stream = partial(timed_call, "stream", models, inputs.recording(2 * MINUTE, voices=5), inputs.recording(3))
    rows.append(Workload(f"a stream asked every second, {2 * MINUTE} s", stream))
    return "A conversation of five voices", rows


def archive(inputs: Inputs) -> Suite:
    models = inputs.people()
    speaker = inputs.speakers("enroll")[0]
    rows = []
    for seconds in (HOUR, 2 * MINUTE):
        folder = inputs.folder / f"episodes-{seconds}"
        out = inputs.folder / f"archive-{seconds}"
        write_parts(inputs.recording(10 * HOUR, voices=5), seconds, folder)
        first = command(f"files of {seconds} s, the first run", "timeline", folder, out=out)
        against = {"x the first run": first.name}
        rows += [
            replace(first, before=partial(shutil.rmtree, out, ignore_errors=True)),
            command(f"files of {seconds} s, a rerun", "timeline", folder, out=out, against=against),
            command(
                f"files of {seconds} s, search", "search", models=models, speaker=speaker, data=out, against=against
            ),
        ]
    return "An archive of ten hours", rows


def formats(inputs: Inputs) -> Suite:
    models = inputs.people()
    rows = [command(suffix, "identify", inputs.recording(HOUR, suffix=suffix), models=models) for suffix in CODECS]
    return "identify on an hour of compressed audio", rows


def scorers(inputs: Inputs) -> Suite:
    models = inputs.folder / "people-for-scorers"  # Every add would pay for these scorers' tables.
    shutil.rmtree(models, ignore_errors=True)
    shutil.copytree(inputs.people(), models)
    rows = []
    for scorer in ("isv", "ivector", "fusion", "robust"):
        system = f"scorer={scorer} selector=hash"
        speakerlib(f"convert {system}", models=models)
        rows.append(command(scorer, f"identify {system}", inputs.recording(HOUR), models=models))
    return "identify selector=hash on an hour of audio, by the scorers that learn", rows


_SHORTLISTED = "scorer=robust selector=hash shortlist=32"


def _usual_and_huge(inputs: Inputs) -> dict[int, Path]:
    galleries = {count: inputs.gallery(TUNED, count) for count in (PEOPLE, HUGE)}
    for models in galleries.values():
        inputs.fit(models, TUNED, "robust")
        speakerlib(f"convert {_SHORTLISTED}", models=models)
    return galleries


def gallery(inputs: Inputs) -> Suite:
    data, file = inputs.tests(TUNED), inputs.recording(10)
    speaker = inputs.speakers("enroll")[0]
    rows = []
    for count, models in _usual_and_huge(inputs).items():
        identify = f"identify {_SHORTLISTED}"
        rows += [
            command(f"identify the tests among {count}", identify, models=models, data=data, out=inputs.out),
            command(f"identify 10 s among {count}", identify, file, models=models),
            command(f"verify 10 s among {count}", f"verify {_SHORTLISTED}", file, models=models, speaker=speaker),
        ]
    return f"A usual and a huge gallery, with {_SHORTLISTED}", rows


def edits(inputs: Inputs) -> Suite:
    rows = []
    for count, models in _usual_and_huge(inputs).items():
        rows.append(_adding(f"add 10 s among {count}", models, inputs.recording(10)))
        rows.append(command(f"remove among {count}", "remove", models=models, speaker=NEWCOMER))
    return "Edits of a usual and a huge gallery", rows


def claims(inputs: Inputs) -> Suite:
    tasks = {count: inputs.task(Shape(SID_20, 64), count, CLAIMS) for count in (PEOPLE, LARGE)}
    rows = [_scoring(f"{count} speakers", task, "scorer=hddm") for count, task in tasks.items()]
    return f"hddm, whose tables are the largest, with {CLAIMS} claims for each test", rows


def cores(inputs: Inputs) -> Suite:
    def on(nj: int) -> list[Workload]:
        train = inputs.features(VERIFICATION, "train")
        return [
            command(f"identify, {FILES} WAV files", "identify", inputs.files(FILES), models=inputs.people(), nj=nj),
            command("features", f"features {AT_RATE}", data=inputs.wav / "test", out=inputs.folder / "tuned", nj=nj),
            command("train_ubm", "train_ubm", data=train, out=inputs.folder / "ubm", nj=nj),
            _scoring("V, gmm", _verification_task(inputs), "scorer=gmm", nj=nj),
            _scoring("I, cascade selector=hash", _identification_task(inputs), "scorer=cascade selector=hash", nj=nj),
        ]

    rows = []
    for one, two in zip(on(1), on(2), strict=True):
        rows.append(Workload(f"{one.name}, nj=1", one.run))
        rows.append(Workload(f"{one.name}, nj=2", two.run, {"x one core": f"{one.name}, nj=1"}))
    return "One core and two", rows


def growth(inputs: Inputs) -> Suite:
    hour = str(inputs.recording(HOUR))
    corpora = {f"{seconds} s": [Clip("one", str(inputs.recording(seconds)))] for seconds in (18 * MINUTE, 3 * HOUR)}
    for count in (CLIPS, 10 * CLIPS):
        starts = (number % (HOUR - 2) for number in range(count))
        corpora[f"{count} x 2 s"] = [Clip(f"u{n:06d}", hour, start, start + 2) for n, start in enumerate(starts)]
    models = _verification_task(inputs).models
    rows = []
    for name, clips in corpora.items():
        folder = inputs.folder / "growth" / name.replace(" ", "")
        audio, data = folder / "audio", folder / "features"
        write_data_dir(audio, ((clip, f"speaker{number % 100}") for number, clip in enumerate(clips)), {})
        rows += [
            command(f"validate, {name}", "validate", data=audio),
            command(f"features, {name}", f"features {VERIFICATION.front_end}", data=audio, out=data),
            command(f"enroll, {name}", "enroll", data=data, ubm=inputs.ubm(VERIFICATION), out=folder / "models"),
            command(f"identify, {name}", "identify", models=models, data=data, out=inputs.out),
        ]
    return "Ten times the input, as one file and as many utterances", [replace(row, once=True) for row in rows]


def recipe(inputs: Inputs) -> Suite:
    folders = {f"{name}_data": inputs.wav / name for name in SETS}
    keys = {"trials": _verification_task(inputs).trials, "exp": inputs.folder / "recipe", **folders}
    rows = []
    for stage in ("prepare", "features", "train_ubm", "enroll", "convert", "score", "evaluate"):
        rows.append(Workload(stage, partial(speakerlib, f"{stage} recipe=kaldi --force", **keys), once=True))
    return "The stages of the default recipe, on every core", rows
