from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import reference
from helpers import (
    SCORE,
    enrolled,
    frames_of,
    open_gallery,
    open_models,
    random_gmm,
    read_scores,
    sample,
    score_matrix,
    score_pairs,
    write,
    write_features,
)
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.gmm import selection
from speakerlib.gmm.model import DiagGmm
from speakerlib.kaldi.script import read_script
from speakerlib.kernels.mixtures import CHUNK
from speakerlib.runtime import engine

SCORERS = ["gmm", "linear", "mllr", "cascade", "dmm", "hddmm", "hddm"]


def speakers_and_tests(random, ubm, speakers, lengths=(1, 17, 90)):
    enrolment = {f"s{n:03d}-0": sample(random, ubm, 120, random.normal(0, 0.5, ubm.dim)) for n in range(speakers)}
    return enrolled(ubm, enrolment), list(enrolment.values()), [sample(random, ubm, length, 0.3) for length in lengths]


@given(st.integers(1, 140), st.integers(1, 80), st.integers(1, 40), st.integers(1, 4))
@example(1, 1, 5, 1)
@example(2041, 60, 5, 2)
@example(70, 16, 70, 17)
@example(8, 15, 3, 130)
def test_gmm_and_linear_equal_float64(size, dim, top_c, speakers):
    random = np.random.default_rng([size, dim])
    ubm, enrolment, tests = speakers_and_tests(random, random_gmm(random, size, dim, 0.5), speakers)
    means = [reference.map_means(ubm, frames) for frames in enrolment]
    for name, formula in (("gmm", reference.gmm_score), ("linear", reference.linear_score)):
        expected = [[formula(ubm, speaker, frames, top_c) for speaker in means] for frames in tests]
        np.testing.assert_allclose(score_matrix(tests, name, top_c=top_c), expected, atol=2e-4)


def test_features_far_from_zero_and_outliers_stay_exact():
    random = np.random.default_rng(1)
    plain = random_gmm(random, 20, 58)
    ubm, enrolment, tests = speakers_and_tests(
        random, DiagGmm(plain.weights, 500 + 3 * plain.means, plain.variances), 3
    )
    tests.append(tests[-1] + 200)  # Its ratios overflow float32 unless they are kept as logs.
    expected = [
        [reference.gmm_score(ubm, reference.map_means(ubm, own), frames) for own in enrolment] for frames in tests
    ]
    np.testing.assert_allclose(score_matrix(tests), expected, atol=1e-3, rtol=1e-4)


def test_worked_example():
    enrolled(DiagGmm(np.ones(1), np.zeros((1, 1)), np.ones((1, 1))), {"a-0": np.ones((16, 1), "f")})
    models = open_gallery().directory
    assert models.statistics(list(models.index)).map_means(models.ubm).item() == pytest.approx(0.5)
    assert score_matrix([np.ones((1, 1))]).item() == pytest.approx(0.375, abs=1e-6)


def test_gmm_equals_kaldi_on_exported_models(world, cli, kaldi):
    cli(SCORE)
    # Kaldi takes a selection for a contiguous range if its ends say so, which is right only if it is sorted.
    lines = kaldi("gmm-gselect --n=5 models/final.dubm scp:test/feats.scp ark,t:-").splitlines()
    rows = [
        (key, [sorted(frame.split(), key=int) for frame in rest.split(";")[:-1]])
        for key, rest in (x.split(None, 1) for x in lines)
    ]
    write("gselect", "".join(f"{key} {''.join(' '.join(frame) + ' ; ' for frame in frames)}\n" for key, frames in rows))

    def likelihoods(model):
        text = kaldi(
            f"gmm-global-get-frame-likes --average=true --gselect=ark:gselect {model} scp:test/feats.scp ark,t:-"
        )
        return {key: float(value) for key, value in map(str.split, text.splitlines())}

    background, ours = likelihoods("models/final.dubm"), read_scores()
    for speaker in world.speakers[:4]:
        cli(f"export models=models speaker={speaker} out=speaker.gmm")
        for key, value in likelihoods("speaker.gmm").items():
            assert ours[speaker, key] == pytest.approx(value - background[key], abs=1e-4)


@pytest.mark.parametrize(("size", "dim", "prior"), [(64, 13, 32), (200, 39, 32), (32, 3, 0), (30, 16, 5)])
def test_mllr_equals_the_g_and_k_form(size, dim, prior):
    random = np.random.default_rng(size)
    ubm, enrolment, tests = speakers_and_tests(random, random_gmm(random, size, dim, 0.5), 5)
    transforms = [reference.mllr_transform(ubm, frames, prior) for frames in enrolment]
    gallery = open_models({"name": "mllr", "prior_frames": prior})
    np.testing.assert_allclose(gallery.arrays["transforms"], transforms, atol=1e-4)
    expected = [[reference.mllr_score(ubm, transform, frames) for transform in transforms] for frames in tests]
    np.testing.assert_allclose(gallery.score(frames_of(tests)), expected, atol=2e-4)


