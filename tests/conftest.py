import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from helpers import enrolled, random_gmm, sample, write_features
from speakerlib.steps.main import main

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SMALL_DEMO = ["recipe=demo", "prepare.speakers=8", "prepare.background_speakers=6", "em.num_gauss=16"]


@pytest.fixture
def kaldi():
    """Runs a shell command with Kaldi's binaries, and returns its output."""
    if not shutil.which("gmm-gselect"):
        (pytest.fail if os.environ.get("REQUIRE_KALDI") else pytest.skip)("Kaldi's binaries are not on PATH")

    def run(command):
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", command], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """Every test runs in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(capfd):
    """Runs the command line in this process. With `fails`, the error must be one line that holds those words."""

    def run(*words, fails=None):
        capfd.readouterr()
        status = main(words[0].split() + [str(word) for word in words[1:]])
        out, err = capfd.readouterr()
        if fails is None:
            assert status == 0, err
        else:
            assert status == 1
            last = err.splitlines()[-1]
            assert last.startswith("speakerlib: error: ")
            for word in [fails] if isinstance(fails, str) else fails:
                assert word in last
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A finished run of a small demo. Tests must not change it."""
    exp = tmp_path_factory.mktemp("demo")
    assert main(["run", *SMALL_DEMO, f"exp={exp}"]) == 0
    return exp


@pytest.fixture
def world():
    """models/, test/ and trials for 12 generated speakers, with a cohort."""
    random = np.random.default_rng(0)
    ubm = random_gmm(random, 32, 6)
    voices = {f"s{n:02d}": random.normal(0, 0.35, ubm.means.shape) for n in range(12)}
    cohort = {f"c{n:02d}-0": sample(random, ubm, 200, random.normal(0, 0.35, ubm.means.shape)) for n in range(10)}
    enrolment = {f"{name}-e{n}": sample(random, ubm, 400, voice) for name, voice in voices.items() for n in range(2)}
    tests = {
        f"{name}-t{n}": sample(random, ubm, 60 + 70 * n, voice) for name, voice in voices.items() for n in range(2)
    }
    ubm = enrolled(ubm, enrolment, cohort)
    write_features("test", tests)
    Path("trials").write_text("".join(f"{m} {key} {'non' * (key[:3] != m)}target\n" for m in voices for key in tests))
    return SimpleNamespace(ubm=ubm, speakers=list(voices), enrolment=enrolment, tests=tests, cohort=cohort)
