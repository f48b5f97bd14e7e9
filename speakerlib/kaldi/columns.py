"""Long lists with the same fields on every line, read and written by kernels."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np

from speakerlib.errors import InputError, require
from speakerlib.kaldi.fields import Columns, Kind
from speakerlib.kaldi.layout import SEPARATOR_NAMES, Layout, csv_reader, find_layout, trimmed
from speakerlib.kaldi.lists import read_blocks
from speakerlib.kernels import text as kernels
from speakerlib.kernels.buffers import aligned, aligned_copy

_LONGEST_NUMBER = 64
_WRITE_BYTES = 1 << 21
_SAMPLE_LINES = 32  # They decide the layout.
_SAMPLE_LINE_LENGTH = 4096
_FILLED_LINE = re.compile(r'^.*?[^\s,;"].*', re.MULTILINE)
_SWAP_POINT_AND_COMMA = str.maketrans(".,", ",.")
_SPACE = re.compile(r"\s")

Parsed = TypeVar("Parsed")
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # The built-in map, or one that uses threads.
Numbered = tuple[list[str], np.ndarray]  # Distinct words, and each row's place among them.
Lines = tuple[int, str]  # A run of lines, after the number of the first.


@dataclass(frozen=True)
class Block:
    """Some lines. spans[row, column] is a field's start and end in `text`."""

    path: Path
    first_line: int
    columns: Columns
    text: np.ndarray
    spans: np.ndarray

    def where(self, row: int) -> str:
        lines_before = np.count_nonzero(self.text[: self.spans[row, 0, 0]] == ord("\n"))
        return f"{self.path}:{self.first_line + lines_before}"

    def words(self, rows: np.ndarray, column: int) -> list[str]:
        text = self.text.data
        return [str(text[start:end], "utf-8") for start, end in self.spans[rows, column].tolist()]

    def numbered(self, column: int) -> Numbered:
        """Returns the words in the order in which they first come."""
        rows = len(self.spans)
        slots = np.zeros(2 << rows.bit_length(), np.int32)
        places, firsts = np.empty((2, rows), np.int32)
        distinct = kernels.number_words(self.text, self.spans, column, slots, places, firsts)
        return self.words(firsts[:distinct], column), places

    def numbers(self, column: int) -> np.ndarray:
        starts, ends = self.spans[:, column].T
        lengths = ends - starts
        offsets = np.arange(min(lengths.max(), _LONGEST_NUMBER), dtype=np.int32)
        places = np.minimum(starts[:, None] + offsets, ends[:, None])  # Pads each word with the space after it.
        words = self.text[places].view(f"S{len(offsets)}")[:, 0]
        try:
            values = words.astype(np.float64)
        except ValueError:
            values = np.array([_number(word) for word in words])
        wrong = np.flatnonzero(~np.isfinite(values) | (lengths > _LONGEST_NUMBER))
        if len(wrong):
            (word,) = self.words(wrong[:1], column)
            raise InputError(f"{self.where(wrong[0])}: {word[:40]!r} is not a finite number such as -1.25")
        return values


def _number(word: bytes) -> float:
    try:
        return float(word)
    except ValueError:
        return np.nan


def read_columns(
    path: Path, kind: Kind, known: Container[str], parse: Callable[[Block], Parsed], mapped: Map = map
) -> Iterator[Parsed]:
    """Yields what `parse` makes of each block of rows. The file is read once, so it may be a pipe."""
    sample, blocks = _peek(read_blocks(path))
    layout = find_layout(sample, kind, known)
    require(
        not layout.opposite_name,
        f"{path}: the labels are headed {layout.opposite_name!r}, but 1, true and yes stand for a target; "
        "write them as target and nontarget",
    )
    splitter = _Splitter(path, kind, layout)

    def parsed(lines: Lines) -> list[Parsed]:
        block = splitter.split(*lines)
        return [parse(block)] if len(block.spans) else []

    return chain.from_iterable(mapped(parsed, blocks))


def _peek(blocks: Iterator[Lines]) -> tuple[dict[int, str], Iterator[Lines]]:
    """Returns the first lines that are not blank, by their numbers, and the blocks from the first such line on."""
    sample: dict[int, str] = {}
    taken = []
    for number, text in blocks:
        position = 0
        line_number = number
        for line in _FILLED_LINE.finditer(text):
            line_number += text.count("\n", position, line.start())
            position = line.start()
            sample[line_number] = line[0][:_SAMPLE_LINE_LENGTH]
            if len(sample) == _SAMPLE_LINES:
                break
        if sample:
            taken.append((number, text))
        if len(sample) == _SAMPLE_LINES:
            break
    return sample, chain(taken, blocks)


