import pytest


@pytest.mark.usefixtures("kaldi")
def test_the_benchmark_agrees_with_kaldi(tree, cli, monkeypatch):
    monkeypatch.setattr("speakerlib.benchmark.against_kaldi._V_TARGETS", {"gmm": 12})
    table = cli("benchmark recipe=librispeech corpus=. exp=exp suite=verification").out
    (row,) = [line.split("|") for line in table.splitlines() if line.startswith("| gmm ")]
    assert float(row[-2]) < 1e-3


@pytest.mark.usefixtures("kaldi")
def test_kaldis_ivector_chain_runs_beside_ours(tree, cli, monkeypatch):
    def small(bench):
        return bench.shape("small", 8, bench.at_rate)

    monkeypatch.setattr("speakerlib.benchmark.bench.Bench.tuned", property(small))
    monkeypatch.setattr("speakerlib.benchmark.ivectors._RANK", 5)
    monkeypatch.setattr("speakerlib.benchmark.ivectors._LDA_DIM", 4)
    table = cli("benchmark recipe=librispeech corpus=. exp=exp suite=ivectors").out
    rates = [float(line.split("|")[-2]) for line in table.splitlines() if line.startswith(("| Kaldi", "| ivector"))]
    assert len(rates) == 3
    assert max(rates) < 45
