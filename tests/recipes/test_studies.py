from pathlib import Path

import pytest

from helpers import audio_dir, babble, metrics


def test_the_discrete_densities_recipe(tree, cli):
    printed = cli(
        "run recipe=discrete_sv corpus=. exp=exp ubm_sizes=[64,512] em.num_iters=1 scorers=[gmm,hddm_i,dmm_a]"
    ).out
    assert "11.43" in printed
    assert [line.split(",")[0] for line in Path("exp/table3.csv").read_text().splitlines()] == [
        "Gaussians",
        "512",
        "64",
    ]
    assert len(Path("exp/table4.csv").read_text().splitlines()) == 3
    assert Path("exp/figure1.png").read_bytes().startswith(b"\x89PNG")


def test_the_fast_mllr_recipe(tree, cli):
    assert "6.08" in cli("run recipe=fast_mllr_id corpus=LibriSpeech exp=exp em.num_gauss=32").out
    rows = [line.split(",") for line in Path("exp/trade_off.csv").read_text().splitlines()]
    assert [row[-1] for row in rows if row[1] == ' 50"'] == ["0.00", "0.00"]  # A full shortlist loses nothing.
    assert all(Path(f"exp/{name}.png").exists() for name in ("time_vs_speakers", "n_best", "trade_off", "trade_off_2"))


def test_the_conditions_recipe(tree, cli):
    audio_dir("sounds", {"hum": babble(1, 8000)}, 8000)
    cli("run recipe=conditions corpus=LibriSpeech exp=exp em.num_gauss=16 conditions=[] scorer=gmm test_noises=sounds")
    header, row = (line.split(",") for line in Path("exp/conditions.csv").read_text().splitlines())
    assert header[1:] == ["clean", "short", "phone", "room", "noise", "real noise", "babble", "damaged"]
    assert float(row[1]) == pytest.approx(metrics("exp/results/gmm")["eer_percent"], abs=0.1)
    assert float(row[-1]) > float(row[1])
