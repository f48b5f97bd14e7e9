"""Maps work over workers. Every parallel step is written once, against `Engine.map`."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import cache, cached_property
from itertools import chain, islice
from typing import Any, TypeVar

from speakerlib.errors import require
from speakerlib.runtime.progress import progress

Task = TypeVar("Task")
Result = TypeVar("Result")


_this_thread = threading.local()


def _become_worker() -> None:
    _this_thread.is_worker = True


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Engine:
    """Threads on this machine; the kernels release the GIL."""

    def __init__(self, jobs: int | None = None) -> None:
        require(jobs is None or 1 <= jobs <= 4096, f"nj={jobs} must be 1 to 4096")
        self.jobs = jobs or available_cores()

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task], label: str = "") -> Iterator[Result]:
        """Yields the results in the tasks' order. Few are held at a time, so memory does not grow with their number."""
        return progress(self._run(function, tasks), label, len(tasks) if isinstance(tasks, Sized) else None)

    @property
    def threads(self) -> int:
        """The number of threads that the caller may use. A worker gets one, since other workers use the rest."""
        return 1 if getattr(_this_thread, "is_worker", False) else self.jobs

    @property
    def local(self) -> "Engine":
        """An engine for work that is not worth sending to another machine."""
        return Engine(self.jobs)

    def _run(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        remaining = iter(tasks)
        first_two = list(islice(remaining, 2))
        tasks = chain(first_two, remaining)
        if self.threads == 1 or len(first_two) < 2:
            yield from map(function, tasks)
            return
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(min(self.jobs, available_cores() * 4), initializer=_become_worker) as pool:
            yield from in_order(lambda task: pool.submit(function, task), tasks, 2 * self.jobs)

    def close(self) -> None:
        """Releases the workers."""


@cache
def _helpers(process: int) -> Any:
    """Returns a pool of threads for each process, since a fork inherits no threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(available_cores())


def at_once(function: Callable[[Task], Result], parts: Sequence[Task]) -> list[Result]:
    """Runs the parts of one small job side by side, on threads that are kept waiting for it."""
    others = [_helpers(os.getpid()).submit(function, part) for part in parts[1:]]
    return [function(parts[0]), *(other.result() for other in others)]


class _OneBlasThread:
    """Holds BLAS to one thread while anyone is inside. The setting is the whole process's, so the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0

    def assume(self) -> None:
        """Notes that this process's BLAS has only one thread, which spares the search for its libraries."""
        self._inside += 1

    @cached_property
    def _controller(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limits = self._controller.limit(limits=1, user_api="blas")
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limits.restore_original_limits()


one_blas_thread = _OneBlasThread()


def in_order(submit: Callable[[Task], Any], tasks: Iterable[Task], ahead: int) -> Iterator[Any]:
    """Yields the results of futures, with at most `ahead` of them pending."""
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
    """Yields runs of at most `most` items whose sizes add up to at most `limit`; a larger item goes alone."""
    batch: list[Task] = []
    total = 0
    for item in items:
        added = size(item)
        if batch and (total + added > limit or len(batch) == most):
            yield batch
            batch = []
            total = 0
        batch.append(item)
        total += added
    if batch:
        yield batch
