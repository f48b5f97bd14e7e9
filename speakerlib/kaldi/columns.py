"""Long lists with the same fields on every line, read and written by kernels."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from speakerlib.errors import InputError, require
from speakerlib.kaldi.lists import read_blocks
from speakerlib.kernels import text as kernels
from speakerlib.kernels.buffers import aligned, aligned_copy

_LONGEST_NUMBER = 64
_WRITE_BYTES = 1 << 21

Parsed = TypeVar("Parsed")
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # The built-in map, or one that uses threads.
Numbered = tuple[list[str], np.ndarray]  # Distinct words, and each row's place among them.


@dataclass(frozen=True)
class Block:
    """Some lines. spans[row, column] is a field's start and end in `text`."""

    path: Path
    first_line: int
    text: np.ndarray
    spans: np.ndarray

    def words(self, rows: np.ndarray, column: int) -> list[str]:
        text = self.text.data
        return [str(text[start:end], "utf-8") for start, end in self.spans[rows, column].tolist()]

    def numbered(self, column: int) -> Numbered:
        """The words in the order in which they first come."""
        rows = len(self.spans)
        slots, places, firsts = np.zeros(2 << rows.bit_length(), np.int32), *np.empty((2, rows), np.int32)
        distinct = kernels.number_words(self.text, self.spans, column, slots, places, firsts)
        return self.words(firsts[:distinct], column), places

    def numbers(self, column: int) -> np.ndarray:
        starts, ends = self.spans[:, column].T
        places = np.minimum(
            starts[:, None] + np.arange(min((ends - starts).max(), _LONGEST_NUMBER), dtype=np.int32), ends[:, None]
        )
        words = self.text[places].view(f"S{places.shape[1]}")[:, 0]  # Padded with the space after each.
        try:
            values = words.astype(np.float64)
        except ValueError:
            values = np.array([_number(word) for word in words])
        for row in np.flatnonzero(~np.isfinite(values) | (ends - starts > _LONGEST_NUMBER))[:1]:
            line = self.first_line + np.count_nonzero(self.text[: starts[row]] == ord("\n"))
            raise InputError(
                f"{self.path}:{line}: {self.words(row[None], column)[0][:40]!r} is not a finite number such as -1.25"
            )
        return values


def _number(word: bytes) -> float:
    try:
        return float(word)
    except ValueError:
        return np.nan


def read_columns(
    path: Path, widths: tuple[int, ...], layout: str, parse: Callable[[Block], Parsed], mapped: Map = map
) -> Iterator[Parsed]:
    """What `parse` makes of each block. Every line has as many fields as the first, which must be one of `widths`."""

    def blocks() -> Iterator[tuple[int, str, int]]:
        width = 0
        for first, lines in read_blocks(path):
            if filled := re.search(r"\S.*", lines):
                width = width or len(filled[0].split(None, max(widths)))
                if width not in widths:
                    raise wrong_line(first, lines, lines.count("\n", 0, filled.start()), widths)
                yield first, lines, width

    def wrong_line(first: int, lines: str, row: int, allowed: tuple[int, ...]) -> InputError:
        expected, found = " or ".join(map(str, allowed)), lines.split("\n")[row].strip()[:80]
        return InputError(
            f"{path}:{first + row}: expected {expected} fields between spaces ({layout}), found {found!r}"
        )

    def split(block: tuple[int, str, int]) -> Parsed:
        first, lines, width = block
        encoded = (lines if lines.isascii() else re.sub(r"[^\S\n]", " ", lines)).encode()
        text = aligned(len(encoded) + 1, np.uint8)
        text[:-1], text[-1] = np.frombuffer(encoded, np.uint8), ord("\n")
        spans = np.empty((np.count_nonzero(text == ord("\n")), width, 2), np.int32)
        if (rows := kernels.split_fields(text, width, spans)) <= 0:
            raise wrong_line(first, lines, max(0, -1 - rows), (width,))
        return parse(Block(path, first, text, spans[:rows]))

    return mapped(split, blocks())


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
    """Blocks of the lines "lefts[left[i]] rights[right[i]] scores[i]"."""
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
        pairs = left[part].astype(np.int64), right[part].astype(np.int64) + len(lefts)
        text = aligned(len(pairs[0]) * longest, np.uint8)
        return text.data[: kernels.format_scores(names, ends, *pairs, scores[part].astype(np.float64), text)]

    return mapped(lines, range(0, len(scores), step))
