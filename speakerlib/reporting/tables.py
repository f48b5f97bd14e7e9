"""Tables of results, for the terminal, CSV, LaTeX and Markdown."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from speakerlib.errors import printable
from speakerlib.evaluation.significance import LEVEL, paired_difference
from speakerlib.runtime.files import write_text

Metrics = Mapping[str, Any]

_NO_VALUE = "-"
_OPERATING_POINT = (
    r"DCF at $P_\mathrm{{target}} = {p_target:g}$, $C_\mathrm{{miss}} = {c_miss:g}$, $C_\mathrm{{fa}} = {c_fa:g}$"
)
# Spreadsheets skip blanks before a formula, and some accept the full-width forms of its first character.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\u200b-\u200f\u2060\ufeff]*[-=+@\uff0d\uff1d\uff0b\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[*"}  # They would join the command that ends the row above.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
)


def _latex_text(cell: str) -> str:
    if cell == _NO_VALUE:
        return "--"
    return re.sub(r"([-,])(?=\1)", r"\1{}", printable(cell).translate(_LATEX))  # Doubled, they form other signs.


def spreadsheet_text(cell: str) -> str:
    """Returns a cell of a CSV or TSV file, with an apostrophe before what a spreadsheet would run as a formula."""
    is_formula = _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell)
    return "'" + printable(cell) if is_formula else printable(cell)


def delimited(lines: Iterable[Iterable[str]], **dialect: Any) -> str:
    """Returns the lines as CSV, or in another dialect of Python's csv module."""
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(lines)
    return text.getvalue()


