import subprocess

import pytest

from helpers import (
    OWN_VENV,
    SCORE,
    SPEAKERLIB,
    read_scores,
)


def test_four_cold_processes_on_a_generic_processor_agree(world, cli, here):
    """Also covers a cache that is shared while it is being filled."""
    systems = [
        "scorer=gmm",
        "scorer=cascade scorer.n_best=4",
        "scorer=dmm",
        "scorer=hddm",
        "scorer=linear selector=sq top_c=1",
    ]
    environment = OWN_VENV | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(here / "cache")}
    commands = [[SPEAKERLIB, *f"{SCORE} {system} out=generic{n}".split()] for n, system in enumerate(systems)]
    children = [subprocess.Popen(command, env=environment) for command in commands[:4]]
    assert [child.wait() for child in children] == [0] * 4
    subprocess.run(commands[4], env=environment, check=True)
    for n, system in enumerate(systems):
        cli(f"{SCORE} {system}")
        assert read_scores(f"generic{n}") == pytest.approx(read_scores(), abs=1e-5)
