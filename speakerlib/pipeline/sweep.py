"""The points of a sweep, and the table that compares them."""

import re
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from speakerlib.errors import require
from speakerlib.pipeline.experiment import Experiment
from speakerlib.pipeline.results import Metrics, describe_data, measure
from speakerlib.pipeline.stages import TO_SCORES
from speakerlib.reporting.report import (
    PAGE,
    REPORT_FILES,
    TABLE,
    Report,
    counted,
    require_room_for_report,
    write_report,
)
from speakerlib.reporting.tables import Table, results_table, with_norms_named
from speakerlib.runtime.files import fingerprint
from speakerlib.store.cache import SWEEP


class Point(NamedTuple):
    settings: list[str]  # Each as key=value.
    results: list[Metrics]
    data: str = ""  # What they were measured on.
    error: str | None = None


def point_name(settings: Sequence[str], paths: object) -> str:
    """Returns a readable name for a point's folder, which differs for every setting that can change a result."""
    telling = [word for word in settings if not word.startswith(("recipe=", "nj=", "engine"))]
    readable = re.sub(r"[^\w.,=@+-]", "_", ",".join(telling))[:160]
    return f"{readable}-{fingerprint(settings, paths)[:6]}".lstrip("-.")


def run_point(experiment: Experiment, settings: list[str]) -> Point:
    """Runs and measures one point, which gets no report or model directory of its own."""
    for stage in TO_SCORES:
        stage(experiment)
    return Point(settings, measure(experiment), describe_data(experiment))


def _keep_earlier_report(folder: Path, new_table: Table) -> None:
    """Copies the last sweep's report to earlier/1, earlier/2 and so on, unless its table is the same as the new one."""
    require_room_for_report(folder)
    table = folder / TABLE
    if not table.is_file() or table.read_bytes().decode("utf-8-sig") == new_table.as_csv():
        return
    candidates = (folder / "earlier" / str(number) for number in count(1))
    archive = next(path for path in candidates if not path.exists())
    archive.mkdir(parents=True)
    for name in REPORT_FILES:
        if (folder / name).is_file():
            shutil.copy(folder / name, archive)
    print(f"The report of the sweep before this one is now in {archive}\n")


def compare(points: Sequence[Point], root: Path, command: str) -> None:
    """Writes the report and prints its table. Points that failed are an error afterwards."""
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
        data = "; ".join(dict.fromkeys(point.data for point in points if point.data))
        notes = [f"This point failed: {failure}" for failure in failures]
        rows = with_norms_named(results)
        table = results_table(rows)
        _keep_earlier_report(folder, table)
        write_report(folder, Report(f"A sweep of {counted(len(points), 'point')}", data, command, rows, notes=notes))
        print(table.as_text())
        print(f"\nReport: {folder / PAGE}\nIts table and plots lie beside it, as CSV, LaTeX, PDF and PNG.")
    require(not failures, f"{len(failures)} of {len(points)} points failed; {'; '.join(failures[:3])}")
