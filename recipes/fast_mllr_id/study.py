"""The experiments of Sarkar, Umesh and Rath, "Computationally Efficient Speaker Identification for Large
Population Tasks using MLLR and Sufficient Statistics", beside the slides' own figures.

The gallery holds the enrolled and the background speakers. A long test is a chapter's utterances joined,
and the short tests are 10 s pieces of those.
"""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.data.dataset import Dataset
from speakerlib.data.writing import relist, write_features
from speakerlib.kernels.jit import working_time
from speakerlib.pipeline.experiment import Experiment
from speakerlib.recognition.conversion import store_tables
from speakerlib.recognition.gallery import Gallery
from speakerlib.recognition.scoring import Ranking, accuracy, rank_utterances
from speakerlib.reporting.plots import line_plot
from speakerlib.reporting.report import Section
from speakerlib.reporting.tables import Metrics, Table
from speakerlib.training.enrolment import Enrolment, model_utterances

log = logging.getLogger(__name__)

_SCORERS = ("gmm", "mllr", "cascade")
_HEADER = ("accuracy %", "ms per test", "gain over gmm", "loss, points")
_SHORT_FRAMES = 1000
_FEW_TESTS = 64  # Of the short ones, to warm up on.
_PASSES = 2  # The quicker one counts.
_N_BEST = 20
_SHORTLISTS = (1, 2, 5, 10, 20, 50)
# With N = 20 and 306 speakers of NIST 2004: the gain in speed over the GMM, and the loss of accuracy.
_SLIDES = {"10 s": ("6.08", "0.86"), "long": ("3.16", "1.04")}


@dataclass(frozen=True)
class _Outcome:
    n_best: list[float]
    milliseconds: float  # Per test.

    def against(self, gmm: "_Outcome") -> list[str]:
        gain = gmm.milliseconds / self.milliseconds
        loss = gmm.n_best[0] - self.n_best[0]
        return [f"{figure:.2f}" for figure in (self.n_best[0], self.milliseconds, gain, loss)]


def _test_sets(data: Dataset, work: Path) -> dict[str, Dataset]:
    chapters = defaultdict(list)
    speakers = {}
    for key, entry in data.entries.items():
        chapter = key.rpartition("-")[0]
        chapters[chapter].append(entry.read())
        speakers[chapter] = data.speakers[key]
    long = {chapter: np.vstack(parts) for chapter, parts in chapters.items()}
    short = {}
    for chapter, frames in long.items():
        for start in range(0, max(1, len(frames) - _SHORT_FRAMES + 1), _SHORT_FRAMES):
            short[f"{chapter}-{start:07d}"] = frames[start : start + _SHORT_FRAMES]
            speakers[f"{chapter}-{start:07d}"] = speakers[chapter]
    sets = {"10 s": short, "long": long, "few": dict(islice(short.items(), _FEW_TESTS))}
    return {
        name: Dataset(write_features(work / f"tests{number}", tests, {key: speakers[key] for key in tests}))
        for number, (name, tests) in enumerate(sets.items())
    }


def _galleries(experiment: Experiment, work: Path) -> dict[int, Path]:
    """By size: the enrolled speakers, and ever more background ones."""
    parts = [Dataset(experiment.features(name).require()) for name in ("enroll", "train")]
    data = Dataset(relist(work / "everyone", [(part, {key: key for key in part.entries}) for part in parts]))
    groups = model_utterances(data.speakers)
    enrolled = {*parts[0].speakers.values()} & {*data.speakers.values()}
    order = sorted(groups, key=lambda speaker: speaker not in enrolled)
    galleries = {}
    for size in np.unique(np.linspace(len(enrolled), len(order), 4).astype(int)).tolist():
        galleries[size] = work / f"models{size}"
        chosen = {speaker: groups[speaker] for speaker in order[:size]}
        Enrolment(data, experiment.ubm_file(experiment.plan.ems[0]), chosen).write(galleries[size], experiment.engine)
    return galleries


