import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from helpers import SCORE, SMALL_DEMO, SPEAKERLIB, lists, read_features, read_scores, write
from speakerlib.kaldi.data_dir import read_clips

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
        yield ["engine=dask", f"engine.address={address}"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_results_also_when_a_worker_dies(demo, cli, cluster):
    settings, workers = cluster
    cli("run exp=exp", *SMALL_DEMO, *settings)
    assert Path("exp/ubm/final.dubm").read_bytes() == (demo / "ubm/final.dubm").read_bytes()
    for path in (demo / "results").glob("*/scores"):
        assert read_scores(f"exp/results/{path.parent.name}/scores") == pytest.approx(read_scores(path), abs=1e-5)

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


def test_a_job_queue_starts_the_workers(world, cli, here, monkeypatch):
    write(
        "bin/sbatch", '#!/bin/bash\ncp "$1" job.$$\nbash job.$$ >/dev/null 2>&1 &\necho "Submitted batch job $!"\n'
    ).chmod(0o755)
    write("bin/scancel", '#!/bin/bash\npkill -P "$1" || true\n').chmod(0o755)
    monkeypatch.setenv("PATH", f"{here / 'bin'}{os.pathsep}{os.environ['PATH']}")
    cli(SCORE, "out=local")
    queue = "engine=dask engine.queue=slurm engine.timeout=60 nj=1 +engine.options.cores=1 +engine.options.memory=2GB"
    cli(f"{SCORE} {queue}", fails="interface=")
    cli(
        f"{SCORE} {queue} +engine.options.interface=lo +engine.options.worker_extra_args=[--dashboard-address,127.0.0.1:0]"
    )
    assert read_scores() == read_scores("local")
    assert "#SBATCH" in next(here.glob("job.*")).read_text()
