"""The points of a sweep, and the table that compares them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from speakerlib.errors import require
from speakerlib.pipeline.cache import SWEEP
from speakerlib.pipeline.experiment import Experiment
from speakerlib.pipeline.results import Metrics, measure
from speakerlib.pipeline.stages import TO_SCORES
from speakerlib.reporting.report import write_comparison
from speakerlib.reporting.tables import results_table
from speakerlib.runtime.files import fingerprint


class Point(NamedTuple):
    settings: list[str]  # Each as key=value.
    results: list[Metrics]
    error: str | None = None


def point_name(settings: Sequence[str], paths: object) -> str:
    """Readable, and different for every setting that can change a result."""
    telling = [word for word in settings if not word.startswith(("recipe=", "nj=", "engine"))]
    readable = re.sub(r"[^\w.,=@+-]", "_", ",".join(telling))[:160]
    return f"{readable}-{fingerprint(settings, paths)[:6]}".lstrip("-.")


def run_point(experiment: Experiment) -> list[Metrics]:
    """A point is measured, but has no report or model directory of its own."""
    for stage in TO_SCORES:
        stage(experiment)
    return measure(experiment)


def compare(points: Sequence[Point], root: Path) -> None:
    """Writes and prints the table. Points that failed are an error afterwards."""
    common = set.intersection(*(set(point.settings) for point in points))
    results = []
    failures = []
    for point in points:
        swept = [word for word in point.settings if word not in common]
        if point.error:
            failures.append(f"{' '.join(swept)}: {point.error}")
        shown = [word for word in swept if not word.startswith("scorer=")]
        results += [metrics | {"label": " ".join([metrics["label"], *shown])} for metrics in point.results]
    if results:
        folder = root / SWEEP
        write_comparison(folder, results)
        print(results_table(results).as_text())
        print(f"\nTable and plot: {folder / 'results.csv'}, {folder / 'error_vs_time.png'}")
    require(not failures, f"{len(failures)} of {len(points)} points failed; {'; '.join(failures[:3])}")
