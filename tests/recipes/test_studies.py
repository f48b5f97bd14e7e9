from pathlib import Path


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
