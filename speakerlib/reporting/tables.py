"""Tables of results, for the terminal, CSV, Markdown and HTML."""

import csv
import html
import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Metrics = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def _padded(self) -> list[list[str]]:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return [
            [cell.rjust(widths[i]) if i else cell.ljust(widths[i]) for i, cell in enumerate(line)] for line in lines
        ]

    def as_text(self) -> str:
        return "\n".join("  ".join(line) for line in self._padded())

    def as_markdown(self) -> str:
        lines = [self.header, ["---"] + ["---:"] * (len(self.header) - 1), *self.rows]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def as_csv(self) -> str:
        """A quote keeps spreadsheets from running a cell as a formula."""
        text = io.StringIO()
        for line in [self.header, *self.rows]:
            cells = ["" if cell == "-" else cell for cell in line]
            csv.writer(text).writerow("'" * bool(re.match(r"[=+@\t\r]|-(?![\d.]+$)", cell)) + cell for cell in cells)
        return text.getvalue()

    def as_html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

        rows = row(self.header, "th") + "".join(row(cells, "td") for cells in self.rows)
        return f"<div class=scroll><table>\n{rows}</table></div>"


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


def results_table(results: Sequence[Metrics]) -> Table:
    """One row per system, with the columns that any of them has."""

    def cell(column: str, metrics: Metrics) -> str:
        try:
            return _COLUMNS[column](metrics)
        except KeyError:
            return "-"

    header = [column for column in _COLUMNS if any(cell(column, metrics) != "-" for metrics in results)]
    return Table(header, [[cell(column, metrics) for column in header] for metrics in results])


def breakdown_table(results: Sequence[Metrics]) -> Table | None:
    """EER by sex and by test duration."""
    parts = [{**metrics.get("by_sex", {}), **metrics.get("by_duration", {})} for metrics in results]
    if not parts[0]:
        return None
    rows = [
        [m["label"], *(f"{part[name]['eer_percent']:.2f}" for name in parts[0])]
        for m, part in zip(results, parts, strict=True)
    ]
    return Table(["system", *parts[0]], [*rows, ["(trials)", *(str(part["trials"]) for part in parts[0].values())]])
