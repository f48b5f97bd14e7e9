"""Works out, from its first lines, how a trial list or a score file is laid out.

The lines are split by each usual separator. Their columns are those that a header names, or else those of one of the
known layouts in fields.py. The layout that fits the most lines is taken.
"""

import csv
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from speakerlib.kaldi import headers
from speakerlib.kaldi.fields import Columns, Kind, Row, named_columns
from speakerlib.kaldi.headers import Rows

_SIDES = ("a", "b")  # Of a telephone call.
SEPARATOR_NAMES = {"\t": "tabs", None: "spaces", ",": "commas", ";": "semicolons", " ": "spaces"}


@dataclass(frozen=True)
class Layout:
    separator: str | None  # None is any white space, with no quoting.
    columns: Columns
    width: int  # With the columns that are ignored.
    first_line: int  # Below any title and header.
    decimal_comma: bool
    opposite_name: str | None  # A heading by which a true label would mean nontarget.


def csv_reader(lines: Sequence[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def trimmed(cells: Row) -> Row:
    """Returns the cells without spaces around them, and without the empty ones at the end."""
    row = [cell.strip() for cell in cells]
    while row and not row[-1]:
        row.pop()
    return row


def find_layout(lines: dict[int, str], kind: Kind, known: Container[str]) -> Layout:
    """`lines` are the first that are not blank, by their numbers. `known` holds the ids of the data."""
    text = "".join(lines.values())
    separators = [separator for separator in ("\t", None, ",", ";") if not separator or separator in text]
    if '"' in text:
        separators.append(" ")
    tables = {separator: _split(lines, separator) for separator in separators}
    # If nothing fits, the error is to speak of the separator that splits the most lines.
    separators.sort(key=lambda separator: sum(len(row) == 1 for row in tables[separator].values()))
    guesses = [_best_guess(separator, tables[separator], kind, known) for separator in separators]
    return max(guesses, key=_Guess.fit).layout(lines)


def _split(lines: dict[int, str], separator: str | None) -> Rows:
    rows = {}
    for number, line in lines.items():
        try:
            rows[number] = trimmed(next(csv_reader([line], separator))) if separator else line.split()
        except csv.Error:
            rows[number] = [line]
    return {number: row for number, row in rows.items() if row}


def _best_guess(separator: str | None, rows: Rows, kind: Kind, known: Container[str]) -> "_Guess":
    """Returns the columns that the header names, or else the known layout that fits the most rows."""
    if header := headers.find_header(rows, kind, known):
        columns = named_columns(rows[header], kind)
        return _Guess(separator, rows, kind, known, columns, header, is_named=True).with_value()
    last_row = next(reversed(rows.values()), [])
    margin = next((column for column, cell in enumerate(last_row) if cell), 0)  # A sheet's empty first columns.
    if headers.has_row_numbers(rows, kind):
        header, margin = min(rows), 1
    guesses = []
    for layout in kind.layouts:
        columns = {field: column for column, field in enumerate(layout.split(), margin)}
        guess = _Guess(separator, rows, kind, known, columns, header, is_named=False)
        if guess.data or "truth" not in columns:
            guesses.append(guess)
    return max(guesses, key=lambda guess: (len(guess.data), guess.known_ids()))


@dataclass(frozen=True)
class _Guess:
    """The first lines, as they read with one separator and one order of columns."""

    separator: str | None
    rows: Rows
    kind: Kind
    known: Container[str]
    columns: Columns
    header: int  # Its line, or 0.
    is_named: bool  # Whether the header gave the columns.

    @cached_property
    def data(self) -> Rows:
        """Returns the ids and the value of each row that fits."""
        fitting = [number for number, row in self.rows.items() if number > self.header and self._fits(row)]
        return {number: self._cells(self.rows[number], "model", "utterance", self.kind.value) for number in fitting}

    def _cells(self, row: Row, *fields: str) -> Row:
        """Returns the row's cells for those of the fields that it has."""
        return [row[self.columns[field]] for field in fields if self.columns.get(field, len(row)) < len(row)]

    def _fits(self, row: Row) -> bool:
        width = max(self.columns.values()) + 1
        if len(row) < width or not all(self._cells(row, "model", "utterance")):
            return False
        cells = {field: row[column] for field, column in self.columns.items()}
        is_value = self.kind.is_value
        if self.kind.value in cells and not is_value(cells[self.kind.value]):
            return False
        if self.is_named:
            return True
        if "side" in cells and cells["side"].lower() not in _SIDES:
            return False
        match list(cells)[-2:]:
            case ["score", "truth"]:  # Other words there, such as yes and no, may be the system's own decisions.
                return cells["truth"].lower() in ("target", "nontarget")
            case ["truth", "score"]:  # Two numbers may be two scores, or one that was split at its decimal comma.
                is_clear = not is_value(cells["truth"]) or (cells["truth"].isdigit() and not cells["score"].isdigit())
                return is_clear and len(row) == width
            case [_, "score"]:  # More columns may follow, but a second score would leave in doubt which is meant.
                return len(row) == width or not is_value(row[width])
            case [_, "label"]:
                return True
        return len(row) == width

    def with_value(self) -> "_Guess":
        """Returns a guess whose values, under a name that we do not know, are in the only column that holds any."""
        if self.kind.value in self.columns:
            return self
        names = self.rows[self.header]
        unused = [column for column, name in enumerate(names) if name and column not in self.columns.values()]
        options = [replace(self, columns=self.columns | {self.kind.value: column}) for column in unused]
        options = [option for option in options if 2 * len(option.data) > len(self.data)]
        return options[0] if len(options) == 1 else self

    def known_ids(self) -> int:
        return sum(key in self.known for row in self.data.values() for key in row[:2])

    def fit(self) -> tuple[int, bool, bool, int]:
        """Returns the number of ids that carry no stray separator or quote. The other three settle a tie."""
        ids = [key for row in self.data.values() for key in row[:2]]
        clean_ids = sum(key in self.known or key == key.strip('",;') for key in ids)
        has_values = self.kind.value in self.columns and bool(ids)
        return clean_ids, has_values, self.is_named, self.known_ids()

    def _below(self, line: int) -> list[Row]:
        return [row for number, row in self.data.items() if number > line]

    @cached_property
    def _top(self) -> Rows:
        """Returns the rows down to the first that fits, which may itself be a header, as "left right same" is."""
        first_fitting = min(self.data, default=0)
        return {number: row for number, row in self.rows.items() if number <= first_fitting}

    def _first_line(self, lines: dict[int, str]) -> int:
        data = self._below(0)
        if self.header and not self.is_named:
            return self.header + 1
        if self.header:  # A header below the first data is a wrong line.
            above = [number for number, row in self.rows.items() if number < self.header and self._fits(row)]
            return next((number for number in above if self._is_like(self.rows[number], data)), self.header + 1)
        for number, row in self._top.items():
            cells = self._cells(row, "model", "utterance", self.kind.value)
            is_whole = len(row) > max(self.columns.values())
            if is_whole and headers.is_vague_header(cells, self._below(number), self.kind, self.known):
                return number + 1
        for number, row in self._top.items():
            words = re.findall(r'[^\s,;"]+', lines[number])  # Its separator may be the mistake.
            if number in self.data or self._is_like(row, data) or self._is_like(words, data):
                return number
        return 1

    def _is_like(self, row: Row, data: list[Row]) -> bool:
        return headers.is_like_the_data(self._cells(row, "model", "utterance"), data, self.known)

    def _opposite_name(self) -> str | None:
        for number, row in self._top.items():
            for heading in self._cells(row, "label"):
                if headers.means_the_opposite(heading, self._below(number)):
                    return heading
        return None

    def layout(self, lines: dict[int, str]) -> Layout:
        separator = self.separator
        widths = [len(self.rows[number]) for number in self.data] or [max(self.columns.values()) + 1]
        width = max(*widths, len(self.rows.get(self.header, []))) if separator else widths[0]
        scores = "".join(row[2] for row in self.data.values() if "score" in self.columns)
        decimal_comma = bool(separator) and "," in scores and "." not in scores
        # Plain tabs are read as white space, which is the fastest. Ignored columns might later be empty or hold spaces.
        is_plain = all(self.rows[number] == lines[number].split() for number in (self.header, *self.data) if number)
        if separator == "\t" and is_plain and width <= len(self.columns) and not decimal_comma:
            separator = None
        return Layout(separator, self.columns, width, self._first_line(lines), decimal_comma, self._opposite_name())
