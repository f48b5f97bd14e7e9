"""Arrays derived from a model directory: loaded if they are stored, and computed otherwise."""

import logging
import re
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.errors import InputError, require
from speakerlib.gmm.selection import Arrays
from speakerlib.kaldi.lists import write_table
from speakerlib.kaldi.mapped import append_array, map_array, row_ranges
from speakerlib.kernels.buffers import aligned
from speakerlib.runtime.files import fingerprint, read_json, write_json

log = logging.getLogger(__name__)

_LAYOUT_VERSION = 1  # Raise it when the maths or the kernels change what tables hold.
_WORTH_STORING_SECONDS = 10
_INDEX = "arrays.json"


class Tables:
    def __init__(self, folder: Path, store: bool) -> None:
        """With `store`, whatever has to be computed is stored too."""
        self._folder, self._store = folder, store

    def get(
        self,
        label: str,
        depends_on: Any,
        compute: Callable[[], Iterable[Arrays]],
        parts: int = 1,
        owners: Sequence[str] = (),
    ) -> Arrays:
        """`compute` yields `parts` sets of arrays, to be joined. `owners` names the rows, for scp files."""
        folder = self._folder / f"{label}-{fingerprint(_LAYOUT_VERSION, depends_on)}"
        if (folder / _INDEX).exists():
            try:
                return _load(folder)
            except (InputError, OSError, LookupError, TypeError, AttributeError):
                log.warning("%s is damaged; converting again", folder)
        if not self._store:
            start, arrays = time.monotonic(), _join(compute(), parts)
            if (seconds := time.monotonic() - start) > _WORTH_STORING_SECONDS:
                log.info("the %s tables took %.0f s to make; speakerlib convert stores them", label, seconds)
            return arrays
        try:
            _save(folder, compute(), owners)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return _load(folder)


def _checked(arrays: Arrays) -> Iterable[tuple[str, np.ndarray]]:
    for name, array in arrays.items():
        usable = re.fullmatch(r"\w[\w.]{0,99}", name) and isinstance(array, np.ndarray) and array.ndim > 0
        require(
            usable and array.dtype.kind in "biuf", f"the scorer's {name!r} is not an array of numbers with a plain name"
        )
        yield name, array


def _join(parts: Iterable[Arrays], count: int) -> Arrays:
    joined: dict[str, np.ndarray] = {}
    filled: dict[str, int] = {}
    for part in parts:
        for name, array in _checked(part):
            if name not in joined:
                # The first part is a full one, and pages that stay untouched cost nothing.
                joined[name], filled[name] = aligned((count * len(array), *array.shape[1:]), array.dtype), 0
            joined[name][filled[name] : filled[name] + len(array)] = array
            filled[name] += len(array)
    return {name: array[: filled[name]] for name, array in joined.items()}


def _save(folder: Path, parts: Iterable[Arrays], owners: Sequence[str]) -> None:
    """The index comes last; without it, the folder counts as absent."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    layouts: dict[str, Any] = {}
    for part in parts:
        for name, array in _checked(part):
            layouts[name] = append_array(folder / f"{name}.ark", array, layouts.get(name))
    for name, layout in layouts.items():
        if len(layout["shape"]) == 3 and layout["shape"][0] == len(owners):
            write_table(folder / f"{name}.scp", zip(owners, row_ranges(folder / f"{name}.ark", layout), strict=True))
    write_json(folder / _INDEX, layouts)


def _load(folder: Path) -> Arrays:
    return {name: map_array(folder / f"{name}.ark", layout) for name, layout in read_json(folder / _INDEX).items()}
