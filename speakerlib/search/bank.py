"""Converts speakers for a scorer, and scores batches against them, with the checks that any plugin needs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.errors import require
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import Arrays
from speakerlib.runtime.engine import Engine
from speakerlib.scorers.base import CONVERT_CHUNK, Batch, Scorer
from speakerlib.store.tables import Tables

_MEMORY_SHARE = 0.75
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


@dataclass(frozen=True)
class Bank:
    """A scorer's arrays for some models. `owners` is the person behind each."""

    scorer: Scorer
    arrays: Arrays
    owners: Sequence[str]

    def score(self, batch: Batch, wanted: np.ndarray | None = None) -> np.ndarray:
        if wanted is None:
            wanted = np.ones((len(batch), len(self.owners)), bool)
        scores, name = np.asarray(self.scorer.score(self.arrays, batch, wanted), np.float64), type(self.scorer).__name__
        require(
            scores.shape == wanted.shape, f"the scorer {name} returned the shape {scores.shape}, not {wanted.shape}"
        )
        scores = np.where(wanted, scores, REJECTED)
        require(scores.max() < np.inf, f"the scorer {name} returned a score that is NaN or infinite")
        return np.maximum(scores, REJECTED, out=scores)

    def final(self) -> "Bank":
        return Bank(*self.scorer.final(self.arrays), self.owners)


def converted(
    tables: Tables,
    engine: Engine,
    key: tuple[str, Any],
    names: Sequence[str],
    convert: Callable[[Any], Arrays],
    items: Callable[[], Sequence[Any]],
) -> Arrays:
    """The arrays stored under `key`, or else those that `convert` makes of the items, one for each name."""
    starts = range(0, len(names), CONVERT_CHUNK)

    def compute() -> Any:
        everything = items()
        return engine.map(convert, [everything[start : start + CONVERT_CHUNK] for start in starts], "converting")

    return tables.get(*key, compute, len(starts), names)


def readable_size(size: int) -> str:
    power = min(len(_UNITS) - 1, max(0, (size.bit_length() - 1) // 10))
    return f"{size / 1024**power:.4g} {_UNITS[power]}" if size < 10**60 else "over 1e60 B"


def require_room(scorer: Scorer, name: str, ubm: DiagGmm, speakers: int) -> None:
    memory, container = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (allowed := container.read_text().strip()).isdecimal():
        memory = min(memory, int(allowed))
    size, limit = scorer.size(ubm, speakers), int(_MEMORY_SHARE * memory)
    require(
        size <= limit,
        f"scorer={name} would need {readable_size(size)} for {speakers} models, over the limit of "
        f"{readable_size(limit)} here; use fewer bits, more streams, fewer Gaussians or scorer=mllr",
    )
