# With neither an address nor a queue, a cluster of nj processes starts on loopback.
name: dask
address: null  # A running scheduler, such as tcp://HOST:8786.
queue: null  # slurm, sge or pbs: dask-jobqueue submits nj jobs.
options: {}  # For dask-jobqueue's cluster, beside its own jobqueue.yaml: +engine.options.memory=4GB
timeout: 600  # Seconds to wait without any worker.
