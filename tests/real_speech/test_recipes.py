"""The default recipe and both papers' recipes, on half an hour of LibriSpeech.

With 60 target trials, one more miss is 1.7 points of EER. Each limit allows two more than 0.2.0 has, and chance is 50%.
"""

from helpers import read_csv


def column(path, name):
    """Returns that column's figures, by the text in the first column."""
    return {next(iter(row.values())): float(row[name]) for row in read_csv(path)}


def assert_eers_within(limits):
    eers = column("exp/results.csv", "EER %")
    assert {system: eers[system] for system, limit in limits.items() if eers[system] > limit} == {}


def test_the_default_recipe(small_corpus, cli):
    cli("run recipe=librispeech exp=exp", f"corpus={small_corpus}")
    assert_eers_within({"robust": 8.4, "gmm": 8.4})
    assert min(column("exp/results.csv", "identified %").values()) >= 90
    assert max(column("exp/results.csv", "Cllr").values()) < 0.35


def test_discrete_densities(small_corpus, cli):
    cli("run recipe=discrete_sv exp=exp ubm_sizes=[64,512]", f"corpus={small_corpus}")
    assert_eers_within({"gmm_64": 10.4, "gmm_512": 8.4, "hddm_i_64": 13.4, "hddm_i_512": 12.2, "dmm_a_512": 10.1})
    # Three bits make a DMM as accurate as its GMM, and an HDDMM is as accurate as its DMM.
    eers = column("exp/results.csv", "EER %")
    assert abs(eers["dmm_c_512"] - eers["gmm_512"]) < 2
    assert abs(eers["hddmm_a_512"] - eers["dmm_c_512"]) < 0.5
    assert column("exp/table4.csv", "EER %")["dmm_c"] == eers["dmm_c_512"]


def test_fast_mllr_identification(small_corpus, cli):
    cli("run recipe=fast_mllr_id exp=exp em.num_gauss=128", f"corpus={small_corpus}")
    assert_eers_within({"gmm": 13.7, "mllr": 23.4, "cascade": 13.7})
    # Among 80 speakers, MLLR alone is less accurate than the GMM, and the cascade wins that back.
    accuracy = column("exp/accuracy_and_time.csv", "accuracy %")
    assert min(accuracy["10 s, gmm"], accuracy["10 s, gmm hash"], accuracy["long, gmm"]) >= 85
    assert 60 <= accuracy["10 s, mllr"] < accuracy["10 s, cascade"]
    assert accuracy["10 s, cascade"] >= accuracy["10 s, gmm"] - 5
