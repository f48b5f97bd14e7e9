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
    """What a module imports from beside it, late imports included. A plugin's packages count whole."""
    package = module.partition(".")[0]
    folders = [Path(folder) for folder in getattr(sys.modules[package], "__path__", [])]
    file = getattr(sys.modules[module], "__file__", None)
    if folders and package != _PACKAGE:
        return {path for folder in folders for path in _reached(_package_files(folder), folder.parent, package)}
    if file is None:  # As in a notebook.
        return set()
    return _reached([Path(file)], Path(folders[0] if folders else file).parent, package)


def _reached(files: list[Path], root: Path, package: str) -> set[Path]:
    found = set()
    waiting = list(files)
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            names = _imported_names(path) if path.suffix == ".py" else ()
            waiting += (file for name in names for file in _files_of(name, root, package))
    return found


@cache
def _package_files(folder: Path) -> list[Path]:
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if not re.search(r"(^|/)(\.|__pycache__)", path.relative_to(folder).as_posix())]


@cache
def _imported_names(path: Path) -> set[str]:
    """Some of them are not modules but their members."""
    names = set()
    for parent, members in _IMPORT.findall(path.read_text(errors="replace")):
        for member in re.findall(r"\w+(?:\.\w+)*|\*", members):
            names |= {parent, f"{parent}.{member}"} if parent else {member}
    return names


@cache
def _files_of(name: str, root: Path, importer: str) -> list[Path]:
    """The files under `root` that stand behind a name that this top-level package or module imports."""
    top = name.partition(".")[0]
    if (top == _PACKAGE) != (importer == _PACKAGE):
        return []
    if top != _PACKAGE and (root / top / "__init__.py").is_file():
        return [] if top in _installed_apart(root, importer) else _package_files(root / top)
    # A folder without an __init__.py may be anything, so only the modules that are named count.
    file = root / f"{name.replace('.', '/')}.py"
    return [file] if file.is_file() and (top == _PACKAGE or top not in _installed_apart(root, importer)) else []


@cache
def _installed_apart(root: Path, plugin: str) -> set[str]:
    """The top-level names under `root` that came with other distributions than the plugin's, such as numpy."""
    own: set[str] = set()
    others: set[str] = set()
    for record in root.glob("*.dist-info/RECORD"):
        names = set(re.findall(r"^\w+(?=/|\.py,)", record.read_text(errors="replace"), re.MULTILINE))
        (own if plugin in names else others).update(names - {"__pycache__"})
    return others - own


@cache
def _state(path: Path) -> str:
    """A package's data files may be large, so they count by their size and time."""
    return checksum(path.read_bytes()) if path.suffix == ".py" else str(stamp(path))
