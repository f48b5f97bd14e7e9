"""Long lists with the same fields on every line, read and written by kernels."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from speakerlib.errors import InputError, require
from speakerlib.kaldi.lists import read_blocks
from speakerlib.kernels import text as kernels
from speakerlib.kernels.buffers import aligned, aligned_copy

_LONGEST_NUMBER = 64
_WRITE_BYTES = 1 << 22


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


def read_columns(path: Path, widths: tuple[int, ...], layout: str) -> Iterator[Block]:
    """Every line has as many fields as the first, which must be one of `widths`."""
    for first, lines in read_blocks(path):
        if not (filled := re.search(r"\S.*", lines)):
            continue
        lines = lines if lines.isascii() else re.sub(r"[^\S\n]", " ", lines)
        width = len(filled[0].split(None, max(widths)))
        text = aligned_copy(np.frombuffer((lines + "\n").encode(), np.uint8), np.uint8)
        spans = np.empty((len(text) // (2 * width) + 2, width, 2), np.int32)
        rows = (
            kernels.split_fields(text, width, spans) if width in widths else -1 - lines.count("\n", 0, filled.start())
        )
        if rows < 0:
            expected, found = (
                " or ".join(map(str, widths if width not in widths else [width])),
                lines.split("\n")[-1 - rows].strip()[:80],
            )
            raise InputError(
                f"{path}:{first - 1 - rows}: expected {expected} fields between spaces ({layout}), found {found!r}"
            )
        widths = (width,)
        if rows:
            yield Block(path, first, text, spans[:rows])


class Column:
    """Numbers a column's distinct words as they come."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._blocks = [np.empty(0, np.int32)]

    def extend(self, block: Block, column: int) -> None:
        rows = len(block.spans)
        slots, numbers, firsts = (
            np.zeros(2 << rows.bit_length(), np.int32),
            np.empty(rows, np.int32),
            np.empty(rows, np.int32),
        )
        distinct = kernels.number_words(block.text, block.spans, column, slots, numbers, firsts)
        self._blocks.append(
            np.array([self._numbers[word] for word in block.words(firsts[:distinct], column)], np.int32)[numbers]
        )

    def finish(self) -> tuple[list[str], np.ndarray]:
        return list(self._numbers), np.concatenate(self._blocks)


def score_lines(
    lefts: Sequence[str], rights: Sequence[str], left: np.ndarray, right: np.ndarray, scores: np.ndarray
) -> Iterator[memoryview]:
    """ "lefts[left[i]] rights[right[i]] scores[i]", in blocks."""
    require(
        not len(scores) or max(scores.max(), -scores.min()) < 1e12,
        "a score is beyond 1e12 or not a number, and cannot be written",
    )
    names = aligned_copy(np.frombuffer(" ".join([*lefts, *rights, ""]).encode(), np.uint8), np.uint8)
    ends = np.append(0, np.flatnonzero(names == ord(" ")) + 1)
    longest = 2 * int(np.diff(ends).max(initial=0)) + kernels.NUMBER_WIDTH
    step = _WRITE_BYTES // longest + 1
    text = aligned(min(step, len(scores)) * longest, np.uint8)
    for start in range(0, len(scores), step):
        part = slice(start, start + step)
        pairs = left[part].astype(np.int64), right[part].astype(np.int64) + len(lefts)
        yield text.data[: kernels.format_scores(names, ends, *pairs, scores[part].astype(np.float64), text)]
