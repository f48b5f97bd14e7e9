"""Progress bars, for terminals only."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Returns the items, with a bar that appears after half a second and is gone at the end."""
    if not (label and sys.stderr.isatty()):
        return iter(items)
    from tqdm import tqdm

    return iter(tqdm(items, label, total, leave=False, delay=0.5))