@pytest.mark.parametrize("size", [1, 4, 512])
def test_two_seconds_give_a_sensible_transform(size):
    random = np.random.default_rng(0)
    ubm, voice = random_gmm(random, size, 39), random.normal(0, 0.5, 39)
    enrolled(ubm, {"a-0": sample(random, ubm, 200, voice)})
    own, other = score_matrix([sample(random, ubm, 300, voice), sample(random, ubm, 300, -voice)], "mllr")[:, 0]
    assert abs(open_models("mllr").arrays["transforms"][0] - np.eye(39, 40, 1)).max() < 2
    assert other < 0 < own


def test_transforms_are_kaldi_matrices_by_speaker(world, cli, kaldi):
    cli("convert models=models scorer=mllr")
    kaldi(f"copy-matrix scp:{next(Path().glob('models/converted/*/transforms.scp'))} ark,scp:copy.ark,copy.scp")
    copies = read_script(Path("copy.scp"))
    assert list(copies) == world.speakers
    np.testing.assert_array_equal([entry.read() for entry in copies.values()], open_models("mllr").arrays["transforms"])


@pytest.mark.parametrize("scorer", ["gmm", "dmm", "mllr"])
def test_tables_too_large_for_the_cache_give_the_same_scores(scorer, monkeypatch):
    random = np.random.default_rng(3)
    lengths = [*random.integers(1, 40, 300), CHUNK + 50, 9]
    _, _, tests = speakers_and_tests(random, random_gmm(random, 40, 5), 150, lengths)
    gallery = open_models(scorer)
    everything = gallery.score(frames_of(tests))
    wanted = random.random(everything.shape) < random.choice([0, 0.02, 0.1, 0.3], (len(tests), 1))
    wanted[-2, :3] = True
    monkeypatch.setattr("speakerlib.scorers.gmm._CACHED_TABLES", 0)
    monkeypatch.setattr("speakerlib.scorers.base._CACHED_BYTES", 7000)
    np.testing.assert_allclose(
        score_pairs(gallery, frames_of(tests), *np.nonzero(wanted)), everything[wanted], atol=1e-12
    )


@pytest.mark.parametrize("scorer", SCORERS)
def test_a_score_depends_on_nothing_but_its_trial(scorer):
    random = np.random.default_rng(2)
    _, _, tests = speakers_and_tests(random, random_gmm(random, 40, 5), 150, random.integers(1, 60, 40))
    gallery = open_models({"name": scorer, "bits": 2} if scorer == "hddm" else scorer)
    everything, wanted = gallery.score(frames_of(tests)), random.random((40, 150)) < 0.02
    np.testing.assert_array_equal(score_pairs(gallery, frames_of(tests), *np.nonzero(wanted)), everything[wanted])
    np.testing.assert_array_equal(gallery.score(frames_of(tests[7:8])), everything[7:8])


@pytest.mark.parametrize("scorer", ["gmm", "linear", "mllr", "dmm", "hddmm", "hddm"])
def test_an_hour_of_repeats_scores_as_one_repeat(world, scorer):
    frames = world.tests["s00-t0"]
    short, long = score_matrix([frames, np.tile(frames, (6000, 1))], scorer)
    np.testing.assert_allclose(long, short, atol=1e-4)


@pytest.mark.parametrize(("size", "dim", "top_c"), [(512, 24, 5), (2041, 39, 5), (300, 7, 1), (700, 72, 20), (3, 2, 3)])
def test_table_selection_keeps_the_posterior_mass(size, dim, top_c):
    random = np.random.default_rng(3)
    plain = random_gmm(random, size, dim, 0.7)
    ubm = DiagGmm(plain.weights, 40 + 9 * plain.means, 81 * plain.variances)
    frames = sample(random, ubm, 400)
    frames[:20] *= random.choice([-1e4, 50, 3], (20, 1))
    frames = frames_of([frames]).values
    exact, shortlisted = (
        selection.select_exact(ubm, frames, top_c),
        selection.select_sq(ubm, selection.sq_tables(ubm), frames, top_c),
    )
    assert all(len(set(row)) == top_c and 0 <= row.min() <= row.max() < size for row in shortlisted.components)
    np.testing.assert_allclose(np.exp(shortlisted.log_posteriors).sum(axis=1), 1, atol=1e-5)
    found = (exact.components[:, :, None] == shortlisted.components[:, None]).any(axis=2)
    assert (np.exp(exact.log_posteriors) * found)[20:].sum(axis=1).mean() > (0.98 if top_c > 1 else 0.9)


