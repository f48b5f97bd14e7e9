"""What the stages of a recipe have made, and whether it still holds."""

import json
import logging
import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from speakerlib.errors import InputError, first_few, require
from speakerlib.runtime.files import (
    LOCK,
    STAGING,
    WRITTEN,
    atomic_file,
    file_checksum,
    fingerprint,
    locked,
    read_json,
    write_json,
    write_text,
    writing_to,
)
from speakerlib.runtime.options import flattened
from speakerlib.store.records import CONVERTED, sealed, unsealed

log = logging.getLogger(__name__)

CACHE = "cache"
SWEEP = "sweep"
BUILTIN = "builtin"
SCRATCH = "scratch-"  # Starts the name of a folder that a killed run may leave in the cache.
_STAGES = {"data": 0, "features": 1, "ubm": 2, "fitted": 2, "models": 3, "scores": 5, "strangers": 6}
_DONE = ".done.json"
_MAKING = ".making"
_USES = ".uses"
_SETTINGS = ".settings"
_MOST_CHANGES = 4
_KEPT = ".kept.json"  # Lists a user's files in a cached folder, for as long as there is no record of the stage's own.
_BOOKKEEPING = (_DONE, _MAKING, _KEPT, LOCK, STAGING, WRITTEN, CONVERTED)


class _Done(Struct):
    key: str
    time: float
    checksums: dict[str, str]


def _files_in(folder: Path) -> set[str]:
    """Returns the names of the files and links below a folder, without speakerlib's bookkeeping.

    Converted tables are left out too. They are made after the stage, and have checksums of their own.
    """
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {str(path) for path in paths if path.parts[0] not in _BOOKKEEPING and path.suffix != ".partial"}


def _users_files(folder: Path) -> set[str]:
    """Returns the names of the files that a user has put in a cached folder, as in exp/ubm."""
    with suppress(OSError, ValueError):
        return _files_in(folder) - unsealed((folder / _DONE).read_bytes(), _Done).checksums.keys()
    with suppress(OSError, ValueError):
        return _files_in(folder) & set(read_json(folder / _KEPT))
    return set()


def _empty(folder: Path) -> set[str]:
    """Deletes what a stage has made in a cached folder, and returns the names of the user's files, which stay."""
    kept = _users_files(folder)
    if kept:
        write_json(folder / _KEPT, sorted(kept))
    else:
        (folder / _KEPT).unlink(missing_ok=True)
    (folder / _DONE).unlink(missing_ok=True)
    staying = {*kept, _MAKING, _KEPT}
    for path in sorted(folder.rglob("*"), reverse=True):  # A folder's files come before the folder.
        if path.is_dir() and not path.is_symlink():
            if not any(path.iterdir()):
                path.rmdir()
        elif str(path.relative_to(folder)) not in staying:
            path.unlink()
    return kept


def _as_typed(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False).replace('"', "")


