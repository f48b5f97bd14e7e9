import pytest


@pytest.mark.usefixtures("kaldi")
def test_the_benchmark_agrees_with_kaldi(tree, cli, monkeypatch):
    monkeypatch.setattr("speakerlib.benchmark.against_kaldi._V_TARGETS", {"gmm": 12})
    table = cli("benchmark recipe=librispeech corpus=. exp=exp suite=verification").out
    (row,) = [line.split("|") for line in table.splitlines() if line.startswith("| gmm ")]
    assert float(row[-2]) < 1e-3
