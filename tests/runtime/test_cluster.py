import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from helpers import SCORE, SMALL_DEMO, SPEAKERLIB, lists, read_features, read_scores, write
from speakerlib.errors import InputError
from speakerlib.kaldi.data_dir import read_clips
from speakerlib.runtime.cluster import Cluster, DaskEngine

DASK = str(Path(sys.executable).with_name("dask"))
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


def wait_for(path):
    deadline = time.monotonic() + 120
    while not (Path(path).exists() and Path(path).read_text().strip()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return Path(path).read_text()


def listening_hosts(parent):
    hosts = set()
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):  # A command of wav.scp may end while we look.
            hosts |= {link.laddr.ip for link in process.net_connections() if link.status == "LISTEN"}
    return hosts


@pytest.fixture
def cluster(tmp_path_factory):
    """A real scheduler and two workers, in another working directory."""
    folder = tmp_path_factory.mktemp("dask")
    quiet = {"cwd": folder, "stderr": subprocess.DEVNULL}
    processes = [
        subprocess.Popen([DASK, "scheduler", "--port", "0", "--scheduler-file", "scheduler.json", *LOOPBACK], **quiet)
    ]
    try:
        address = json.loads(wait_for(folder / "scheduler.json"))["address"]
        processes += [
            subprocess.Popen([DASK, "worker", address, "--nthreads", "1", "--no-nanny", *LOOPBACK], **quiet)
            for _ in range(2)
        ]
        yield ["engine=dask", f"engine.address={address}"], processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_results_also_when_a_worker_dies(demo, cli, cluster):
    settings, (scheduler, *workers) = cluster
    cli("run exp=exp", *SMALL_DEMO, *settings)
    assert Path("exp/ubm/final.dubm").read_bytes() == (demo / "ubm/final.dubm").read_bytes()
    for path in (demo / "results").glob("*/scores"):
        assert read_scores(f"exp/results/{path.parent.name}/scores") == pytest.approx(read_scores(path), abs=1e-5)

    shutil.copytree(demo / "models", "models")
    learnt = []
    for engine in ([], settings):
        cli(f"fit models=models data={demo}/features/train scorer=isv scorer.rank=3", *engine)
        cli(
            f"score models=models data={demo}/features/test trials={demo}/data/trials out=scores scorer=isv scorer.rank=3",
            *engine,
        )
        learnt.append(read_scores())
    assert learnt[0] == pytest.approx(learnt[1], abs=1e-5)

    sources = {key: clip.source for key, clip in read_clips(demo / "data/test").items()}
    victim = sorted(sources)[len(sources) // 2]
    sources[victim] = f"if mkdir once; then kill -9 $PPID; fi; cat {sources[victim]} |"  # Its parent is the worker.
    cli(
        f"features data={lists('data', sources)} out=out features=mfcc24_warp features.mfcc.sample_frequency=8000",
        *settings,
    )
    assert sorted(worker.poll() or 0 for worker in workers) == [-signal.SIGKILL, 0]
    expected = read_features(demo / "features/test")
    assert {key: frames.tolist() for key, frames in read_features("out").items()} == {
        k: v.tolist() for k, v in expected.items()
    }

    with closing(DaskEngine(Cluster(settings[1].partition("=")[2], None, timeout=2), 1)) as engine:
        assert list(engine.map(abs, [-1])) == [1]
        for worker in workers:
            worker.kill()
            worker.wait()
        with pytest.raises(InputError, match=r"every Dask worker is gone.*engine.timeout=2"):
            list(engine.map(abs, [-1]))
        scheduler.kill()
        scheduler.wait()
        with pytest.raises(InputError, match="scheduler was lost"):
            list(engine.map(abs, [-1]))


def test_a_cluster_of_our_own_listens_on_loopback_only(demo):
    lists(
        "data",
        {
            "a-1": f"echo 1 >started; until test -e seen; do sleep 0.1; done; cat {demo}/data/audio/voice0000-test00.wav |"
        },
    )
    child = subprocess.Popen(
        [SPEAKERLIB, "features", "data=data", "out=out", "features=mfcc39_cmvn", "engine=dask", "nj=2"]
    )
    try:
        wait_for("started")
        hosts = listening_hosts(psutil.Process(child.pid))
    finally:
        write("seen", "")
    assert (child.wait(), hosts) == (0, {"127.0.0.1"})


@pytest.fixture
def slurm(here, monkeypatch):
    """A stand-in that runs each job at once. A job's id is its process's."""
    write(
        "bin/sbatch", '#!/bin/bash\ncp "$1" job.$$\nbash job.$$ >/dev/null 2>&1 &\necho $! >>jobs\necho "Submitted batch job $!"\n'
    ).chmod(0o755)  # fmt: skip
    write("bin/scancel", '#!/bin/bash\npkill -P "$1" || true\n').chmod(0o755)
    monkeypatch.setenv("PATH", f"{here / 'bin'}{os.pathsep}{os.environ['PATH']}")


def submitted_jobs():
    return [int(job) for job in Path("jobs").read_text().split()]


def test_a_job_queue_starts_the_workers(world, cli, here, slurm):
    cli(SCORE, "out=local")
    queue = "engine=dask engine.queue=slurm engine.timeout=60 nj=1 +engine.options.cores=1 +engine.options.memory=2GB"
    cli(f"{SCORE} {queue}", fails="interface=")
    cli(f"{SCORE} {queue} +engine.options.interface=lo +engine.options.worker_extra_args=[--lifetime,1h]")
    assert read_scores() == read_scores("local")
    script = next(here.glob("job.*")).read_text()
    assert "#SBATCH" in script
    assert "--lifetime 1h" in script


def test_a_queues_workers_listen_on_loopback_and_are_replaced_while_that_helps(slurm):
    options = {"cores": 1, "memory": "2GB", "interface": "lo", "nanny": False}
    with closing(DaskEngine(Cluster(None, "slurm", options, timeout=60), 1)) as engine:
        assert list(engine.map(abs, [-1])) == [1]
        assert listening_hosts(psutil.Process(submitted_jobs()[0])) == {"127.0.0.1"}

        subprocess.run(["scancel", str(submitted_jobs()[0])], check=True)  # As the wall time would.
        assert list(engine.map(time.sleep, [0.2, 0.2])) == [None, None]
        assert len(submitted_jobs()) == 2

        with pytest.raises(InputError, match="walltime"):
            list(engine.map(os.system, ["sleep 0.6; kill -9 $PPID"]))  # Its parent is the worker.
        assert len(submitted_jobs()) == 3
