import os
import re
import subprocess
import sys

import pytest

from helpers import CHECKOUT, OWN_VENV, SCORE, SMALL_DEMO, SPEAKERLIB, read_scores, write


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    """Installs the examples of docs/experiments.md as they stand, and a broken plugin. Returns a way to run commands."""
    folder = tmp_path_factory.mktemp("plugins")
    page = (CHECKOUT / "docs/experiments.md").read_text()
    for name, source in re.findall(r"`(\w+\.py)`:\n\n```python\n(.*?)```", page, re.DOTALL):
        write(folder / "source" / name, source)
    write(folder / "source/nap_scorer.py", (CHECKOUT / "docs/nap_scorer.py").read_text())
    write(folder / "source/pyproject.toml", re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*install, "--target", folder / "site", folder / "source"], check=True)
    write(folder / "site/broken-1.dist-info/METADATA", "Name: broken\nVersion: 1\n")
    write(
        folder / "site/broken-1.dist-info/entry_points.txt",
        "[speakerlib.scorers]\nbroken = no_such_module:X\ngmm = no_such_module:Y\n",
    )

    def run(command):
        environment = OWN_VENV | {"PYTHONPATH": os.pathsep.join([str(folder / "site"), str(CHECKOUT)])}
        return subprocess.run([SPEAKERLIB, *command.split()], env=environment, capture_output=True, text=True)

    return run


def test_a_plugin_takes_overrides_and_works_in_the_cascade(world, plugins):
    outcomes = {}
    for settings in (
        "cosine",
        "cosine scorer.relevance=400",
        "cascade scorer@scorer.fine=cosine scorer.fine.relevance=400",
    ):
        assert plugins(f"convert models=models scorer={settings}").returncode == 0
        assert plugins(f"{SCORE} scorer={settings}").returncode == 0
        outcomes[settings] = read_scores()
    default, changed, in_cascade = outcomes.values()
    assert default != changed == in_cascade
    assert sum(max(world.speakers, key=lambda model: default[model, key]) == key[:3] for key in world.tests) > 18


def test_a_plugin_learns_from_the_background(world, plugins):
    assert "must first learn" in plugins(f"{SCORE} scorer=nap scorer.rank=2").stderr
    assert plugins("fit models=models data=enroll scorer=nap scorer.rank=2").returncode == 0
    assert plugins(f"{SCORE} scorer=nap scorer.rank=2").returncode == 0
    scores = read_scores()
    assert sum(max(world.speakers, key=lambda model: scores[model, key]) == key[:3] for key in world.tests) > 18


def test_a_plugin_sweeps_and_a_broken_one_breaks_nothing_else(plugins):
    listing = plugins("scorers").stdout
    assert re.search(r"cosine .*\n +scorer.relevance=16", listing)
    assert re.search(r"broken +BROKEN: .*no_such_module", listing)
    done = plugins(f"run -m exp=exp scorer=cosine,nap,gmm {' '.join(SMALL_DEMO)}")
    assert re.search(r"^cosine +16 .*\nnap +16 .*\ngmm +16", done.stdout, re.MULTILINE), done.stderr
    failed = plugins("run exp=exp scorer=broken")
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "plugin broken (no_such_module:X)" in failed.stderr
