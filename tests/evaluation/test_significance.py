from pathlib import Path

import numpy as np

from helpers import write
from speakerlib.evaluation import verification
from speakerlib.evaluation.detection import Costs
from speakerlib.evaluation.significance import paired_difference
from speakerlib.kaldi.trials import Trials
from speakerlib.reporting.tables import Table


def grid(speakers, takes=8):
    models, tests = np.divmod(np.arange(speakers**2 * takes), speakers * takes)
    names = [f"s{n}" for n in range(speakers)], [f"u{n}" for n in range(speakers * takes)]
    return Trials(*names, models, tests, models == tests // takes)


def simulated(trials, random):
    """Scores of a system that finds some speakers easier than others."""
    ease = random.normal(2, 0.8, len(trials.models))
    return trials.is_target * ease[trials.model_index] + random.normal(size=len(trials))


def write_scores(name, trials, scores, order):
    labels = np.where(trials.is_target, "target", "nontarget")
    write(name, "".join(f"{trials.name(n)} {scores[n]} {labels[n]}\n" for n in order))


def test_equally_good_systems_seldom_differ_though_each_suits_other_speakers():
    random, trials = np.random.default_rng(0), grid(10)

    def measured():
        facts = verification.TestFacts()
        return verification.verification_metrics(trials, simulated(trials, random), None, Costs(), facts)

    assert sum(paired_difference(measured(), measured()).p_value < 0.05 for _ in range(30)) <= 3


def test_pairing_shows_a_gain_that_the_intervals_hide_whatever_the_order_of_the_lines(cli):
    random, trials = np.random.default_rng(1), grid(30)
    scores = simulated(trials, random)
    for name, gain in (("old", 0), ("copy", 0), ("new", 0.3)):
        write_scores(name, trials, scores + gain * trials.is_target, random.permutation(len(trials)))
    write_scores("fewer", trials, scores, range(len(trials) - 1))
    printed = cli("evaluate scores=old scores=copy scores=new scores=fewer out=out p_target=0.05 c_miss=10").out
    results, differences = ([line.split() for line in table.splitlines()[1:]] for table in printed.split("\n\n"))
    assert float(results[2][4]) > float(results[0][2])  # The intervals overlap.
    assert [(*row[:2], row[-1]) for row in differences] == [
        ("new", "old", "yes"),
        ("new", "copy", "yes"),
        ("old", "copy", "no"),
    ]
    assert "more than chance" in Path("out/report.html").read_text()
    assert r"P_\mathrm{target} = 0.05$, $C_\mathrm{miss} = 10$" in Path("out/results.tex").read_text()


def test_few_speakers_decide_nothing():
    trials = grid(5)
    right, wrong = (
        verification.verification_metrics(trials, sign * trials.is_target, None, Costs(), verification.TestFacts())
        for sign in (1.0, -1.0)
    )
    assert paired_difference(right, wrong) is None


def test_latex_leaves_out_empty_columns():
    latex = Table(["system", "Cllr", "EER"], [["a", "-", "1.0"], ["b", "", "-"]]).as_latex()
    assert "{lr}" in latex and "system & EER" in latex and "b & --" in latex