class _Study:
    def __init__(self, experiment: Experiment, work: Path) -> None:
        self._experiment = experiment
        self._tests = _test_sets(Dataset(experiment.features("test").require()), work)
        self._galleries = _galleries(experiment, work)
        self._systems = {
            (kind, name, selector): self._measure(kind, name, selector, _N_BEST)
            for kind in _SLIDES
            for selector in ("exact", "hash")
            for name in _SCORERS
        }

    def _measure(self, kind: str, scorer: Any, selector: Any = "exact", top: int = 1, speakers: int = 0) -> _Outcome:
        """Identifies one kind of tests, by default in the largest gallery."""
        engine = self._experiment.engine
        data = self._tests[kind]
        folder = self._galleries[speakers or max(self._galleries)]
        log.info("identifying %d tests by %s, selector=%s", len(data.entries), scorer, selector)
        system = replace(self._experiment.rows[0].system, scorer=scorer, selector=selector)
        gallery = Gallery(store_tables(folder, system, engine).directory, system, engine, top)
        list(rank_utterances(gallery, self._tests["few"], top, engine))  # The tables are read and checked on first use.
        seconds = np.inf
        for _ in range(_PASSES):
            start = working_time()
            answers = Ranking.join(rank_utterances(gallery, data, top, engine))
            seconds = min(seconds, working_time() - start)
        metrics = accuracy(gallery.directory, *answers.as_trials(gallery.speakers), data.speakers, None)
        return _Outcome(metrics["n_best_percent"], 1e3 * seconds / len(data.entries))

    def _cells(self, kind: str, outcome: _Outcome) -> list[str]:
        return outcome.against(self._systems[kind, "gmm", "exact"])

    def accuracy_and_time(self) -> Section:
        rows = []
        for (kind, name, selector), outcome in self._systems.items():
            label = f"{kind}, {name} hash" if selector == "hash" else f"{kind}, {name}"
            slides = _SLIDES[kind] if name == "cascade" else ("-", "-")
            rows.append([label, *self._cells(kind, outcome), *slides])
        counts = " and ".join(f"{len(self._tests[kind].entries)} {kind}" for kind in _SLIDES)
        title = f"Accuracy and time: {max(self._galleries)} speakers, {counts} tests"
        table = Table(["tests, system", *_HEADER, "slides' gain", "slides' loss"], rows)
        return Section(title, table, name="accuracy_and_time")

    def time_against_speakers(self) -> Section:
        sizes = list(self._galleries)
        times = {name: [self._measure("10 s", name, speakers=size).milliseconds for size in sizes] for name in _SCORERS}
        table = Table(["system", *map(str, sizes)], [[name, *(f"{ms:.2f}" for ms in times[name])] for name in times])
        curves = {name: (sizes, times[name]) for name in times}
        figure = line_plot("Time against speakers", "Speakers", "ms per test", curves)
        title = "Milliseconds per 10 s test against the number of speakers"
        return Section(title, table, [figure], name="time_vs_speakers")

    def n_best(self) -> Section:
        curves = {
            f"{kind}, {name}": self._systems[kind, name, "exact"].n_best for kind in _SLIDES for name in ("gmm", "mllr")
        }
        shown = [n for n in _SHORTLISTS if n <= min(map(len, curves.values()))]
        rows = [[name, *(f"{curve[n - 1]:.2f}" for n in shown)] for name, curve in curves.items()]
        table = Table(["tests, system", *(f"N = {n}" for n in shown)], rows)
        ranked = {name: (range(1, len(curve) + 1), curve) for name, curve in curves.items()}
        return Section("N-best accuracy (%)", table, [line_plot("N-best accuracy", "N", "%", ranked)], name="n_best")

    def trade_off(self) -> Section:
        rows = []
        accuracies = {}
        times = {}
        for kind in _SLIDES:
            outcomes = [self._measure(kind, {"name": "cascade", "n_best": n}) for n in _SHORTLISTS]
            rows += [[f"{kind}, {n}", *self._cells(kind, one)] for n, one in zip(_SHORTLISTS, outcomes, strict=True)]
            accuracies[kind] = _SHORTLISTS, [outcome.n_best[0] for outcome in outcomes]
            times[kind] = _SHORTLISTS, [outcome.milliseconds for outcome in outcomes]
        figures = [
            line_plot("Accuracy against N", "N", "%", accuracies, log_x=True),
            line_plot("Time against N", "N", "ms per test", times, log_x=True),
        ]
        return Section("The cascade's trade-off in N", Table(["tests, N", *_HEADER], rows), figures, name="trade_off")


def sections(experiment: Experiment, results: Sequence[Metrics]) -> list[Section]:
    with tempfile.TemporaryDirectory(dir=experiment.output) as folder:
        study = _Study(experiment, Path(folder))
        return [study.accuracy_and_time(), study.time_against_speakers(), study.n_best(), study.trade_off()]
