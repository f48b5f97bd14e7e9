"""A stage counts as up to date only if running it again would give the same result."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from helpers import CHECKOUT, SPEAKERLIB, TINY, killed_copies, read_scores, run_sh, write
from speakerlib import Recognizer
from speakerlib.pipeline import results

RUN = ["run exp=exp", *TINY]


def kinds_up_to_date(log):
    names = [Path(line.split()[1]).name for line in log.splitlines() if line.endswith("is up to date")]
    return list(dict.fromkeys(name.partition("-")[0] for name in names))


@pytest.fixture
def to_scores(monkeypatch):
    """Leaves out the report, which takes the longest."""
    monkeypatch.setattr(results, "STAGES", results.STAGES[:-1])


def test_damaged_files_are_made_again_or_refused_by_name(cli, to_scores):
    cli(*RUN)
    expected = read_scores("exp/results/gmm/scores")
    for pattern in (
        "results/gmm/scores",
        "cache/models-*/stats/*",
        "ubm/*.dubm",
        "features/test/*.ark",
        "data/audio/*",
    ):
        path = min(Path("exp").glob(pattern))
        status = path.stat()
        with path.open("r+b") as stream:
            stream.seek(200)
            stream.write(bytes(300))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        if "features" in pattern:
            cli("score exp=exp --force", *TINY, fails=[path.name, "damaged", "--stage 1"])
        assert f"{path.name} is missing or damaged" in cli(*RUN).err
        assert read_scores("exp/results/gmm/scores") == expected
    write("exp/features/test/.done.json", "{")
    assert cli(*RUN).err.count("starting from") == 1


def test_a_stage_notices_the_code_that_it_depends_on(here):
    shutil.copytree(CHECKOUT / "speakerlib", "code/speakerlib", ignore=shutil.ignore_patterns("*.pyc"))
    script = "from speakerlib.pipeline import results; results.STAGES = results.STAGES[:-1]; exec(open(%r).read())"

    def run():
        command = [Path(SPEAKERLIB).with_name("python"), "-c", script % SPEAKERLIB, "run", "exp=exp", *TINY]
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": "code"}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return kinds_up_to_date(done.stderr)

    run()
    assert run() == ["data", "features", "ubm", "models", "gmm"]
    with Path("code/speakerlib/frontend/chain.py").open("a") as stream:
        stream.write("EDITED = True\n")
    assert run() == []


def test_force_makes_the_running_stages_again(cli, to_scores):
    cli(*RUN)
    assert not kinds_up_to_date(run_sh("--exp", "exp", "--stage", "2", "--stop-stage", "2", "--force", *TINY).stderr)
    assert kinds_up_to_date(cli(*RUN).err) == ["data", "features", "ubm", "models", "gmm"]  # The UBM came out the same.
    assert not kinds_up_to_date(cli(*RUN, "--force").err)


def test_what_follows_a_forced_stage_notices_its_new_result(egs, cli, to_scores, monkeypatch):
    lines = Path("data/enroll/wav.scp").read_text().splitlines()
    write("data/enroll/wav.scp", "\n".join([f"{lines[0].split()[0]} cat $(printenv TAPE) |", *lines[1:]]))
    settings = ["exp=exp", "train_data=data/train", "em.num_gauss=4", "scorer=gmm", "conditions=[]", *egs]
    monkeypatch.setenv("TAPE", lines[0].split()[1])
    cli("run", *settings)
    monkeypatch.setenv("TAPE", lines[-1].split()[1])
    cli("features --force", *settings)
    assert kinds_up_to_date(cli("run", *settings).err) == ["data", "features", "ubm", "fitted"]


def test_prune_keeps_what_the_latest_run_and_the_sweep_use(cli, to_scores):
    cli(*RUN, "-m", "em.seed=1")
    cli(*RUN, "em.seed=2")
    cli(*RUN)
    mine = write("exp/cache/notes/mine", "")
    assert "deleted 2 cached folders" in cli("prune exp=exp").out
    assert mine.exists()
    for more in ([], ["-m", "em.seed=1"]):
        assert kinds_up_to_date(cli(*RUN, *more).err) == ["data", "features", "ubm", "models", "gmm"]


def test_a_users_files_in_the_cache_outlast_force_and_prune(cli, to_scores):
    cli(*RUN)
    mine = [write(name, "mine").resolve() for name in ("exp/ubm/notes", "exp/features/test/split/1/list")]
    cli(*RUN, "--force")
    cli(*RUN, "em.seed=1", "features.delta_order=0")
    assert "notes" in cli("prune exp=exp").err
    assert "deleted 0 cached folders" in cli("prune exp=exp").out
    assert not mine[0].with_name("final.dubm").exists()
    cli(*RUN)
    assert [path.read_text() for path in mine] == ["mine", "mine"]


@pytest.mark.parametrize("name", ["report.html", "results.csv", "results/gmm/scores"])
def test_a_recipe_replaces_no_file_of_the_users(cli, name):
    mine = write(f"exp/{name}", "mine")
    cli(*RUN, fails=[name, "did not write"])
    assert mine.read_text() == "mine"


def test_someone_removed_after_an_interrupted_run_stays_removed(cli):
    cli(*RUN)
    copies = killed_copies("exp/models", lambda: cli(*RUN, "em.seed=1"))
    for copy in copies[:: len(copies) // 4]:
        shutil.rmtree("exp/models")
        copy.rename("exp/models")
        Recognizer("exp/models").remove("voice0001")
        assert "models.2" in cli("evaluate exp=exp em.seed=1", *TINY).out
        assert "voice0001" not in Recognizer("exp/models").speakers


def test_a_refusal_names_the_setting_that_differs(cli):
    cli("run", *TINY)
    for setting, earlier, stage in (
        ("prepare.speakers=5", "4", 0),
        ("features.delta_order=0", "1", 1),
        ("em.num_gauss=8", "16", 2),
        ("cohort_size=7", "256", 3),
        ("scorer=linear", "gmm", 5),
        ("top_c=2", "5", 5),
    ):
        cli("evaluate", *TINY, setting, fails=[f": {setting} was {earlier} in the earlier run", f"--stage {stage}"])
