"""Kaldi's scp files, and the archive entries that they point to."""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speakerlib.errors import InputError, require
from speakerlib.kaldi.lists import Report, read_table, refuse
from speakerlib.kaldi.matrix import BINARY, COMPRESSED_HEADER, read_object, read_token
from speakerlib.kaldi.sources import is_command, open_source, split_offset

_RANGE = re.compile(r"(?::|(\d{1,10}):(\d{1,10}))(?:,(?::|(\d{1,10}):(\d{1,10})))?")
_ROW_TOLERANCE = 3  # Kaldi lets a range overshoot by two rows, for segments cut at a frame's edge.
_PLAIN_HEADER = struct.Struct("<6sibi")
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
    entries, cwd = {}, os.getcwd()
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
    for axis, tolerance in zip(range(array.ndim), (_ROW_TOLERANCE, 0), strict=False):
        if match[2 * axis + 1]:
            first, last, size = int(match[2 * axis + 1]), int(match[2 * axis + 2]), array.shape[axis]
            fits = first <= last < size + tolerance and first < size
            require(fits, f"the range [{part}] does not fit its {size} {'columns' if axis else 'rows'}")
            array = array[:, first : last + 1] if axis else array[first : last + 1]
    return array


class Extent(NamedTuple):
    """What an entry's header says of it."""

    entry: Entry
    rows: int | None  # At most this many; None if only reading it would tell.
    plain_columns: int = 0  # If not 0, the entry is a whole float32 matrix, which `read_plain` can read.


def extents(entries: Iterable[Entry]) -> Iterator[Extent]:
    """Reads headers only. What is wrong with an entry is left for `Entry.read` to explain."""
    source, file, size = None, -1, 0
    try:
        for entry in entries:
            if entry.source != source:
                if file >= 0:
                    os.close(file)
                source, file, path = entry.source, -1, os.path.join(entry.cwd, entry.source)
                if not is_command(source) and os.path.isfile(path):
                    file, size = os.open(path, os.O_RDONLY), os.path.getsize(path)
            header = os.pread(file, 24, entry.offset) if file >= 0 else b""
            rows = columns = 0
            if header[:6] == _PLAIN_START and len(header) >= _PLAIN_HEADER.size:
                _, rows, width, columns = _PLAIN_HEADER.unpack_from(header)
                if entry.part or width != 4 or not 0 < 4 * rows * columns <= size - entry.offset - _PLAIN_HEADER.size:
                    columns = 0
            elif header[2:4] == b"CM" and len(header) == 24:
                rows = COMPRESSED_HEADER.unpack_from(header, header.find(b" ", 4, 6) + 1)[2]
            yield Extent(entry, rows, columns) if rows > 0 and not entry.part else Extent(entry, None)
    finally:
        if file >= 0:
            os.close(file)


def read_plain(plain: list[Extent], target: np.ndarray) -> None:
    """Reads up to 500 plain matrices into consecutive rows of `target`. Neighbours share a system call."""
    memory, gap = target.data.cast("B"), memoryview(bytearray(1024))
    runs: list[tuple[Entry, list[memoryview]]] = []
    source, end, filled = "", 0, 0
    for entry, rows, columns in plain:
        start, size = entry.offset + _PLAIN_HEADER.size, 4 * (rows or 0) * columns
        if entry.source == source and 0 <= start - end <= len(gap):
            runs[-1][1].extend((gap[: start - end], memory[filled : filled + size]))
        else:
            runs.append((entry, [memory[filled : filled + size]]))
        source, end, filled = entry.source, start + size, filled + size
    for entry, buffers in runs:
        with open(os.path.join(entry.cwd, entry.source), "rb", buffering=0) as stream:
            count = os.preadv(stream.fileno(), buffers, entry.offset + _PLAIN_HEADER.size)
        require(count == sum(map(len, buffers)), f"{entry.where}: {entry.source} changed while it was read")


def read_archive(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    with path.open("rb") as stream:
        while key := read_token(stream):
            try:
                yield key.decode(errors="replace"), read_object(stream)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
