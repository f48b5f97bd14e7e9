import subprocess
from pathlib import Path

from helpers import CHECKOUT, OWN_VENV, SMALL_DEMO, TINY, read_csv


def test_a_parallel_sweep_shares_work_and_equals_single_runs(demo):
    sweep = [
        "-m",
        *SMALL_DEMO[:-1],
        "scorer=gmm,hddm,mllr",
        "em.num_gauss=8,16",
        "hydra/launcher=joblib",
        "hydra.launcher.n_jobs=3",
    ]
    done = subprocess.run([CHECKOUT / "run.sh", "--exp", "a, b", *sweep], env=OWN_VENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [done.stderr.count(words) for words in ("starting from wav.scp", "Gaussians on", " 8 models")] == [4, 2, 2]
    assert done.stdout.count("EER %  ") == 2  # One header, with the EER and the raw EER.
    rows = read_csv("a, b/sweep/results.csv")
    assert [row["system"] for row in rows] == [
        f"{name} em.num_gauss={size}" for name in ("gmm", "hddm", "mllr") for size in (8, 16)
    ]
    for name in ("error_vs_time.png", "error_vs_time.pdf", "det.png", "det.pdf", "results.tex"):
        assert Path("a, b/sweep", name).stat().st_size
    assert "scorer=gmm,hddm,mllr em.num_gauss=8,16" in Path("a, b/sweep/report.html").read_text()
    (scores,) = Path("a, b/sweep").glob("*num_gauss=16*/results/hddm/scores")
    assert scores.read_text() == (demo / "results/hddm/scores").read_text()
    assert [path.name for path in Path().iterdir()] == ["a, b"]


def test_a_failed_point_is_named_and_the_others_count(cli):
    printed = cli(
        "run -m exp=exp scorer=mllr", *SMALL_DEMO[:-1], "em.num_gauss=0,4", fails=["1 of 2", "em.num_gauss=0"]
    ).out
    assert "mllr em.num_gauss=4" in printed


def test_each_sweep_keeps_its_table(cli):
    for seed in (1, 2, 2):
        cli("run -m exp=exp", *TINY, f"top_c={seed},3")
    assert [row["system"] for row in read_csv("exp/sweep/results.csv")] == ["gmm top_c=2", "gmm top_c=3"]
    [earlier] = Path("exp/sweep/earlier").iterdir()
    assert [row["system"] for row in read_csv(earlier / "results.csv")] == ["gmm top_c=1", "gmm top_c=3"]
    assert (earlier / "report.html").exists()


def test_a_row_that_alone_is_normalised_says_so(egs, cli, monkeypatch):
    monkeypatch.setattr("speakerlib.pipeline.plan._COHORT_SPEAKERS", 4)
    cli("run -m exp=exp train_data=data/train em.num_gauss=8 conditions=[] scorer=gmm,isv", *egs)
    assert [(row["system"], row["norm"]) for row in read_csv("exp/sweep/results.csv")] == [
        ("gmm norm=s", "s"),
        ("isv", "none"),
    ]
