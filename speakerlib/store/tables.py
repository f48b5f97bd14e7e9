"""Converted tables: a cache of arrays that derive from a model directory, in one shard for each group of speakers.

A shard that is absent, out of date or damaged is computed again, so no score depends on the state of the cache.
"""

import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from speakerlib.errors import require
from speakerlib.gmm.selection import Arrays
from speakerlib.kaldi.lists import write_table
from speakerlib.runtime.files import atomic_file, checksum, fingerprint, sync
from speakerlib.scorers.base import ModelArrays
from speakerlib.store import shards
from speakerlib.store.records import CONVERTED, GROUP_SIZE, sealed, unsealed

log = logging.getLogger(__name__)

COHORT_PREFIX = "cohort_"  # Starts the label of every table that derives from the cohort.
_SYSTEMS = "systems.json"
_WORTH_STORING_SECONDS = 10
_MOST_ROWS_AHEAD = 4096  # More are most of a table, which the system reads ahead by itself.


class Part(NamedTuple):
    """What one shard is for."""

    number: int
    source: str = ""  # A digest of what it derives from, beside the table's key.
    kind: str = "shared"  # "speakers" for a group of the gallery, whose shards an edit drops.

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.number}"


Compute = Callable[[Sequence[Part]], Iterable[Arrays]]  # Gives the arrays of these parts, in order.


