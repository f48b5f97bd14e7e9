import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import SCORE, read_scores, write
from speakerlib.evaluation.calibration import cross_calibrate, fit_calibration
from speakerlib.evaluation.detection import Costs, Tradeoff, actual_dcf, cllr, eer_interval, resampled_eers
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.reporting.tables import Table

EVALUATE = "evaluate scores=scores trials=trials out=out"


def metrics():
    return json.loads(Path("out/metrics.json").read_text())


def gaussian_ratios(random, count, separation=2.0):
    labels = random.random(count) < 0.2
    return separation * (random.normal(size=count) + np.where(labels, 1, -1) * separation / 2), labels


@pytest.mark.parametrize("order", [range(8), range(7, -1, -1), [0, 4, 1, 5, 2, 6, 3, 7]])
def test_all_tied_is_chance(cli, order):
    write("trials", "".join(f"m u{n} {'non' * (n < 4)}target\n" for n in order))
    write("scores", "".join(f"m u{n} 0\n" for n in range(8)))
    cli(EVALUATE)
    assert [metrics()[key] for key in ("eer_percent", "min_dcf", "cllr", "min_cllr")] == pytest.approx([50, 1, 1, 1])


@given(st.lists(st.integers(0, 6), min_size=1), st.lists(st.integers(-3, 4), min_size=1), st.floats(0.01, 0.9))
def test_rates_equal_a_search_over_thresholds(targets, nontargets, prior):
    tradeoff = Tradeoff.of(np.array(targets + nontargets, float), np.arange(len(targets + nontargets)) < len(targets))
    points = [(np.mean(np.less(targets, t)), np.mean(np.greater_equal(nontargets, t))) for t in range(-3, 8)]
    least = min(10 * prior * miss + (1 - prior) * fa for miss, fa in points) / min(10 * prior, 1 - prior)
    assert tradeoff.min_dcf(Costs(prior, 10, 1)) == pytest.approx(least)
    assert max(map(min, points)) - 1e-9 <= tradeoff.eer() <= min(map(max, points)) + 1e-9


def test_eer_is_kaldis(kaldi):
    scores, labels = gaussian_ratios(np.random.default_rng(0), 20000)
    write(
        "labelled",
        "".join(f"{score} {'non' * (not label)}target\n" for score, label in zip(scores, labels, strict=True)),
    )
    assert 100 * Tradeoff.of(scores, labels).eer() == pytest.approx(float(kaldi("compute-eer labelled")), abs=0.05)


def test_calibration_recovers_true_ratios_and_fusion_adds_evidence():
    random = np.random.default_rng(0)
    ratios, labels = gaussian_ratios(random, 100000)
    other = 1.5 * (random.normal(size=len(labels)) + np.where(labels, 0.75, -0.75))
    single, fused = (
        fit_calibration((ratios[None] - 3) / 50, labels),
        fit_calibration(np.array([ratios, 2 * other]), labels),
    )
    assert (*single.weights, single.offset) == pytest.approx((50, 3), rel=0.03)
    assert (*fused.weights, fused.offset) == pytest.approx((1, 0.5, 0), abs=0.04)
    tradeoff, costs = Tradeoff.of(ratios, labels), Costs(0.2)
    assert 0 <= cllr(ratios, labels) - tradeoff.min_cllr() < 0.005
    assert 0 <= actual_dcf(ratios, labels, costs) - tradeoff.min_dcf(costs) < 0.01
    assert fused.apply(np.array([[5.0, REJECTED], [REJECTED, 5.0]])).tolist() == [REJECTED] * 2


def test_a_few_separable_trials_claim_no_certainty():
    scores = np.array([[5.0, 5, 5, 0, 0, 0]])
    assert fit_calibration(scores, scores[0] > 1).apply(scores)[0] == pytest.approx(np.log(4), abs=1e-3)


def test_no_trial_is_calibrated_on_its_own_fold():
    random = np.random.default_rng(0)
    (scores, labels), folds = gaussian_ratios(random, 2000), random.integers(3, size=(2, 2000))
    before = cross_calibrate(scores[None], labels, *folds)
    after = cross_calibrate(scores[None], labels ^ (folds == 0).any(axis=0), *folds)
    assert (before == after).tolist() == (folds[0] == 0).tolist()


