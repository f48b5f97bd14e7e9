import shutil
from pathlib import Path

import pytest

from helpers import audio_dir, babble, metrics, read_csv
from speakerlib.recipes.conversations.assembling import Style


def test_the_discrete_densities_recipe(tree, cli):
    cli("run recipe=discrete_sv corpus=. exp=exp ubm_sizes=[64,512] em.num_iters=1 scorers=[gmm,hddm_i,dmm_a]")

    def assert_shows(row, prefix, label):
        measured = metrics(f"exp/results/{label}")
        assert 0 < measured["eer_percent"] < 45
        assert float(row[f"{prefix}EER %"]) == pytest.approx(measured["eer_percent"], abs=0.006)
        # The paper's cost is not normalised: rejecting everyone costs C_miss * P_target = 0.1.
        assert float(row[f"{prefix}raw minDCF"]) == pytest.approx(0.1 * measured["min_dcf"], abs=1e-4)

    table_3 = read_csv("exp/table3.csv")
    assert [row["Gaussians"] for row in table_3] == ["512", "64"]
    for row in table_3:
        assert_shows(row, "GMM ", f"gmm_{row['Gaussians']}")
        assert_shows(row, "HDDM ", f"hddm_i_{row['Gaussians']}")
    table_4 = read_csv("exp/table4.csv")
    assert [row["model"] for row in table_4] == ["gmm", "dmm_a"]
    for row in table_4:
        assert_shows(row, "", f"{row['model']}_512")
    assert Path("exp/figure1.png").read_bytes().startswith(b"\x89PNG")


def test_the_fast_mllr_recipe(tree, cli):
    cli("run recipe=fast_mllr_id corpus=LibriSpeech exp=exp em.num_gauss=32")
    systems = {row["tests, system"]: row for row in read_csv("exp/accuracy_and_time.csv")}
    shortlists = {row["tests, N"]: row for row in read_csv("exp/trade_off.csv")}
    n_best = {row["tests, system"]: row for row in read_csv("exp/n_best.csv")}
    for kind in ("10 s", "long"):
        gmm = systems[f"{kind}, gmm"]
        mllr = systems[f"{kind}, mllr"]
        assert float(gmm["accuracy %"]) > 70
        loss = float(gmm["accuracy %"]) - float(mllr["accuracy %"])
        assert float(mllr["loss, points"]) == pytest.approx(loss, abs=0.02)
        # A shortlist of one is MLLR's answer, and a full one loses nothing.
        assert shortlists[f"{kind}, 1"]["accuracy %"] == mllr["accuracy %"] == n_best[f"{kind}, mllr"]["N = 1"]
        assert shortlists[f"{kind}, 50"]["accuracy %"] == gmm["accuracy %"]
    assert all(Path(f"exp/{name}.png").exists() for name in ("time_vs_speakers", "n_best", "trade_off", "trade_off_2"))


def test_the_conditions_recipe(tree, cli):
    audio_dir("sounds", {"hum": babble(1, 8000)}, 8000)
    cli("run recipe=conditions corpus=LibriSpeech exp=exp em.num_gauss=16 conditions=[] scorer=gmm test_noises=sounds")
    header, row = (line.split(",") for line in Path("exp/conditions.csv").read_text().splitlines())
    assert header[1:] == ["clean", "short", "phone", "room", "noise", "real noise", "babble", "damaged"]
    assert float(row[1]) == pytest.approx(metrics("exp/results/gmm")["eer_percent"], abs=0.1)
    assert float(row[-1]) > float(row[1])


def test_the_conversations_recipe(tree, cli, monkeypatch):
    package = "speakerlib.recipes.conversations"
    monkeypatch.setattr(f"{package}.study.STYLES", {"read turns": Style((2, 2), (15, 15), (3, 4))})
    monkeypatch.setattr(f"{package}.naming.STYLES", {"read turns": Style((2, 2), (8, 8), (3, 4))})
    for name, value in (("CALLS", 3), ("PEOPLE", 1), ("TRUE_CALLS", 1)):
        monkeypatch.setattr(f"{package}.searching.{name}", value)
    monkeypatch.setattr(f"{package}.naming._GROUPED_PEOPLE", 2)
    Path("real").mkdir()
    shutil.copy(min(Path("LibriSpeech/dev-clean").rglob("*.wav")), "real/one.wav")
    Path("real/one.rttm").write_text("SPEAKER one 1 0 60 <NA> <NA> Ana <NA> <NA>\n")
    cli("run recipe=conversations corpus=LibriSpeech exp=exp prepare.minutes=0.1 conversations=real test_music=real")
    [real, *_] = read_csv("exp/real.csv")
    assert (real["conversations"], real["speech s"]) == ("one", "59.5")
    assert 50 < float(real["missed %"]) < 100
    assert float(read_csv("exp/assembled.csv")[0]["DER %"]) < 60
