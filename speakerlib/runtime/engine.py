"""Maps work over workers. Every parallel step is written once, against `Engine.map`."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import cache
from typing import Any, TypeVar

from speakerlib.errors import require
from speakerlib.runtime.progress import progress

Task = TypeVar("Task")
Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Engine:
    """Threads on this machine; the kernels release the GIL."""

    def __init__(self, jobs: int | None = None) -> None:
        require(jobs is None or 1 <= jobs <= 4096, f"nj={jobs} must be 1 to 4096")
        self.jobs = jobs or available_cores()

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task], label: str = "") -> Iterator[Result]:
        """Results in the tasks' order. Few are held at a time, so memory does not grow with their number."""
        return progress(self._run(function, tasks), label, len(tasks) if isinstance(tasks, Sized) else None)

    @property
    def local(self) -> "Engine":
        """For work that is not worth sending to another machine."""
        return Engine(self.jobs)

    def _run(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        if self.jobs == 1 or (isinstance(tasks, Sized) and len(tasks) == 1):
            yield from map(function, tasks)
            return
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(min(self.jobs, available_cores() * 4)) as pool:
            yield from in_order(lambda task: pool.submit(function, task), tasks, 2 * self.jobs)

    def close(self) -> None:
        """Releases the workers."""


@cache
def _helpers(process: int) -> Any:
    """Per process, since a fork inherits no threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(available_cores())


def at_once(function: Callable[[Task], Result], parts: Sequence[Task]) -> list[Result]:
    """Runs the parts of one small job side by side, on threads that are kept waiting for it."""
    others = [_helpers(os.getpid()).submit(function, part) for part in parts[1:]]
    return [function(parts[0]), *(other.result() for other in others)]


def in_order(submit: Callable[[Task], Any], tasks: Iterable[Task], ahead: int) -> Iterator[Any]:
    """The results of futures, with at most `ahead` of them pending."""
    pending: deque[Any] = deque()
    try:
        for task in tasks:
            pending.append(submit(task))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def batched(
    items: Iterable[Task], size: Callable[[Task], int], limit: int, most: int | None = None
) -> Iterator[list[Task]]:
    """Runs of at most `most` items whose sizes add up to at most `limit`; a larger item goes alone."""
    batch: list[Task] = []
    total = 0
    for item in items:
        added = size(item)
        if batch and (total + added > limit or len(batch) == most):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += added
    if batch:
        yield batch