def _changes(earlier: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    changed = [key for key in now if key in earlier and earlier[key] != now[key]]
    return [f"{key}={now[key]} was {earlier[key]} in the earlier run" for key in changed]


class Product:
    """A folder that one stage fills, and the fingerprint that it must have been made with."""

    def __init__(self, kind: str, folder: Path, key: str, names: Sequence[str] = ()) -> None:
        """`names` are its files, if the folder is not the cache's own and may hold others."""
        self.kind = kind
        self.folder = folder
        self.key = key
        self._names = names
        self._checked = False
        self._settings: dict[str, str] = {}
        self._output: Path | None = None

    def with_settings(self, output: Path, settings: Mapping[str, Any]) -> "Product":
        """Returns the product, which a refusal will compare with that of the latest run into `output`."""
        self._output = output
        self._settings = {key: _as_typed(value) for key, value in flattened(settings)}
        return self

    def _change(self) -> str:
        """Returns a clause on how the settings differ from those of the most similar product of the latest run."""
        with suppress(OSError, ValueError, TypeError):
            if self._output:
                earlier = read_json(self._output / _USES / (self.kind + _SETTINGS))
                changes = min((_changes(settings, self._settings) for settings in earlier), key=len)
                named = ", ".join(changes[:_MOST_CHANGES])
                return f": {named}" if named else ": an input has changed, or the earlier run did not finish"
        return ""

    def _record(self) -> _Done | None:
        with suppress(OSError, ValueError):
            if (done := unsealed((self.folder / _DONE).read_bytes(), _Done)).key == self.key:
                return done
        return None

    def _required_record(self) -> _Done:
        if done := self._record():
            return done
        stage = _STAGES[self.kind]
        problem = f"stage {stage} has not made the {self.kind} for these settings, inputs and code"
        raise InputError(f"{problem}{self._change()}; run from --stage {stage}")

    def _damaged_file(self, done: _Done) -> Path | None:
        """Returns the first file that is missing or changed. The files are read only once in a run."""
        for name, expected in () if self._checked else done.checksums.items():
            path = self.folder / name
            if not path.is_file() or file_checksum(path) != expected:
                return path
        self._checked = True
        return None

    def _clear(self) -> set[str]:
        """Deletes the earlier output, and returns the names of the other files in the folder."""
        if not self._names:
            return _empty(self.folder)
        for name in (_DONE, *self._names):
            (self.folder / name).unlink(missing_ok=True)
        return _files_in(self.folder)

    @property
    def identity(self) -> str:
        """The fingerprint that later stages depend on. It changes if a forced run gives another result."""
        checksums = self._required_record().checksums
        # An scp names its archive, whose name is new each time.
        return fingerprint(self.key, sorted(value for name, value in checksums.items() if not name.endswith(".scp")))

    def make(self, fill: Callable[[Path], None], redo_before: float = 0.0) -> None:
        """Fills the folder unless it is up to date. If several processes ask at the same time, only one does so."""
        for path in (self.folder / name for name in self._names):
            is_users = path.exists() and not (self.folder / _MAKING).exists()  # A stage leaves its lock file.
            require(not is_users, f"this would overwrite {path}, which speakerlib did not write; choose another exp=")
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder / _MAKING), writing_to(self.folder):
            if (done := self._record()) and done.time > redo_before:
                if (damaged := self._damaged_file(done)) is None:
                    log.info("%s is up to date", self.folder)
                    return
                log.warning("%s is missing or damaged, and is made again", damaged)
            kept = self._clear()
            fill(self.folder)
            checksums = {name: file_checksum(self.folder / name) for name in sorted(_files_in(self.folder) - kept)}
            with atomic_file(self.folder / _DONE) as stream:
                stream.write(sealed(_Done(self.key, time.time(), checksums)))
            self._checked = True

    def require(self) -> Path:
        damaged = self._damaged_file(self._required_record())
        require(damaged is None, f"{damaged} is missing or damaged; run from --stage {_STAGES[self.kind]}")
        return self.folder


def note_use(output: Path, products: Sequence[Product]) -> None:
    """Says that the latest run into `output` needs these products, which are all of one kind."""
    if products:
        write_text(output / _USES / products[0].kind, "".join(f"{product.folder.name}\n" for product in products))
        write_json(output / _USES / (products[0].kind + _SETTINGS), [product._settings for product in products])


def cached(root: Path, kind: str) -> list[Path]:
    return list((root / CACHE).glob(f"{kind}-{'[0-9a-f]' * 16}"))


def erase(folder: Path) -> None:
    """Empties a cached folder, but for any files that a user has put beside the stage's own."""
    with locked(folder / _MAKING):
        _empty(folder)


def prune(root: Path) -> tuple[int, int]:
    """Deletes the cached folders that no latest run or sweep's point uses. Returns their number and bytes."""
    require((root / CACHE).is_dir(), f"{root} has no {CACHE} folder; name the exp= of a recipe")
    used = set()
    for output in (root, root / BUILTIN, *(root / SWEEP).glob("*")):
        used |= {name for notes in (output / _USES).glob("*") for name in notes.read_text().split()}
        used |= {link.resolve().name for link in (output / "data", output / "ubm", *output.glob("features/*"))}
    ours = [path for kind in _STAGES for path in cached(root, kind)]
    unused = [folder for folder in ours if folder.name not in used]
    unused += (root / CACHE).glob(f"{SCRATCH}????????")  # tempfile adds eight characters.
    sizes = [_delete(folder) for folder in unused]
    return sum(size > 0 for size in sizes), sum(sizes)


def _delete(folder: Path) -> int:
    """Deletes a cached folder, but for a user's files in it, and returns the bytes that this frees."""
    sizes = {path: path.lstat().st_size for path in folder.rglob("*") if not path.is_dir()}
    if kept := _empty(folder):
        log.warning("%s stays, since it holds files of yours: %s", folder, first_few(sorted(kept)))
    else:
        shutil.rmtree(folder)
    return sum(size for path, size in sizes.items() if not os.path.lexists(path))
