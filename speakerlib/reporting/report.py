"""The report on some systems: a self-contained page, and its tables and plots as files for a paper."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speakerlib.data.names import display_name
from speakerlib.errors import require
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.reporting import plots
from speakerlib.reporting.pages import write_page
from speakerlib.reporting.tables import (
    Metrics,
    Table,
    breakdown_table,
    differences_table,
    results_table,
    with_norms_named,
    write_csv,
)
from speakerlib.runtime.files import is_own_page, output_folder, require_room, write_json, write_text

PAGE = "report.html"
TABLE = "results.csv"
METRICS = "metrics.json"
# Any report may have these files. The sections of a recipe's study add others.
REPORT_FILES = (PAGE, TABLE, "results.tex", "det.pdf", "det.png", "error_vs_time.pdf", "error_vs_time.png")
_OF_DIFFERENCES = (
    "Differences are in percentage points. Both systems of a pair are measured on the same resamplings of the "
    "speakers. Each pair is tested alone at the 5% level, so among many pairs some may pass by chance."
)
_MOST_HISTOGRAMS = 6
_FEW_TRIALS = 100  # Of the rarer kind.


@dataclass(frozen=True)
class Section:
    title: str
    table: Table | None = None
    figures: Sequence[Any] = ()
    text: str = ""
    name: str = ""  # If given, the table and figures are saved as files too.


@dataclass(frozen=True)
class Report:
    title: str
    data: str  # What was measured on.
    command: str
    results: Sequence[Metrics]
    summary: Sequence[str] = ()  # Paragraphs in plain words, which open the page.
    notes: Sequence[str] = ()
    sections: Sequence[Section] = ()  # They come before the standard ones.


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"


def _explanation(verified: Sequence[Metrics]) -> str:
    first = verified[0]
    fewest = min(min(one["target_trials"], one["trials"] - one["target_trials"]) for one in verified)
    sentences = [
        "Lower is better for the EER and the costs. The equal error rate (EER) is the share of errors at the threshold "
        "where misses and false alarms are equally common, and its interval comes from resampling speakers.",
        f"The detection cost (DCF) is normalised, with P_target = {first['p_target']:g}, C_miss = {first['c_miss']:g} "
        f"and C_fa = {first['c_fa']:g}; minDCF is at the best threshold, and actDCF at the one that those imply.",
        "Cllr and actDCF use calibrations that were fitted on other speakers or recordings."
        if "system" in first
        else "Cllr and actDCF mean something only if the scores are log-likelihood ratios.",
    ]
    if fewest < _FEW_TRIALS:
        sentences.append(f"With only {counted(fewest, 'trial')} of one kind, these figures show little.")
    if not any(metrics["eer_percent"] for metrics in verified):
        sentences.append("The right speakers always scored above the wrong ones, so there is no error curve to draw.")
    return " ".join(sentences)


def _hardest_trials(metrics: Metrics) -> Section:
    rows = [
        [display_name(model), display_name(utterance), truth, f"{score:.3f}" if score > REJECTED else "rejected"]
        for model, utterance, truth, score in metrics["worst_trials"]
    ]
    table = Table(["model", "utterance", "truth", "score"], rows, text_columns=3)
    return Section(f"Hardest trials for {metrics['label']}", table)


def _comparisons(verified: Sequence[Metrics]) -> dict[str, Any]:
    """Returns the plots of all systems that are saved as files too, by name."""
    figures = {}
    if verified:
        figures["det"] = plots.det_curves(verified)
    if timed := [metrics for metrics in verified if "seconds" in metrics]:
        figures["error_vs_time"] = plots.error_against_time(timed)
    return figures


def _standard_sections(results: Sequence[Metrics], table: Table, comparisons: dict[str, Any]) -> list[Section]:
    """Returns the sections that every report has, without the plots that would show nothing."""
    verified = [metrics for metrics in results if "det" in metrics]
    identified = [metrics for metrics in results if "n_best_percent" in metrics.get("identification", {})]
    figures = list(comparisons.values()) if any(metrics["eer_percent"] for metrics in verified) else []
    if any(metrics["identification"]["accuracy_percent"] < 100 for metrics in identified):
        figures.append(plots.n_best_curves(identified))
    if not verified:
        return [Section("Systems", table, figures)]

    figures += map(plots.score_histogram, verified[:_MOST_HISTOGRAMS])
    sections = [Section("Systems", table, figures, _explanation(verified))]
    if differences := differences_table(verified):
        sections.append(Section("Differences between the systems", differences, text=_OF_DIFFERENCES))
    if breakdown := breakdown_table(verified):
        sections.append(Section("EER (%) by sex and test duration", breakdown))
    return [*sections, _hardest_trials(verified[0])]


def _data_url(figure: Any) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(plots.rendered(figure, "svg")).decode()


def require_room_for_report(folder: Path, names: Sequence[str] = REPORT_FILES) -> None:
    """Raises InputError if the folder has a file of one of these names that is not from an earlier report."""
    page = folder / PAGE
    is_users_page = page.is_file() and not is_own_page(page)
    require(not is_users_page, f"this would overwrite {page}, which speakerlib did not write; choose another folder")
    require_room(folder, names, PAGE)


def write_report(folder: Path, report: Report, metrics: Any = None) -> None:
    """Writes the page, its tables as CSV and LaTeX, its plots as PNG and PDF, and any `metrics` as JSON."""
    require_room_for_report(folder, [PAGE])
    with output_folder(folder, PAGE, optional=REPORT_FILES) as staging:
        _write_files(staging, report)
        if metrics is not None:
            write_json(staging / METRICS, metrics)


def _write_files(folder: Path, report: Report) -> None:
    plotted = with_norms_named(report.results)  # A legend has no column for the normalisation.
    comparisons = _comparisons([metrics for metrics in plotted if "det" in metrics])
    tables = {"results": results_table(report.results)}
    figures = dict(comparisons)
    for section in filter(lambda section: section.name, report.sections):
        if section.table:
            tables[section.name] = section.table
        for number, figure in enumerate(section.figures, 1):
            figures[section.name if number == 1 else f"{section.name}_{number}"] = figure
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table.as_csv())
        write_text(folder / f"{name}.tex", table.as_latex())
    for name, figure in figures.items():
        for kind in ("png", "pdf"):
            (folder / f"{name}.{kind}").write_bytes(plots.rendered(figure, kind))
    sections = [*report.sections, *_standard_sections(plotted, tables["results"], comparisons)]
    write_page(folder / PAGE, "report.html", title=report.title, report=report, sections=sections, data_url=_data_url)