def test_the_interval_reflects_speakers_not_trials():
    random = np.random.default_rng(0)
    models, tests = random.integers(20, size=(2, 50000))
    noise, widths = random.normal(size=50000), []
    for ease in (np.full(20, 2.0), np.linspace(0, 4, 20)):
        scores = noise + (models == tests) * ease[models]
        low, high = eer_interval(resampled_eers(scores, models == tests, models, tests), models == tests)
        assert low < Tradeoff.of(scores, models == tests).eer() < high
        widths.append(high - low)
    assert widths[1] > 3 * widths[0]


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ("", ["is empty", "2 of the trials", "m a, m b"]),
        ("m a 1\nx b 2\nm y 3\n", ["1 of the trials", "m b"]),
        ("m a 1\nm b nan\n", ["scores:2", "nan"]),
        ("m a 1\n\nm b 0,5\n", ["scores:3", "0,5"]),
        ("m a 1\nm b 2\nm a 3\n", ["'m a'", "two different scores"]),
    ],
)
def test_bad_score_files_are_explained(cli, scores, words):
    write("trials", "m a target\nm b nontarget\n")
    write("scores", scores)
    cli(EVALUATE, fails=words)
    assert not Path("out").exists()


def test_scores_join_on_ids_and_split_by_sex_and_duration(cli):
    write("trials", "f fa target\nf fb nontarget\nm ma target\nm mb nontarget\n")
    write("scores", "m mb 1\nextra fa 9\nf fb -1\nm ma -1\nf fa 1\n")
    write("data/utt2spk", "fa f\nfb g\nma m\nmb n\n")
    write("data/spk2gender", "f f\ng f\nm m\nn M\n")
    write("data/utt2dur", "fa 1\nfb 1.5\nma 40\nmb 50\n")
    cli(f"{EVALUATE} data=data p_target=0.5")
    rates = {name: part["eer_percent"] for key in ("by_sex", "by_duration") for name, part in metrics()[key].items()}
    assert rates == {"female": 0, "male": 100, "0-2 s": 0, "over 30 s": 100}
    assert metrics()["p_target"] == 0.5


def test_users_text_stays_text(cli):
    name = "<script>alert(1)</script>$\\x$"
    write("trials", f"{name} a target\n{name} b nontarget\n")
    write("_<b>$\\y$", f"{name} a 1\n{name} b 0\n")
    cli(EVALUATE.replace("scores=scores", "scores=_<b>$\\y$"))
    page = Path("out/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert not any(raw in page for raw in ("<script", "<b>", 'src="http', "href="))
    assert Table(["a", "b"], [["=1+1", "-0.5"]]).as_csv().split() == ["a,b", "'=1+1,-0.5"]


def test_calibrate_and_fuse_commands(world, cli):
    cli(SCORE)
    cli(SCORE, "scorer=mllr", "out=other")
    cli("calibrate scores=scores scores=other trials=trials out=fusion.json")
    cli("fuse calibration=fusion.json scores=[scores,other] out=llr")
    fusion, first, second = json.loads(Path("fusion.json").read_text()), read_scores(), read_scores("other")
    expected = {key: np.dot(fusion["weights"], [first[key], second[key]]) + fusion["offset"] for key in first}
    assert read_scores("llr") == pytest.approx(expected, abs=1e-5)
    cli("fuse calibration=fusion.json scores=scores out=llr", fails="takes 2 score files")


@pytest.mark.parametrize(("high", "low", "eer"), [(1, 1 - 1e-16, 0), (1e17, 1e17, 50), (REJECTED, REJECTED, 50)])
def test_saturated_scores_are_evaluated(cli, high, low, eer):
    write("trials", "a a-1 target\nb a-1 nontarget\n")
    write("scores", f"a a-1 {high!r}\nb a-1 {low!r}\n")
    cli("evaluate scores=scores trials=trials out=out")
    assert json.loads(Path("out/metrics.json").read_text())["eer_percent"] == eer


@pytest.mark.parametrize(("size", "is_raw"), [(0.1, True), (5, False)])
def test_evaluate_says_when_scores_are_not_ratios(cli, size, is_raw):
    write("trials", "a a-1 target\nb a-1 nontarget\n")
    write("scores", f"a a-1 {size}\nb a-1 {-size}\n")
    assert ("not calibrated" in cli(EVALUATE).out) == is_raw
    assert ("not calibrated" in Path("out/report.html").read_text()) == is_raw
