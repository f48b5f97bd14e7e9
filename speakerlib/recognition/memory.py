"""Refuses converted models that would not fit in memory."""

import os
from functools import cache
from pathlib import Path

from speakerlib.errors import require
from speakerlib.gmm.model import DiagGmm
from speakerlib.scorers.base import Scorer

_MEMORY_SHARE = 0.75
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def readable_size(size: int) -> str:
    power = min(len(_UNITS) - 1, max(0, (size.bit_length() - 1) // 10))
    return f"{size / 1024**power:.4g} {_UNITS[power]}" if size < 10**60 else "over 1e60 B"


@cache
def _memory() -> int:
    """Returns the bytes of the machine's memory, or the container's share of it."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (allowed := container.read_text().strip()).isdecimal():
        return min(memory, int(allowed))
    return memory


def require_room(scorer: Scorer, name: str, ubm: DiagGmm, speakers: int) -> None:
    size = scorer.size(ubm, speakers)
    limit = int(_MEMORY_SHARE * _memory())
    require(
        size <= limit,
        f"scorer={name} would need {readable_size(size)} for {speakers} models, over the limit of "
        f"{readable_size(limit)} here; use fewer bits, more streams, fewer Gaussians or scorer=mllr",
    )