class ConvertedTable:
    """The shards of some parts, joined along the first axis. Stored rows are checked when they are first used."""

    def __init__(self, folder: Path, parts: Sequence[Part], compute: Compute, store: bool) -> None:
        self.folder = folder
        self._parts = parts
        self._compute = compute
        self._store = store
        self._lock = threading.Lock()
        self._joined: dict[str, np.ndarray] = {}
        self._rows: dict[str, list[slice]] = {}  # Of each part.
        # For each array and part, the checksums of the blocks that have not been checked, by their numbers.
        self._unchecked: dict[str, dict[int, dict[int, str]]] = {}
        self._load()

    def _load(self) -> None:
        headers = [self._stored_header(part) for part in self._parts]
        missing = [part for part, header in zip(self._parts, headers, strict=True) if header is None]
        start = time.monotonic()
        computed = self._computed(missing)
        for part, header in zip(self._parts, headers, strict=True):
            if header is None:
                self._append_computed(part, next(computed))
            elif not self._append_stored(part, header):
                self._append_computed(part, next(self._computed([part])))
        if missing and not self._store and (seconds := time.monotonic() - start) > _WORTH_STORING_SECONDS:
            log.info("%s took %.0f s to make; speakerlib convert stores it", self.folder.name, seconds)

    def _computed(self, parts: Sequence[Part]) -> Iterator[Arrays]:
        for part, arrays in zip(parts, self._compute(parts), strict=True):
            for name, array in arrays.items():
                numeric = isinstance(array, np.ndarray) and array.ndim > 0 and array.dtype.kind in "biuf"
                plain = re.fullmatch(r"\w[\w.]{0,99}", name)
                require(numeric and plain, f"the scorer's {name!r} is not an array of numbers with a plain name")
            arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
            if self._store:
                self.folder.mkdir(parents=True, exist_ok=True)
                shards.write_shard(self.folder / part.name, arrays, self._source(part), part.number)
            yield arrays

    def _source(self, part: Part) -> str:
        return f"{self.folder.name}/{part.name}/{part.source}"

    def _stored_header(self, part: Part) -> shards.ShardHeader | None:
        try:
            header = shards.read_header(self.folder / part.name)
        except OSError:
            return None
        except ValueError:
            self._report_damage(part)
            return None
        return header if header.source == self._source(part) else None

    def _report_damage(self, part: Part) -> None:
        remedy = "" if self._store else "; speakerlib convert repairs it on disk"
        log.warning("%s is damaged, and is converted again%s", self.folder / part.name, remedy)

    def _next_rows(self, name: str, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        if name not in self._joined:  # No part is larger than the first.
            self._joined[name] = shards.reserve((len(self._parts) * shape[0], *shape[1:]), dtype)
            self._rows[name] = []
            self._unchecked[name] = {}
        start = self._rows[name][-1].stop if self._rows[name] else 0
        self._rows[name].append(slice(start, start + shape[0]))
        rows = self._joined[name][start : start + shape[0]]
        require(rows.shape == shape and rows.dtype == dtype, f"the scorer's {name!r} changes its shape between calls")
        return rows

    def _append_computed(self, part: Part, arrays: Arrays) -> None:
        # Mapping what has just been stored keeps a whole gallery out of memory.
        if self._store and (header := self._stored_header(part)) and self._append_stored(part, header):
            return
        for name, array in arrays.items():
            self._next_rows(name, array.shape, array.dtype.name)[...] = array

    def _append_stored(self, part: Part, header: shards.ShardHeader) -> bool:
        try:
            stream = (self.folder / f"{part.name}.ark").open("rb")
        except OSError:
            return False  # An edit has just dropped it.
        with stream:
            if self._stored_header(part) != header:
                return False  # An edit has just replaced it.
            if os.fstat(stream.fileno()).st_size != header.size:
                self._report_damage(part)
                return False
            for name, stored in header.arrays.items():
                shards.load_array(stream, stored, self._next_rows(name, stored.shape, stored.dtype))
                self._unchecked[name][len(self._rows[name]) - 1] = dict(enumerate(stored.checksums))
        return True

    def _check(self, name: str, wanted: np.ndarray | None) -> None:
        if wanted is None or self._parts[0].kind == "shared":
            for position in list(self._unchecked[name]):
                self._check_part(name, position)
            return
        speakers = np.flatnonzero(wanted.any(axis=0))
        has_row_each = self._rows[name][-1].stop == wanted.shape[1]
        if has_row_each and len(shards.blocks(self._joined[name])) > 1:
            self._check_rows(name, speakers.tolist())
        else:
            for position in np.unique(speakers // GROUP_SIZE).tolist():
                self._check_part(name, position)

    def _check_rows(self, name: str, rows: list[int]) -> None:
        unchecked = self._unchecked[name]
        due = [row for row in rows if row % GROUP_SIZE in unchecked.get(row // GROUP_SIZE, ())]
        if len(due) <= _MOST_ROWS_AHEAD:
            for row in due:
                shards.read_ahead(self._joined[name][row])
        for row in due:
            self._check_part(name, *divmod(row, GROUP_SIZE))

    def _check_part(self, name: str, position: int, block: int | None = None) -> None:
        """One block of it, or all. A damaged part is replaced in memory."""
        with self._lock:
            checksums = self._unchecked[name].get(position, {})
            rows = self._joined[name][self._rows[name][position]]
            blocks = shards.blocks(rows)
            due = list(checksums) if block is None else checksums.keys() & {block}
            if any(checksum(blocks[number]) != checksums[number] for number in due):
                self._report_damage(self._parts[position])
                rows[...] = next(self._computed([self._parts[position]]))[name]
                due = list(checksums)
            for number in due:
                del checksums[number]
            if not checksums:
                self._unchecked[name].pop(position, None)

    def _take(self, name: str, wanted: np.ndarray | None) -> np.ndarray:
        if self._unchecked[name]:
            self._check(name, wanted)
        array = self._joined[name][: self._rows[name][-1].stop]
        array.flags.writeable = False
        return array

    @property
    def arrays(self) -> ModelArrays:
        return ModelArrays({name: partial(self._take, name) for name in self._joined})

    @property
    def nbytes(self) -> int:
        return sum(array[: self._rows[name][-1].stop].nbytes for name, array in self._joined.items())

    def check(self) -> None:
        for name in self._joined:
            self._check(name, None)

    def write_scripts(self, speakers: Sequence[str]) -> None:
        """An scp for each stored array that holds one matrix for each of the speakers."""
        for name, array in self._joined.items():
            if array.ndim == 3 and self._rows[name][-1].stop == len(speakers):
                paths = [self.folder / part.name for part in self._parts]
                places = [
                    row for path in paths for row in shards.row_ranges(path, shards.read_header(path).arrays[name])
                ]
                write_table(self.folder / f"{name}.scp", zip(speakers, places, strict=True))


class StoredSystem(Struct):
    """A system whose tables edits keep up to date."""

    system: dict[str, Any]
    folders: list[str]


class Tables:
    """The tables of one revision. With `store`, which only the directory's writer may ask, they are written too."""

    def __init__(self, folder: Path, store: bool = False) -> None:
        self.store = store
        self._root = folder / CONVERTED
        self._opened: dict[tuple[Any, ...], ConvertedTable] = {}

    def get(self, label: str, key: Any, parts: Sequence[Part], compute: Compute) -> ConvertedTable:
        """`key` is all that the table depends on, beside each part's own source."""
        folder = self._root / f"{label}-{fingerprint(key)}"
        name = folder.name, *parts
        if name not in self._opened:
            self._opened[name] = ConvertedTable(folder, parts, compute, self.store)
            if self.store:
                self._opened[name].check()
        return self._opened[name]

    def shared(self, label: str, key: Any, compute: Callable[[], Arrays]) -> ConvertedTable:
        """A table of one shard, which no enrolled speaker affects."""
        return self.get(label, key, [Part(0)], lambda parts: [compute()])

    def systems(self) -> list[StoredSystem]:
        path = self._root / _SYSTEMS
        try:
            return unsealed(path.read_bytes(), list[StoredSystem])
        except FileNotFoundError:
            return []
        except (OSError, ValueError):
            log.warning(
                "%s is damaged, so edits keep no tables up to date; run speakerlib convert for each system", path
            )
            return []

    def keep(self, system: dict[str, Any]) -> None:
        """Notes that this system uses the tables opened so far."""
        systems = {fingerprint(stored.system): stored for stored in self.systems()}
        systems[fingerprint(system)] = StoredSystem(system, sorted({own.folder.name for own in self._opened.values()}))
        self.keep_only(list(systems.values()))

    def keep_only(self, systems: list[StoredSystem]) -> None:
        """Deletes the tables that none of these uses."""
        self._root.mkdir(exist_ok=True)
        with atomic_file(self._root / _SYSTEMS) as stream:
            stream.write(sealed(systems))
        used = {name for stored in systems for name in stored.folders}
        for folder in _table_folders(self._root.parent):
            if folder.name not in used:
                shutil.rmtree(folder)


def _table_folders(folder: Path, prefix: str = "") -> list[Path]:
    return [path for path in (folder / CONVERTED).glob(f"{prefix}*") if path.is_dir()]


def drop_groups(folder: Path, numbers: Sequence[int]) -> None:
    """Erases these groups of speakers from every table, and the scp files, which list everyone."""
    for table in _table_folders(folder) if numbers else ():
        for number in numbers:
            shards.delete_shard(table / Part(number, kind="speakers").name)
        for script in table.glob("*.scp"):
            script.unlink()
        sync(table)


def drop_cohort_tables(folder: Path) -> None:
    for table in _table_folders(folder, COHORT_PREFIX):
        shutil.rmtree(table)
        sync(table.parent)


def drop_all(folder: Path) -> None:
    if (folder / CONVERTED).exists():
        shutil.rmtree(folder / CONVERTED)
        sync(folder)
