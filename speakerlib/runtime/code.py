"""Digests of source code, by which a cache notices that the code behind it has changed."""

import re
import sys
from functools import cache
from pathlib import Path

from speakerlib.runtime.files import checksum, fingerprint, stamp

_PACKAGE = "speakerlib"
# A pattern, since parsing every file would slow each start.
_IMPORT = re.compile(r"^[ \t]*(?:from (\w[\w.]*) )?import (\([^)]*|.*)", re.MULTILINE)


def code_digest(*modules: str) -> str:
    """Of these loaded modules and of the code that they use."""
    files = {path for module in modules for path in _files_behind(module)}
    return fingerprint(sorted(map(_state, files)))


@cache
def _files_behind(module: str) -> set[Path]:
    """A plugin's whole package. For our own modules and for a lone one, what they import, late imports included."""
    package = module.partition(".")[0]
    folders = getattr(sys.modules[package], "__path__", [])
    if folders and package != _PACKAGE:
        return {path for folder in folders for path in _package_files(Path(folder))}
    file = getattr(sys.modules[module], "__file__", None)
    if file is None:  # As in a notebook.
        return set()
    root = Path(folders[0] if folders else file).parent
    found = set()
    waiting = [Path(file)]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += _imported_files(path, root, f"{_PACKAGE}." if folders else "")
    return found


def _package_files(folder: Path) -> list[Path]:
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if not re.search(r"(^|/)(\.|__pycache__)", path.relative_to(folder).as_posix())]


@cache
def _imported_files(path: Path, root: Path, prefix: str) -> list[Path]:
    """The modules under `root` that this file imports, if their names start with `prefix`."""
    names = set()
    for parent, members in _IMPORT.findall(path.read_text(errors="replace")):
        for member in re.findall(r"\w+(?:\.\w+)*", members):
            names |= {parent, f"{parent}.{member}"} if parent else {member}
    files = [root / f"{name.replace('.', '/')}.py" for name in names if name.startswith(prefix)]
    return [file for file in files if file.is_file()]


@cache
def _state(path: Path) -> str:
    """A package's data files may be large, so they count by their size and time."""
    return checksum(path.read_bytes()) if path.suffix == ".py" else str(stamp(path))