def write_csv(path: Path, text: str) -> None:
    """Writes CSV text. Excel reads accents rightly only after a byte-order mark, which plain ASCII does not need."""
    write_text(path, text if text.isascii() else "\ufeff" + text)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # Those that come before the figures, and are aligned left.
    latex_note: str = ""  # A line below the table, which is not escaped.

    @property
    def alignments(self) -> list[str]:
        return ["left" if column < self.text_columns else "right" for column in range(len(self.header))]

    def as_text(self) -> str:
        lines = [[printable(cell) for cell in line] for line in (self.header, *self.rows)]
        return self._laid_out(lines, tablefmt="plain")

    def as_markdown(self) -> str:
        lines = [[printable(cell).replace("|", r"\|") for cell in line] for line in (self.header, *self.rows)]
        return self._laid_out(lines, tablefmt="pipe", headers="firstrow")

    def as_csv(self) -> str:
        lines = (self.header, *self.rows)
        return delimited(["" if cell == _NO_VALUE else spreadsheet_text(cell) for cell in line] for line in lines)

    def as_latex(self) -> str:
        """Returns a tabular, without the columns that have no value in any row."""
        empty = [set(cells) <= {"", _NO_VALUE} for cells in zip(*self.rows, strict=True)]
        kept = [column for column in range(len(self.header)) if not (self.rows and empty[column])]
        lines = (self.header, *self.rows)
        header, *rows = (" & ".join(_latex_text(line[column]) for column in kept) + r" \\" for line in lines)
        columns = "".join(self.alignments[column][0] for column in kept)
        opening = [r"% Needs \usepackage{booktabs}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
        note = [rf"\multicolumn{{{len(kept)}}}{{l}}{{\footnotesize {self.latex_note}}} \\"] if self.latex_note else []
        return "\n".join([*opening, header, r"\midrule", *rows, r"\bottomrule", *note, r"\end{tabular}", ""])

    def _laid_out(self, lines: list[list[str]], **style: Any) -> str:
        from tabulate import tabulate

        return tabulate(lines, colalign=self.alignments if self.rows else None, disable_numparse=True, **style)


_COLUMNS: dict[str, Callable[[Metrics], str]] = {
    "system": lambda m: m["label"],
    "Gaussians": lambda m: str(m["num_gauss"]),
    "norm": lambda m: m["system"]["norm"],
    "EER %": lambda m: f"{m['eer_percent']:.2f}",
    "95% interval": lambda m: "{:.1f} to {:.1f}".format(*m["eer_interval_percent"]),
    "raw EER %": lambda m: f"{m['raw_eer_percent']:.2f}",
    "minDCF": lambda m: f"{m['min_dcf']:.3f}",
    "actDCF": lambda m: f"{m['act_dcf']:.3f}",
    "Cllr": lambda m: f"{m['cllr']:.3f}",
    "minCllr": lambda m: f"{m['min_cllr']:.3f}",
    "identified %": lambda m: f"{m['identification']['accuracy_percent']:.1f}",
    "trials": lambda m: str(m["trials"]),
    "seconds": lambda m: f"{m['seconds']:.3f}",
    "MiB": lambda m: f"{m['model_bytes'] / 2**20:.1f}",
}


def with_norms_named(results: Sequence[Metrics]) -> list[Metrics]:
    """Returns the results, in which the normalised systems say so in their labels unless all are normalised alike."""
    norms = [metrics.get("system", {}).get("norm", "none") for metrics in results]
    named = []
    for metrics, norm in zip(results, norms, strict=True):
        is_said = norm in re.split("[_ =]", metrics["label"])
        if len(set(norms)) > 1 and norm != "none" and not is_said:
            metrics = {**metrics, "label": f"{metrics['label']} norm={norm}"}
        named.append(metrics)
    return named


def results_table(results: Sequence[Metrics]) -> Table:
    """Returns one row per system, with the columns that any of them has."""

    def cell(column: str, metrics: Metrics) -> str:
        try:
            return _COLUMNS[column](metrics)
        except KeyError:
            return _NO_VALUE

    header = [column for column in _COLUMNS if any(cell(column, metrics) != _NO_VALUE for metrics in results)]
    rows = [[cell(column, metrics) for column in header] for metrics in results]
    points = dict.fromkeys(_OPERATING_POINT.format_map(metrics) for metrics in results if "p_target" in metrics)
    return Table(header, rows, latex_note="; ".join(points))


def differences_table(results: Sequence[Metrics]) -> Table | None:
    """Returns a row for each pair of systems on the same trials, with the lower EER first, or None if there is none."""
    verified = sorted((one for one in results if "trials_digest" in one), key=lambda one: one["eer_percent"])
    rows = []
    for lower, higher in combinations(verified, 2):
        if lower["trials_digest"] != higher["trials_digest"]:
            continue
        cells = [f"{higher['eer_percent'] - lower['eer_percent']:.2f}", _NO_VALUE, _NO_VALUE, "too few speakers"]
        if difference := paired_difference(higher, lower):
            points, margin, p_value = difference
            interval = f"{points - margin:.2f} to {points + margin:.2f}"
            cells[1:] = interval, f"{p_value:.3f}" if p_value >= 0.001 else "<0.001", "yes" if p_value < LEVEL else "no"
        rows.append([lower["label"], higher["label"], *cells])
    header = ["system", "against", "EER lower by", "95% interval", "p", "more than chance"]
    return Table(header, rows, text_columns=2) if rows else None


def breakdown_table(results: Sequence[Metrics]) -> Table | None:
    """Returns the EERs by sex and by test duration."""
    breakdowns = [{**metrics.get("by_sex", {}), **metrics.get("by_duration", {})} for metrics in results]
    subsets = {name: subset for name, subset in breakdowns[0].items() if all(name in other for other in breakdowns)}
    if len(subsets) < 2:
        return None
    rows = [
        [metrics["label"], *(f"{breakdown[name]['eer_percent']:.2f}" for name in subsets)]
        for metrics, breakdown in zip(results, breakdowns, strict=True)
    ]
    if len({metrics["trials"] for metrics in results}) == 1:
        rows.append(["(trials)", *(str(subset["trials"]) for subset in subsets.values())])
    return Table(["system", *subsets], rows)
