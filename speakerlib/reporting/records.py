"""Answers as a table for programs and spreadsheets."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from speakerlib.errors import printable
from speakerlib.reporting.tables import delimited, spreadsheet_text, write_csv
from speakerlib.runtime.files import write_json, write_text

Row = dict[str, Any]


def _cell(value: Any, blank: str, text: Callable[[str], str]) -> str:
    if value is None:
        return blank
    if isinstance(value, str):
        return text(value)
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def write_records(out: Path, columns: Sequence[str], rows: Sequence[Row]) -> None:
    """Writes JSON or CSV if the name ends so, and otherwise a table with tabs. Control characters become escapes."""

    def lines(blank: str, guarded: Callable[[str], str]) -> list[Sequence[str]]:
        return [columns, *([_cell(row[column], blank, guarded) for column in columns] for row in rows)]

    kind = out.suffix.lower()
    if kind == ".json":
        write_json(out, [{column: row[column] for column in columns} for row in rows])
    elif kind == ".csv":
        write_csv(out, delimited(lines("", spreadsheet_text)))
    elif kind == ".tsv":
        write_text(out, delimited(lines("-", spreadsheet_text), delimiter="\t", lineterminator="\n"))
    else:
        write_text(out, "".join("\t".join(line) + "\n" for line in lines("-", printable)))