@pytest.mark.parametrize("coarse", SCORERS[:3] + SCORERS[4:])
@pytest.mark.parametrize("fine", ["gmm", "mllr", "dmm", "hddm"])
def test_cascade_rescores_the_shortlist_on_one_alignment(world, monkeypatch, coarse, fine):
    tests, calls, align = list(world.tests.values()), [], selection._align
    alone = score_matrix(tests, fine)
    monkeypatch.setattr(selection, "_align", lambda *args: calls.append(1) or align(*args))
    scores = score_matrix(tests, {"name": "cascade", "coarse": coarse, "fine": fine, "n_best": 3})
    assert len(calls) == ((coarse, fine) != ("hddm", "hddm"))
    assert ((scores > REJECTED).sum(axis=1) == 3).all()
    np.testing.assert_array_equal(scores[scores > REJECTED], alone[scores > REJECTED])


def test_cascade_on_a_trial_list(world, cli):
    cli(SCORE, "scorer=cascade", "scorer.n_best=2", "scorer@scorer.coarse=linear")
    scores = read_scores()
    assert sum(score == REJECTED for score in scores.values()) == 10 * len(world.tests)
    assert cli("evaluate scores=scores trials=trials out=metrics").out


def test_kaldi_evaluates_the_cascades_scores(world, cli, kaldi):
    cli(SCORE, "scorer=cascade", "scorer.n_best=2", "scorer@scorer.coarse=linear")
    scores = read_scores()
    write(
        "labelled", "".join(f"{score} {'non' * (key[:3] != model)}target\n" for (model, key), score in scores.items())
    )
    assert float(kaldi("compute-eer labelled")) < 10


def test_cascade_refuses_to_prune_targets_and_widens_for_answers(world, cli):
    write("trials", "".join(f"{model} s00-t0 target\n" for model in world.speakers[:3]))
    cli(SCORE, "scorer=cascade", "scorer.n_best=2", fails=["s00-t0", "3 target", "n_best"])
    cli("identify models=models data=test out=answers scorer=cascade scorer.n_best=2 top=7")
    assert len(read_scores("answers")) == 7 * len(world.tests)


def test_open_set_worked_example(cli):
    # 16 frames at 4 pull the mean half-way, to 2.
    enrolled(
        DiagGmm(np.ones(1), np.zeros((1, 1)), np.ones((1, 1))),
        {"a-0": np.full((16, 1), -4, "f"), "b-0": np.full((16, 1), 4, "f")},
    )
    write_features("test", {"x-0": np.zeros((1, 1), "f"), "b-1": np.full((1, 1), 2, "f")})
    cli("identify models=models data=test out=answers")
    assert read_scores("answers") == {("x-0", "a"): -2, ("x-0", "b"): -2, ("b-1", "b"): 2, ("b-1", "a"): -6}
    printed = cli("identify models=models data=test out=answers threshold=0").out
    assert read_scores("answers") == {("x-0", "unknown"): -2, ("b-1", "b"): 2}
    assert {"accuracy_percent: 100.0", "miss_percent: 0.0", "false_alarm_percent: 0.0"} <= set(printed.splitlines())


@pytest.mark.parametrize("scorer", ["gmm", "linear", "dmm"])
def test_threads_on_one_utterance_change_nothing(scorer, monkeypatch):
    monkeypatch.setattr(
        "speakerlib.recognition.model_set.available_cores", lambda: 3
    )  # On one core, none would be used.
    helped = []
    helpers = engine._helpers
    monkeypatch.setattr(engine, "_helpers", lambda process: helped.append(process) or helpers(process))
    random = np.random.default_rng(4)
    _, _, tests = speakers_and_tests(random, random_gmm(random, 1024, 30), 70, (3001, 70001))
    alone, shared = (open_models(scorer, jobs) for jobs in (1, 3))
    for frames in tests:
        np.testing.assert_allclose(shared.score(frames_of([frames])), alone.score(frames_of([frames])), atol=1e-9)
    assert helped


def test_single_utterance_models_count_as_their_speakers(world, cli):
    write("singles", "".join(f"{key} s00-t0\n" for key in world.enrolment))
    cli("enroll data=enroll ubm=final.dubm out=models trials=singles")
    printed = cli("identify models=models data=test out=answers top=24 threshold=-9").out
    assert "strangers" not in printed
    curve = [float(word) for word in printed.split("n_best_percent: ")[1].splitlines()[0].split()]
    assert 75 < curve[0] <= curve[-1] == 100
