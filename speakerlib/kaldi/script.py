"""Kaldi's scp files, and the archive entries that they point to."""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speakerlib.errors import InputError, require
from speakerlib.kaldi.lists import Report, read_table, refuse
from speakerlib.kaldi.matrix import BINARY, COMPRESSED_HEADER, read_object
from speakerlib.kaldi.sources import is_command, open_source, split_offset

_RANGE = re.compile(r"(?::|(\d{1,10}):(\d{1,10}))(?:,(?::|(\d{1,10}):(\d{1,10})))?")
_ROW_OVERSHOOT = 3  # Kaldi lets a range end less than this far past the rows, for segments cut at a frame's edge.
_PLAIN_HEADER = struct.Struct("<6sibi")
_HEADER_BYTES = 24  # Enough for the size of any binary matrix.
_LONGEST_GAP = 1024  # Between matrices that one system call reads.
_PLAIN_START = BINARY + b"FM \4"


class Entry(NamedTuple):
    key: str
    source: str
    offset: int
    part: str  # What stands between the brackets of "[a:b]" or "[a:b,c:d]".
    script: Path
    line: int
    cwd: str

    @property
    def where(self) -> str:
        return f"{self.script}:{self.line}: {self.key}"

    def read(self) -> np.ndarray:
        try:
            with open_source(self.source, self.cwd) as stream:
                stream.seek(self.offset)
                array = read_object(stream)
            return _cut(array, self.part) if self.part else array
        except (InputError, OSError) as error:
            named = "" if self.source[:40] in str(error) else f"{self.source}: "
            raise InputError(f"{self.where}: {named}{error}") from None


def read_script(path: Path, report: Report = refuse) -> dict[str, Entry]:
    entries = {}
    cwd = os.getcwd()
    for key, (line, source) in read_table(path, report).items():
        part = ""
        if source[-1] == "]":
            source, _, part = source[:-1].rpartition("[")
            if not _RANGE.fullmatch(part):
                report(f"{path}:{line}: {key}: [{part[:40]}] is not a range such as [3:5] or [3:5,0:12]")
                continue
        entries[key] = Entry(key, *split_offset(source), part, path, line, cwd)
    return entries


def _cut(array: np.ndarray, part: str) -> np.ndarray:
    match = _RANGE.fullmatch(part)
    assert match
    require(array.ndim == 2 or "," not in part, f"the range [{part}] names columns, but the entry is a vector")
    if match[1]:
        array = array[_span(part, int(match[1]), int(match[2]), len(array), "rows")]
    if match[3]:
        array = array[:, _span(part, int(match[3]), int(match[4]), array.shape[1], "columns")]
    return array


def _span(part: str, first: int, last: int, size: int, unit: str) -> slice:
    overshoot = _ROW_OVERSHOOT if unit == "rows" else 0
    require(first <= last < size + overshoot and first < size, f"the range [{part}] does not fit its {size} {unit}")
    return slice(first, last + 1)


class Extent(NamedTuple):
    """What an entry's header says of it."""

    entry: Entry
    rows: int | None  # At most this many; None if only reading it would tell.
    plain_columns: int = 0  # If not 0, the entry is a whole float32 matrix, which `read_plain` can read.


def extents(entries: Iterable[Entry]) -> Iterator[Extent]:
    """Reads headers only. What is wrong with an entry is left for `Entry.read` to explain."""
    for (source, cwd), neighbours in groupby(entries, attrgetter("source", "cwd")):
        path = os.path.join(cwd, source)
        if is_command(source) or not os.path.isfile(path):
            yield from (Extent(entry, None) for entry in neighbours)
            continue
        file = os.open(path, os.O_RDONLY)
        try:
            size = os.fstat(file).st_size
            for entry in neighbours:
                yield _extent(entry, os.pread(file, _HEADER_BYTES, entry.offset), size)
        finally:
            os.close(file)


def _extent(entry: Entry, header: bytes, file_size: int) -> Extent:
    rows = columns = 0
    if header.startswith(_PLAIN_START) and len(header) >= _PLAIN_HEADER.size:
        _, rows, width, columns = _PLAIN_HEADER.unpack_from(header)
        bytes_left = file_size - entry.offset - _PLAIN_HEADER.size
        if width != 4 or not 0 < 4 * rows * columns <= bytes_left:
            columns = 0
    elif header[2:4] == b"CM" and len(header) == _HEADER_BYTES:
        after_type = header.find(b" ", 4, 6) + 1
        _, _, rows, _ = COMPRESSED_HEADER.unpack_from(header, after_type)
    if entry.part or rows <= 0:
        return Extent(entry, None)
    return Extent(entry, rows, columns)


def read_plain(plain: list[Extent], target: np.ndarray) -> None:
    """Reads up to 500 plain matrices into consecutive rows of `target`. Neighbours share a system call."""
    memory = target.data.cast("B")
    gap = memoryview(bytearray(_LONGEST_GAP))  # Takes the keys and headers between the matrices.
    runs: list[tuple[Entry, list[memoryview]]] = []
    buffers: list[memoryview] = []
    source = ""
    end = filled = 0
    for entry, rows, columns in plain:
        start = entry.offset + _PLAIN_HEADER.size
        size = 4 * (rows or 0) * columns
        if entry.source == source and 0 <= start - end <= _LONGEST_GAP:
            buffers.append(gap[: start - end])
        else:
            buffers = []
            runs.append((entry, buffers))
        buffers.append(memory[filled : filled + size])
        source = entry.source
        end = start + size
        filled += size
    for entry, buffers in runs:
        with open(os.path.join(entry.cwd, entry.source), "rb", buffering=0) as stream:
            count = os.preadv(stream.fileno(), buffers, entry.offset + _PLAIN_HEADER.size)
        require(count == sum(map(len, buffers)), f"{entry.where}: {entry.source} changed while it was read")
