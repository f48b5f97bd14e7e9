import numpy as np
import pytest

import reference
from helpers import SCORE, read_scores, score_matrix, write, write_features
from speakerlib.evaluation.ranking import REJECTED


@pytest.mark.parametrize("norm", ["z", "t", "zt", "s", "as"])
def test_normalisation_equals_the_formulas(world, cli, norm):
    def raw(tests, enrolments):
        means = [reference.map_means(world.ubm, frames) for frames in enrolments]
        return np.array([[reference.gmm_score(world.ubm, model, frames) for model in means] for frames in tests])

    def standard(scores, impostors):
        """Each row by that row of the impostors."""
        impostors = np.sort(impostors, axis=1)[:, -4:] if norm == "as" else impostors
        return (scores - np.nanmean(impostors, axis=1)[:, None]) / np.nanstd(impostors, axis=1)[:, None]

    tests, cohort = list(world.tests.values())[:3], list(world.cohort.values())
    models = [np.vstack([world.enrolment[f"{name}-e{n}"] for n in range(2)]) for name in world.speakers]
    scores, against_cohort = raw(tests, models), raw(tests, cohort)
    z, t = standard(scores.T, raw(cohort, models).T).T, standard(scores, against_cohort)
    zt = standard(z, standard(against_cohort.T, np.where(np.eye(10), np.nan, raw(cohort, cohort)).T).T)
    members = 4 if norm == "as" else 64
    expected = {"z": z, "t": t, "zt": zt}.get(norm, (z + t) / 2)
    np.testing.assert_allclose(score_matrix(tests, norm=norm, norm_top=members), expected, atol=2e-3)
    cli(f"convert models=models norm={norm} norm_top={members}")
    np.testing.assert_allclose(score_matrix(tests, norm=norm, norm_top=members), expected, atol=2e-3)


@pytest.mark.parametrize("scorer", ["linear", "mllr", "dmm", "hddmm", "hddm"])
def test_every_scorer_normalises_and_the_cascade_keeps_its_rejections(world, scorer):
    tests = list(world.tests.values())
    scores = score_matrix(tests, scorer, norm="zt")
    assert abs(np.median(scores)) < 1 < scores.max(axis=1).mean()
    pruned = score_matrix(tests, {"name": "cascade", "fine": scorer, "n_best": 2}, norm="zt")
    assert (pruned == REJECTED).sum() == 10 * len(tests)
    np.testing.assert_allclose(pruned[pruned > REJECTED], scores[pruned > REJECTED], atol=1e-9)


@pytest.mark.parametrize("scorer", ["gmm", "linear", "mllr", "dmm", "hddmm", "hddm", "cascade"])
@pytest.mark.parametrize("step", [3, 10**30])
def test_frame_step_scores_every_nth_frame_of_each_test(world, scorer, step):
    tests = [frames[: 50 + number] for number, frames in enumerate(world.tests.values())]
    tests[2] = tests[2][:0]
    expected = score_matrix([frames[::step] for frames in tests], scorer, norm="t")
    np.testing.assert_array_equal(score_matrix(tests, scorer, norm="t", frame_step=step), expected)


def test_the_cohort_is_tested_at_the_same_frame_step(world, cli):
    cli("convert models=models norm=z")
    cli(SCORE, "norm=z", "frame_step=4")
    tests = list(world.tests.values())
    impostors = score_matrix(world.cohort.values(), frame_step=4)
    expected = (score_matrix(tests, frame_step=4) - impostors.mean(axis=0)) / impostors.std(axis=0)
    np.testing.assert_allclose(list(read_scores().values()), expected.T.ravel(), atol=1e-3)
    cli(SCORE, "frame_step=0", fails="at least 1")


def test_options_that_would_do_nothing_are_refused(world, cli):
    cli(SCORE, "norm_top=9", fails="without a norm")
    cli(SCORE, "channel=1", fails="holds features")
    cli(SCORE, "norm_top=9", "norm=none")


def test_normalisation_needs_a_cohort(world, cli):
    cli("enroll data=enroll ubm=final.dubm out=models")
    cli(SCORE, "norm=z", fails="cohort=")


def test_no_model_is_normalised_with_its_own_speaker(world, cli):
    write_features("enroll", {"s00-e0": world.enrolment["s00-e0"]})
    write_features("mixed", world.cohort | {"s00-e1": world.enrolment["s00-e1"]})
    write("trials", "s00 s00-t0\ns00-e0 s00-t0\n")
    scores = []
    for cohort in ("cohort", "mixed"):
        cli(f"enroll data=enroll ubm=final.dubm out=models trials=trials cohort={cohort}")
        cli(SCORE, "norm=s")
        scores += read_scores().values()
    assert scores == pytest.approx([scores[0]] * 4, abs=1e-5)
