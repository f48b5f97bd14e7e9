"""The experiments of Sarkar, Umesh and Rath, "Computationally Efficient Speaker Identification for Large
Population Tasks using MLLR and Sufficient Statistics", beside the slides' own figures.

The gallery holds the enrolled and the background speakers. A long test is a chapter's utterances joined,
and the short tests are 10 s pieces of those.
"""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.data.dataset import Dataset
from speakerlib.data.writing import relist, write_features
from speakerlib.kernels.jit import working_time
from speakerlib.pipeline.experiment import Experiment
from speakerlib.reporting.plots import line_plot
from speakerlib.reporting.report import Section
from speakerlib.reporting.tables import Metrics, Table
from speakerlib.search.conversion import store_tables
from speakerlib.search.gallery import Gallery
from speakerlib.search.scoring import Ranking, accuracy, identify
from speakerlib.training.enrolment import Enrolment, model_utterances

_SHORT_FRAMES = 1000
_N_BEST = 20
_SHORTLISTS = (1, 2, 5, 10, 20, 50)
# With N = 20 and 306 speakers of NIST 2004: the gain in speed over the GMM, and the loss of accuracy.
_SLIDES = {"10 s": ("6.08", "0.86"), "long": ("3.16", "1.04")}


@dataclass(frozen=True)
class _Outcome:
    n_best: list[float]
    milliseconds: float  # Per test.

    def against(self, gmm: "_Outcome") -> list[str]:
        gain, loss = gmm.milliseconds / self.milliseconds, gmm.n_best[0] - self.n_best[0]
        return [f"{self.n_best[0]:.2f}", f"{self.milliseconds:.2f}", f"{gain:.2f}", f"{loss:.2f}"]


def _test_sets(data: Dataset, work: Path) -> dict[str, Dataset]:
    chapters, speakers = defaultdict(list), {}
    for key, entry in data.entries.items():
        chapters[key.rpartition("-")[0]].append(entry.read())
        speakers[key.rpartition("-")[0]] = data.speakers[key]
    long = {chapter: np.vstack(parts) for chapter, parts in chapters.items()}
    short = {
        f"{chapter}-{start:07d}": frames[start : start + _SHORT_FRAMES]
        for chapter, frames in long.items()
        for start in range(0, max(1, len(frames) - _SHORT_FRAMES + 1), _SHORT_FRAMES)
    }
    return {
        "10 s": Dataset(
            write_features(work / "short", short, {key: speakers[key.rpartition("-")[0]] for key in short})
        ),
        "long": Dataset(write_features(work / "long", long, speakers)),
    }


def _galleries(experiment: Experiment, work: Path) -> dict[int, Path]:
    """By size: the enrolled speakers, and ever more background ones."""
    parts = [Dataset(experiment.features(name).require()) for name in ("enroll", "train")]
    data = Dataset(relist(work / "everyone", [(part, {key: key for key in part.entries}) for part in parts]))
    groups, enrolled = model_utterances(data.speakers), {*parts[0].speakers.values()} & {*data.speakers.values()}
    order, galleries = sorted(groups, key=lambda speaker: speaker not in enrolled), {}
    for size in np.unique(np.linspace(len(enrolled), len(order), 4).astype(int)).tolist():
        galleries[size] = work / f"models{size}"
        chosen = {speaker: groups[speaker] for speaker in order[:size]}
        Enrolment(data, experiment.ubm_file(experiment.plan.ems[0]), chosen).write(galleries[size], experiment.engine)
    return galleries


