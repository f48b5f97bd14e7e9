"""Text files of whitespace-separated fields."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from speakerlib.errors import InputError

MAX_LINE = 1 << 24  # A spk2utt line of 300,000 utterances fits.
_BLOCK = 1 << 21
_ANY_FILE_NAME = "surrogateescape"  # The paths in an scp are the file system's bytes, which need not be UTF-8.
_STRAY_BYTE = re.compile("[\udc80-\udcff]")

Report = Callable[[str], None]


def refuse(problem: str) -> NoReturn:
    """Raises InputError. It is the `Report` that stops at the first problem."""
    raise InputError(problem)


def read_blocks(path: Path, errors: str = "strict") -> Iterator[tuple[int, str]]:
    """Yields runs of whole lines, with the number of the first."""
    number = 1
    try:
        with path.open(encoding="utf-8-sig", errors=errors) as stream:
            while block := stream.read(_BLOCK):
                rest = stream.readline(MAX_LINE)
                if len(rest) == MAX_LINE:
                    number += block.count("\n")
                    refuse(f"{path}:{number}: the line is over the limit of {MAX_LINE} characters")
                # Lists joined with cat keep each part's byte-order mark.
                block = (block + rest).replace("\ufeff", "")
                if "\0" in block:
                    refuse(f"{path} holds binary data or UTF-16; save it as UTF-8 text")
                yield number, block
                number += block.count("\n")
    except UnicodeDecodeError:
        refuse(f"{path} is not UTF-8 text; save it as UTF-8")


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yields the lines that are not blank, stripped, with their numbers."""
    for first, block in read_blocks(path, _ANY_FILE_NAME if path.suffix == ".scp" else "strict"):
        for number, line in enumerate(block.split("\n"), first):
            if text := line.strip():
                yield number, text


def read_table(path: Path, report: Report = refuse) -> dict[str, tuple[int, str]]:
    """Reads lines of "key value", and returns each key's line number and value."""
    table: dict[str, tuple[int, str]] = {}
    for number, line in read_lines(path):
        fields = line.split(None, 1)
        if len(fields) < 2:
            report(f"{path}:{number}: expected an id, a space and a value, found only {line[:80]!r}")
            continue
        key, value = fields
        if not key.isascii() and _STRAY_BYTE.search(key):
            report(f"{path}:{number}: the id {key} is not UTF-8 text; save the file as UTF-8")
            continue
        first_number, first_value = table.setdefault(key, (number, value))
        if first_value != value:
            report(f"{path}:{number}: {key} has another value on line {first_number}; keep one")
    return table


def read_pairs(path: Path, report: Report = refuse) -> dict[str, str]:
    """Reads lines of exactly two fields, such as utt2spk."""
    table = read_table(path, report)
    for key, (number, value) in table.items():
        if len(value.split()) > 1:
            report(f"{path}:{number}: expected two fields, found '{key} {value[:80]}'; ids cannot hold spaces")
    return {key: value for key, (_, value) in table.items()}


def write_table(path: Path, rows: Iterable[tuple[str, str]]) -> None:
    """Writes rows sorted by key in Kaldi's byte order, which for UTF-8 is the order of code points."""
    text = "".join(f"{key} {value}\n" for key, value in sorted(rows))
    path.write_text(text, encoding="utf-8", errors=_ANY_FILE_NAME)
