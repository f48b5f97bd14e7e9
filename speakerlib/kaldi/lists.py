"""Text files of whitespace-separated fields."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from speakerlib.errors import InputError

MAX_LINE = 1 << 24  # A spk2utt line of 300,000 utterances fits.
_BLOCK = 1 << 21

Report = Callable[[str], None]


def refuse(problem: str) -> NoReturn:
    """The `Report` that stops at the first problem."""
    raise InputError(problem)


def read_blocks(path: Path) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, with the number of the first."""
    number = 1
    try:
        with path.open(encoding="utf-8-sig") as stream:
            while block := stream.read(_BLOCK):
                rest = stream.readline(MAX_LINE)
                if len(rest) == MAX_LINE:
                    refuse(
                        f"{path}:{number + block.count(chr(10))}: the line is over the limit of {MAX_LINE} characters"
                    )
                # Lists joined with cat keep each part's byte-order mark.
                block = (block + rest).replace("\ufeff", "")
                if "\0" in block:
                    refuse(f"{path} holds binary data or UTF-16; save it as UTF-8 text")
                yield number, block
                number += block.count("\n")
    except UnicodeDecodeError:
        refuse(f"{path} is not UTF-8 text; save it as UTF-8")


def _numbered(first: int, block: str) -> Iterator[tuple[int, str]]:
    return ((number, text) for number, line in enumerate(block.split("\n"), first) if (text := line.strip()))


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    for first, block in read_blocks(path):
        yield from _numbered(first, block)


def read_table(path: Path, report: Report = refuse) -> dict[str, tuple[int, str]]:
    """Lines of "key value", as key -> (line number, value)."""
    table: dict[str, tuple[int, str]] = {}
    for number, line in read_lines(path):
        fields = line.split(None, 1)
        if len(fields) < 2:
            report(f"{path}:{number}: expected an id, a space and a value, found only {line[:80]!r}")
        elif (first := table.setdefault(fields[0], (number, fields[1])))[1] != fields[1]:
            report(f"{path}:{number}: {fields[0]} has another value on line {first[0]}; keep one")
    return table


def read_pairs(path: Path, report: Report = refuse) -> dict[str, str]:
    """Lines of exactly two fields, such as utt2spk."""
    table = read_table(path, report)
    for key, (number, value) in table.items():
        if len(value.split()) > 1:
            report(f"{path}:{number}: expected two fields, found '{key} {value[:80]}'; ids cannot hold spaces")
    return {key: value for key, (_, value) in table.items()}


def line_holding(path: Path, field: str) -> str:
    """ "file:line" of the first line with this field, for a message."""
    lines = read_lines(path) if path.is_file() else ()
    return next((f"{path}:{number}" for number, line in lines if field in line.split()), str(path))


def write_table(path: Path, rows: Iterable[tuple[str, str]]) -> None:
    """Sorted by key in Kaldi's byte order, which for UTF-8 is the order of code points."""
    path.write_text("".join(f"{key} {value}\n" for key, value in sorted(rows)), encoding="utf-8")