def sections(experiment: Experiment, results: Sequence[Metrics]) -> list[Section]:
    engine = experiment.engine

    def measure(models: Path, data: Dataset, scorer: Any, selector: str = "exact", top: int = 1) -> _Outcome:
        system = replace(experiment.rows[0].system, scorer=scorer, selector=selector)  # type: ignore[arg-type]
        gallery = Gallery(store_tables(models, system, engine).models, system, engine, top)
        seconds = []
        for _ in range(2):
            start = working_time()
            answers = Ranking.join(identify(gallery, data, top, engine))
            seconds.append(working_time() - start)
        metrics = accuracy(gallery.models, *answers.as_trials(gallery.speakers), data.speakers, None)
        return _Outcome(metrics["n_best_percent"], 1e3 * min(seconds) / len(data.entries))

    with tempfile.TemporaryDirectory(dir=experiment.output) as folder:
        tests, galleries = (
            _test_sets(Dataset(experiment.features("test").require()), Path(folder)),
            _galleries(experiment, Path(folder)),
        )
        everyone, names = galleries[max(galleries)], ("gmm", "mllr", "cascade")
        systems = {
            (kind, name, selector): measure(everyone, data, name, selector, _N_BEST)
            for kind, data in tests.items()
            for selector in ("exact", "sq")
            for name in names
        }
        growth = {
            name: [measure(models, tests["10 s"], name).milliseconds for models in galleries.values()] for name in names
        }
        shortlists = {
            (kind, size): measure(everyone, data, {"name": "cascade", "n_best": size})
            for kind, data in tests.items()
            for size in _SHORTLISTS
        }

    header = ["accuracy %", "ms per test", "gain over gmm", "loss, points"]
    main = [
        [
            f"{kind}, {name}{' sq' * (selector == 'sq')}",
            *outcome.against(systems[kind, "gmm", "exact"]),
            *(_SLIDES[kind] if name == "cascade" else "--"),
        ]
        for (kind, name, selector), outcome in systems.items()
    ]
    curves = {
        f"{kind}, {name}": outcome.n_best
        for (kind, name, selector), outcome in systems.items()
        if selector == "exact" and name != "cascade"
    }
    shown = [n for n in _SHORTLISTS if n <= min(map(len, curves.values()))]
    trade_off = {kind: [shortlists[kind, size] for size in _SHORTLISTS] for kind in tests}
    counts = " and ".join(f"{len(data.entries)} {kind}" for kind, data in tests.items())
    return [
        Section(
            f"Accuracy and time: {max(galleries)} speakers, {counts} tests",
            Table(["tests, system", *header, "slides' gain", "slides' loss"], main),
            name="accuracy_and_time",
        ),
        Section(
            "Milliseconds per 10 s test against the number of speakers",
            Table(
                ["system", *map(str, galleries)],
                [[name, *(f"{ms:.2f}" for ms in times)] for name, times in growth.items()],
            ),
            [
                line_plot(
                    "Time against speakers",
                    "Speakers",
                    "ms per test",
                    {name: (list(galleries), times) for name, times in growth.items()},
                )
            ],
            name="time_vs_speakers",
        ),
        Section(
            "N-best accuracy (%)",
            Table(
                ["tests, system", *(f"N = {n}" for n in shown)],
                [[name, *(f"{curve[n - 1]:.2f}" for n in shown)] for name, curve in curves.items()],
            ),
            [
                line_plot(
                    "N-best accuracy",
                    "N",
                    "%",
                    {name: (range(1, len(curve) + 1), curve) for name, curve in curves.items()},
                )
            ],
            name="n_best",
        ),
        Section(
            "The cascade's trade-off in N",
            Table(
                ["tests, N", *header],
                [[f"{kind}, {n}", *o.against(systems[kind, "gmm", "exact"])] for (kind, n), o in shortlists.items()],
            ),
            [
                line_plot(
                    title,
                    "N",
                    unit,
                    {kind: (_SHORTLISTS, [*map(value, group)]) for kind, group in trade_off.items()},
                    log_x=True,
                )
                for title, unit, value in (
                    ("Accuracy against N", "%", lambda outcome: outcome.n_best[0]),
                    ("Time against N", "ms per test", lambda outcome: outcome.milliseconds),
                )
            ],
            name="trade_off",
        ),
    ]
