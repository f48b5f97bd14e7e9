"""The self-contained HTML report, and the table and plot that compare systems."""

import base64
import html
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


def _standard_sections(results: Sequence[Metrics]) -> list[Section]:
    measured = [metrics for metrics in results if "det" in metrics]
    identified = [metrics for metrics in results if "n_best_percent" in metrics.get("identification", {})]
    figures = [
        plot(shown)
        for plot, shown in (
            (plots.det_curves, measured),
            (plots.n_best_curves, identified),
            (plots.error_against_time, _timed(results)),
        )
        if shown
    ]
    if not measured:
        return [Section("Systems", results_table(results), figures)]
    first = measured[0]
    text = (
        f"The DCF is normalised, with P_target = {first['p_target']:g}, C_miss = {first['c_miss']:g} and "
        f"C_fa = {first['c_fa']:g}. The interval comes from resampling speakers. "
    )
    if "system" in first:
        text += "Cllr and actDCF use calibrations that were fitted on other speakers or recordings."
    sections = [Section("Systems", results_table(results), figures, text)]
    if breakdown := breakdown_table(measured):
        sections.append(Section("EER (%) by sex and test duration", breakdown))
    worst = [
        [display_name(model), display_name(key), kind, f"{score:.3f}"]
        for model, key, kind, score in first["worst_trials"]
    ]
    return [
        *sections,
        Section(
            "Score histograms", figures=[plots.score_histogram(metrics) for metrics in measured[:_MOST_HISTOGRAMS]]
        ),
        Section(f"Hardest trials for {first['label']}", Table(["model", "utterance", "truth", "score"], worst)),
    ]


def _html(section: Section) -> str:
    parts = [f"<h2>{html.escape(section.title)}</h2>", section.table.as_html() if section.table else ""]
    parts += [f"<p>{html.escape(section.text)}</p>"] if section.text else []
    for figure in section.figures:
        image = base64.b64encode(plots.rendered(figure, "svg")).decode()
        parts.append(f'<img alt="{html.escape(figure.axes[0].get_title())}" src="data:image/svg+xml;base64,{image}">')
    return "\n".join(parts)


def write_report(
    path: Path, title: str, results: Sequence[Metrics], notes: Sequence[str] = (), sections: Sequence[Section] = ()
) -> None:
    style = Path(__file__).with_name("report.css").read_text()
    head = (
        f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{html.escape(title)}</title>'
    )
    body = [f"<h1>{html.escape(title)}</h1>", *(f"<p class=note>{html.escape(note)}</p>" for note in notes)]
    body += map(_html, [*sections, *_standard_sections(results)])
    page = "\n".join(['<!doctype html>\n<html lang="en">', head, f"<style>{style}</style>", *body, "</html>\n"])
    write_text(path, page.encode(errors="backslashreplace").decode())


def write_comparison(folder: Path, results: Sequence[Metrics], sections: Sequence[Section] = ()) -> None:
    """results.csv and error_vs_time.png, and the files of the named sections."""
    figures = [plots.error_against_time(_timed(results))] if _timed(results) else []
    for section in (
        Section("", results_table(results), name="results"),
        Section("", None, figures, name="error_vs_time"),
        *sections,
    ):
        if section.table:
            write_text(folder / f"{section.name}.csv", section.table.as_csv())
        for number, figure in enumerate(section.figures):
            with atomic_file(folder / f"{section.name}{f'_{number + 1}' * bool(number)}.png") as stream:
                stream.write(plots.rendered(figure, "png"))
