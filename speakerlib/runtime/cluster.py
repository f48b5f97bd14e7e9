"""The engine for dask.distributed. Workers need this package, and the same files at the same paths."""

import logging
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal

from speakerlib.errors import InputError, require
from speakerlib.runtime.engine import Engine, Result, Task, in_order

_QUEUES = {"slurm": "SLURMCluster", "sge": "SGECluster", "pbs": "PBSCluster"}
_LOOPBACK = "127.0.0.1"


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

    @property
    def value(self) -> Any:
        return _unpickle(self._pickled)


_unpickle = lru_cache(maxsize=4)(pickle.loads)  # A map's function comes back with each of its tasks.


def _call(function: _Sealed, task: _Sealed) -> Any:
    return function.value(task.value)


def _keep(function: _Sealed) -> _Sealed:
    return function


class DaskEngine(Engine):
    """Tasks write nothing, so those of a worker that dies simply run again elsewhere."""

    def __init__(self, cluster: Cluster, jobs: int | None) -> None:
        super().__init__(jobs)
        self._cluster, self._open = cluster, ExitStack()

    def _start_cluster(self) -> Any:
        # Without a dashboard, Dask still serves HTTP, by default on every interface.
        private = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
        if self._cluster.queue is None:
            from distributed import LocalCluster

            addresses = {
                "dashboard_address": None,
                "worker_dashboard_address": f"{_LOOPBACK}:0",
                "scheduler_kwargs": private,
            }
            return LocalCluster(
                n_workers=self.jobs, threads_per_worker=1, host=_LOOPBACK, silence_logs=logging.ERROR, **addresses
            )
        import dask
        import dask_jobqueue

        options, queue = dict(self._cluster.options), self._cluster.queue
        scheduler = {
            **(dask.config.get(f"jobqueue.{queue}.scheduler-options", None) or {}),
            **options.pop("scheduler_options", {}),
        }
        if not (
            scheduler.keys() & {"host", "interface"}
            or options.get("interface")
            or dask.config.get(f"jobqueue.{queue}.interface", None)
        ):
            raise InputError(
                f"engine.queue={queue} must listen for its workers, and whoever reaches that port can run code; "
                "name a trusted network with +engine.options.interface=NAME"
            )
        return getattr(dask_jobqueue, _QUEUES[queue])(scheduler_options=private | scheduler, **options)

    @cached_property
    def _client(self) -> Any:
        try:
            from distributed import Client

            cluster: Any = self._cluster.address or self._open.enter_context(self._start_cluster())
            if self._cluster.queue:
                cluster.scale(jobs=self.jobs)
            client = self._open.enter_context(
                Client(cluster, timeout=min(15, self._cluster.timeout), set_as_default=False)
            )
            client.wait_for_workers(1, timeout=self._cluster.timeout)
        except ImportError:
            raise InputError("engine=dask needs the cluster extra: pip install '.[cluster]'") from None
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"cannot use the Dask cluster: {error}") from None
        return client

    def _run(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        from distributed import KilledWorker

        client = self._client
        # As a task, not scattered data, the function outlives any worker; it is sent to each only once.
        shared = client.submit(_keep, _Sealed(function), pure=False)
        ahead = 4 * max(self.jobs, sum(client.nthreads().values()))
        try:
            yield from in_order(lambda task: client.submit(_call, shared, _Sealed(task), pure=False), tasks, ahead)
        except KilledWorker:
            raise InputError("a task killed every worker that tried it; give the workers more memory") from None

    def close(self) -> None:
        self._open.close()
