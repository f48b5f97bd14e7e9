"""The engine for dask.distributed. Workers need this package, and the same files at the same paths."""

import logging
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal

from speakerlib.errors import InputError, require
from speakerlib.runtime.code import named_by_user
from speakerlib.runtime.engine import Engine, Result, Task, in_order

log = logging.getLogger(__name__)

_QUEUES = {"slurm": "SLURMCluster", "sge": "SGECluster", "pbs": "PBSCluster"}
_LOOPBACK = "127.0.0.1"
# Even without a dashboard, schedulers and workers serve HTTP, by default on every interface.
_HTTP_ADDRESS = f"{_LOOPBACK}:0"
_PRIVATE_SCHEDULER = {"dashboard": False, "dashboard_address": _HTTP_ADDRESS}
_PRIVATE_WORKER = ["--no-dashboard", "--dashboard-address", _HTTP_ADDRESS]
_POLL_SECONDS = 1.0
_LOST_SCHEDULER = "the connection to the Dask scheduler was lost; run again once it is back"


@dataclass(frozen=True)
class Cluster:
    address: str | None
    queue: Literal["slurm", "sge", "pbs"] | None
    options: Any = field(default_factory=dict)
    timeout: float = 600.0

    def __post_init__(self) -> None:
        require(not (self.address and self.queue), "give engine.address or engine.queue, not both")


class _Sealed:
    """Hides a value from Dask, which would search it for tasks and open a gallery on the scheduler."""

    def __init__(self, value: Any) -> None:
        self._pickled = pickle.dumps(value)
        self._named_by_user = set(named_by_user)

    @property
    def value(self) -> Any:
        named_by_user.update(self._named_by_user)  # The user's choice of scorers holds on the workers too.
        return _unpickle(self._pickled)


_unpickle = lru_cache(maxsize=4)(pickle.loads)  # A map's function comes back with each of its tasks.


def _call(function: _Sealed, task: _Sealed) -> Any:
    return function.value(task.value)


def _keep(function: _Sealed) -> _Sealed:
    return function


def _local_cluster(workers: int) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=_LOOPBACK,
        silence_logs=logging.ERROR,
        dashboard_address=None,
        worker_dashboard_address=_HTTP_ADDRESS,
        scheduler_kwargs=dict(_PRIVATE_SCHEDULER),
    )


def _queue_cluster(queue: str, options: dict[str, Any]) -> Any:
    import dask
    import dask_jobqueue

    def configured(name: str) -> Any:
        """Returns a setting from the user's jobqueue.yaml."""
        return dask.config.get(f"jobqueue.{options.get('config_name', queue)}.{name}", None)

    scheduler = {**(configured("scheduler-options") or {}), **options.get("scheduler_options", {})}
    require(
        scheduler.keys() & {"host", "interface"} or options.get("interface") or configured("interface"),
        f"engine.queue={queue} must listen for its workers, and whoever reaches that port can run code; "
        "name a trusted network with +engine.options.interface=NAME",
    )
    worker_arguments = options.get("worker_extra_args") or configured("worker-extra-args") or configured("extra") or []
    private = {
        "scheduler_options": _PRIVATE_SCHEDULER | scheduler,
        "worker_extra_args": [*_PRIVATE_WORKER, *worker_arguments],
    }
    return getattr(dask_jobqueue, _QUEUES[queue])(**options | private)


@dataclass(frozen=True)
class _Watched:
    """A future whose result is awaited by `wait`. Dask's own would wait for ever on a cluster without workers."""

    future: Any
    wait: Callable[[Any], None]

    def result(self) -> Any:
        self.wait(self.future)
        return self.future.result()

    def cancel(self) -> None:
        if self.future.client.status == "running":
            self.future.cancel()


class DaskEngine(Engine):
    """Tasks write nothing, so those of a worker that dies simply run again elsewhere."""

    def __init__(self, cluster: Cluster, jobs: int | None) -> None:
        super().__init__(jobs)
        self._settings = cluster
        self._open = ExitStack()
        self._may_resubmit = True  # False until replacements finish a task, so that useless jobs are not repeated.

    def _start_cluster(self) -> Any:
        if self._settings.queue is None:
            return self._open.enter_context(_local_cluster(self.jobs))
        cluster = self._open.enter_context(_queue_cluster(self._settings.queue, dict(self._settings.options)))
        cluster.scale(jobs=self.jobs)
        return cluster

    @cached_property
    def _client(self) -> Any:
        timeout = self._settings.timeout
        try:
            from distributed import Client

            cluster = self._settings.address or self._start_cluster()
            client = self._open.enter_context(Client(cluster, timeout=min(15, timeout), set_as_default=False))
            client.wait_for_workers(1, timeout=timeout)
        except ImportError:
            raise InputError("engine=dask needs the cluster extra: pip install '.[cluster]'") from None
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"cannot use the Dask cluster: {error}") from None
        return client

    def _threads(self) -> int:
        """Returns the number of threads of the workers that are alive."""
        client = self._client
        try:
            if client.status == "running":
                return sum(client.nthreads().values())
        except OSError:
            pass
        raise InputError(_LOST_SCHEDULER)

    def _wait(self, future: Any) -> None:
        while not future.done():
            try:
                future.exception(timeout=_POLL_SECONDS)  # Unlike result(), it raises no TimeoutError of the task's.
            except TimeoutError:
                if not self._threads():
                    self._get_new_workers()
        self._may_resubmit = True

    def _get_new_workers(self) -> None:
        timeout = self._settings.timeout
        deadline = time.monotonic() + timeout
        advice = "start some and run again"
        if self._settings.queue:
            advice = "raise engine.timeout if the queue is busy, or else +engine.options.walltime"
            require(
                self._may_resubmit,
                "the queue's workers ended twice without finishing a task; raise +engine.options.walltime or memory",
            )
            self._resubmit(deadline)
        while not self._threads():
            require(
                time.monotonic() < deadline,
                f"every Dask worker is gone, and none came within engine.timeout={timeout:g} seconds; {advice}",
            )
            time.sleep(_POLL_SECONDS / 4)

    def _resubmit(self, deadline: float) -> None:
        log.info("the queue's workers have ended; submitting %d new jobs", self.jobs)
        self._may_resubmit = False
        cluster = self._client.cluster
        cluster.scale(jobs=0)  # dask-jobqueue goes on counting a job that has ended.
        while cluster.workers and time.monotonic() < deadline:
            time.sleep(0.05)
        cluster.scale(jobs=self.jobs)

    def _run(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        ahead = 4 * max(self.jobs, self._threads())
        from distributed import KilledWorker

        # As a task, not scattered data, the function outlives any worker; it is sent to each only once.
        shared = self._client.submit(_keep, _Sealed(function), pure=False)

        def submit(task: Task) -> _Watched:
            return _Watched(self._client.submit(_call, shared, _Sealed(task), pure=False), self._wait)

        try:
            yield from in_order(submit, tasks, ahead)
        except KilledWorker:
            raise InputError("every worker that tried a task died; give the workers more memory or time") from None
        except ModuleNotFoundError as error:
            raise InputError(f"the workers cannot import {error.name}; install it, or put it on PYTHONPATH") from None
        except CancelledError:
            raise InputError(_LOST_SCHEDULER) from None

    def close(self) -> None:
        self._open.close()