@dataclass(frozen=True)
class _Splitter:
    """Finds the fields of a file's lines. A spreadsheet's rows are first rewritten as plain lines."""

    path: Path
    kind: Kind
    layout: Layout

    def split(self, first: int, lines: str) -> Block:
        if (titles := self.layout.first_line - first) > 0:
            lines = "".join(lines.split("\n", titles)[titles:])
            first += titles
        columns = self.layout.columns
        width = self.layout.width
        plain = lines
        if self.layout.separator:
            plain = self._as_plain_lines(first, lines, self.layout.separator)
            width = len(columns)
            columns = {field: column for column, field in enumerate(columns)}
        if not plain.isascii():
            plain = re.sub(r"[^\S\n]", " ", plain)  # The kernel knows only ASCII's white space.
        encoded = plain.encode()
        text = aligned(len(encoded) + 1, np.uint8)
        text[:-1] = np.frombuffer(encoded, np.uint8)
        text[-1] = ord("\n")
        spans = np.empty((np.count_nonzero(text == ord("\n")), width, 2), np.int32)
        rows = kernels.split_fields(text, width, spans)
        if rows < 0:
            raise self._wrong_line(first, lines, -1 - rows)
        return Block(self.path, first, columns, text, spans[:rows])

    def _as_plain_lines(self, first: int, lines: str, separator: str) -> str:
        """Returns the used cells between spaces, each row on the line where it ended."""
        used = list(self.layout.columns.values())
        score = list(self.layout.columns).index("score") if self.layout.decimal_comma else None
        needed = max(used) + 1
        originals = io.StringIO(lines).readlines()
        plain = [""] * len(originals)
        reader = csv_reader(originals, separator)
        try:
            for row in filter(None, map(trimmed, reader)):
                line = reader.line_num - 1
                if not needed <= len(row) <= self.layout.width:
                    raise self._wrong_line(first, lines, line)
                cells = [row[column] for column in used]
                if not all(cells):
                    empty = used[cells.index("")] + 1
                    raise InputError(f"{self.path}:{first + line}: column {empty} is empty; fill it or delete the row")
                if score is not None:
                    cells[score] = cells[score].translate(_SWAP_POINT_AND_COMMA)
                if _SPACE.search("".join(cells)):  # As in the ids that are made from people's names.
                    cells = [_SPACE.sub(lambda space: quote(space[0]), cell) for cell in cells]
                plain[line] = " ".join(cells)
        except csv.Error as error:
            raise InputError(f"{self.path}:{first + reader.line_num - 1}: the quoting is broken ({error})") from None
        return "\n".join(plain)

    def _wrong_line(self, first: int, lines: str, line: int) -> InputError:
        found = lines.split("\n")[line].strip()[:80]
        separators = SEPARATOR_NAMES[self.layout.separator]
        return InputError(
            f"{self.path}:{first + line}: expected {self.layout.width} fields between {separators} "
            f"({self.kind.usual_line}), found {found!r}"
        )


class Column:
    """Joins the numberings of a column's blocks."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._blocks = [np.empty(0, np.int32)]

    def extend(self, words: list[str], places: np.ndarray) -> None:
        self._blocks.append(np.fromiter(map(self._numbers.__getitem__, words), np.int32, len(words)).take(places))

    def finish(self) -> Numbered:
        return list(self._numbers), np.concatenate(self._blocks)


def score_lines(
    lefts: Sequence[str], rights: Sequence[str], left: np.ndarray, right: np.ndarray, scores: np.ndarray, mapped: Map
) -> Iterator[memoryview]:
    """Yields blocks of the lines "lefts[left[i]] rights[right[i]] scores[i]"."""
    require(
        not len(scores) or max(scores.max(), -scores.min()) < 1e12,
        "a score is beyond 1e12 or not a number, and cannot be written",
    )
    names = aligned_copy(np.frombuffer(" ".join([*lefts, *rights, ""]).encode(), np.uint8), np.uint8)
    ends = np.append(0, np.flatnonzero(names == ord(" ")) + 1)
    longest = 2 * int(np.diff(ends).max(initial=0)) + kernels.NUMBER_WIDTH
    step = _WRITE_BYTES // longest + 1

    def lines(start: int) -> memoryview:
        part = slice(start, start + step)
        left_names = left[part].astype(np.int64)
        right_names = right[part].astype(np.int64) + len(lefts)
        text = aligned(len(left_names) * longest, np.uint8)
        length = kernels.format_scores(names, ends, left_names, right_names, scores[part].astype(np.float64), text)
        return text.data[:length]

    return mapped(lines, range(0, len(scores), step))
