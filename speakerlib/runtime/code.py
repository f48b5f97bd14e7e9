"""Digests of source code, by which a cache notices that the code behind it has changed."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from speakerlib.runtime.files import checksum, fingerprint, stamp

named_by_user: set[str] = set()  # The scorers that the user has asked for, whose modules may be imported.


def code_digest(*modules: str) -> str:
    """Returns a digest of the whole packages that these loaded modules come from."""
    packages = {module.partition(".")[0] for module in modules}
    return fingerprint(sorted(map(_package_digest, packages)))


@cache
def _package_digest(package: str) -> str:
    files = list(_files_of(package))
    if package == "speakerlib":
        # No cache depends on our data files, whose times differ between two installs of one version.
        files = [file for file in files if file.endswith(".py")]
    return fingerprint(sorted(map(_state, files)))


def _files_of(package: str) -> Iterator[str]:
    """Yields a package's files. A module outside any package counts with the modules beside it, which it may import."""
    module = sys.modules[package]
    if hasattr(module, "__path__"):
        for root in module.__path__:
            for folder, subfolders, names in os.walk(root, followlinks=True):
                subfolders[:] = [name for name in subfolders if not name.startswith((".", "__pycache__"))]
                yield from (f"{folder}/{name}" for name in names if not name.startswith("."))
    elif file := getattr(module, "__file__", None):  # A notebook has no file.
        yield from map(str, Path(file).parent.glob("[!.]*.py"))


def _state(file: str) -> str:
    """Returns what changes with the file. Data files may be large, so they count by their size and time."""
    if file.endswith(".py") and os.access(file, os.R_OK):
        with open(file, "rb", buffering=0) as source:
            return checksum(source.read())
    return str(stamp(file))
