"""The self-contained HTML report, and the table and plot that compare systems."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speakerlib.data.names import display_name
from speakerlib.reporting import plots
from speakerlib.reporting.tables import Metrics, Table, breakdown_table, results_table
from speakerlib.runtime.files import atomic_file, write_text

_MOST_HISTOGRAMS = 8


@dataclass(frozen=True)
class Section:
    title: str
    table: Table | None = None
    figures: Sequence[Any] = ()
    text: str = ""
    name: str = ""  # If given, the table and figures are saved as files too.


def _timed(results: Sequence[Metrics]) -> list[Metrics]:
    return [metrics for metrics in results if "seconds" in metrics and "eer_percent" in metrics]


def _method(metrics: Metrics) -> str:
    text = (
        f"The DCF is normalised, with P_target = {metrics['p_target']:g}, C_miss = {metrics['c_miss']:g} and "
        f"C_fa = {metrics['c_fa']:g}. The interval comes from resampling speakers."
    )
    if "system" in metrics:
        text += " Cllr and actDCF use calibrations that were fitted on other speakers or recordings."
    return text


def _hardest_trials(metrics: Metrics) -> Section:
    rows = [
        [display_name(model), display_name(utterance), truth, f"{score:.3f}"]
        for model, utterance, truth, score in metrics["worst_trials"]
    ]
    return Section(f"Hardest trials for {metrics['label']}", Table(["model", "utterance", "truth", "score"], rows))


def _standard_sections(results: Sequence[Metrics]) -> list[Section]:
    verified = [metrics for metrics in results if "det" in metrics]
    identified = [metrics for metrics in results if "n_best_percent" in metrics.get("identification", {})]
    figures = []
    if verified:
        figures.append(plots.det_curves(verified))
    if identified:
        figures.append(plots.n_best_curves(identified))
    if timed := _timed(results):
        figures.append(plots.error_against_time(timed))
    if not verified:
        return [Section("Systems", results_table(results), figures)]

    sections = [Section("Systems", results_table(results), figures, _method(verified[0]))]
    if breakdown := breakdown_table(verified):
        sections.append(Section("EER (%) by sex and test duration", breakdown))
    histograms = [plots.score_histogram(metrics) for metrics in verified[:_MOST_HISTOGRAMS]]
    return [*sections, Section("Score histograms", figures=histograms), _hardest_trials(verified[0])]


def _data_url(figure: Any) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(plots.rendered(figure, "svg")).decode()


def write_report(
    path: Path, title: str, results: Sequence[Metrics], notes: Sequence[str] = (), sections: Sequence[Section] = ()
) -> None:
    """One page, on which the given sections come before the standard ones."""
    from jinja2 import StrictUndefined, Template

    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    template = Template(source, autoescape=True, trim_blocks=True, undefined=StrictUndefined)
    sections = [*sections, *_standard_sections(results)]
    page = template.render(title=title, notes=notes, sections=sections, data_url=_data_url)
    with atomic_file(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))  # A file's name need not be UTF-8.


def write_comparison(folder: Path, results: Sequence[Metrics], sections: Sequence[Section] = ()) -> None:
    """results.csv and error_vs_time.png, and the files of the named sections."""
    write_text(folder / "results.csv", results_table(results).as_csv())
    if timed := _timed(results):
        _write_png(folder / "error_vs_time.png", plots.error_against_time(timed))
    for section in sections:
        if not section.name:
            continue
        if section.table:
            write_text(folder / f"{section.name}.csv", section.table.as_csv())
        for number, figure in enumerate(section.figures, 1):
            name = section.name if number == 1 else f"{section.name}_{number}"
            _write_png(folder / f"{name}.png", figure)


def _write_png(path: Path, figure: Any) -> None:
    with atomic_file(path) as stream:
        stream.write(plots.rendered(figure, "png"))
