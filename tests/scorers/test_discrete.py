from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import dblquad, quad
from scipy.stats import norm

import reference
from helpers import (
    SCORE,
    enrolled,
    frames_of,
    open_models,
    random_gmm,
    read_archive,
    read_scores,
    sample,
    score_matrix,
    score_pairs,
)
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.quantiser import bin_probabilities, lloyd_max
from speakerlib.scorers.discrete import Hddm
from speakerlib.scorers.registry import create_scorer

KIB = 1024


def test_thresholds_are_lloyd_max():
    ubm = DiagGmm(np.ones(1), np.full((1, 2), 100.0), np.full((1, 2), 4.0))
    thresholds = (lloyd_max(ubm, (2, 3)) - 100) / 2
    np.testing.assert_allclose(thresholds[0, :3], [-0.9816, 0, 0.9816], atol=0.01)  # Max's tables for a Gaussian.
    np.testing.assert_allclose(thresholds[1, 4:7], [0.5006, 1.05, 1.748], atol=0.02)


def test_bins_sum_to_one_and_match_integration():
    ubm = random_gmm(np.random.default_rng(0), 3, 3)
    thresholds = lloyd_max(ubm, (1, 3, 8))
    for d, bins in enumerate(bin_probabilities(ubm.means, ubm.deviations, thresholds)):
        np.testing.assert_allclose(bins.sum(axis=0), 1, atol=1e-9)
        edges = [-np.inf, *thresholds[d, : len(bins) - 1], np.inf]
        for level in range(0, len(bins), 1 + len(bins) // 9):
            mass = quad(norm(ubm.means[1, d], ubm.deviations[1, d]).pdf, edges[level], edges[level + 1])[0]
            assert bins[level, 1] == pytest.approx(mass, abs=1e-7)


def test_stream_tables_sum_to_one_and_match_integration():
    ubm = random_gmm(np.random.default_rng(0), 3, 5)
    scorer = Hddm(bits=(2, 1, 2, 3, 1), streams=((2, 0), (1, 3, 4)))
    first, second = np.split(scorer.probabilities(ubm, None), [16])
    assert (first.sum(), second.sum()) == pytest.approx((1, 1), abs=1e-5)
    thresholds = lloyd_max(ubm, scorer.bits)

    def density(x0, x2):
        z = (np.array([x0, x2]) - ubm.means[:, [0, 2]]) / ubm.deviations[:, [0, 2]]
        return ubm.weights @ np.prod(np.exp(-z * z / 2) / np.sqrt(2 * np.pi) / ubm.deviations[:, [0, 2]], axis=1)

    assert first[1 * 4 + 2] == pytest.approx(dblquad(density, *thresholds[2, :2], *thresholds[0, 1:3])[0], rel=1e-4)


@pytest.mark.parametrize(
    ("size", "dim", "bits"), [(1, 1, 4), (64, 24, 3), (130, 39, 2), (9, 72, 1), (20, 5, [8, 0, 3, 1, 5])]
)
def test_dmm_and_hddm_equal_float64(size, dim, bits):
    random = np.random.default_rng(dim)
    plain = random_gmm(random, size, dim, 0.6)
    ubm = DiagGmm(plain.weights, 30 + 7 * plain.means, 49 * plain.variances)
    enrolment = {f"s{n:02d}-0": sample(random, ubm, 300, random.normal(0, 0.3, dim)) for n in range(3)}
    ubm, test = enrolled(ubm, enrolment), sample(random, ubm, 1000)
    means = [reference.map_means(ubm, frames) for frames in enrolment.values()]
    dmm = open_models({"name": "dmm", "bits": bits})
    expected = [reference.dmm_score(ubm, speaker, dmm.arrays["thresholds"], test) for speaker in means]
    np.testing.assert_allclose(dmm.score(frames_of([test]))[0], expected, atol=1e-3)
    hddm = open_models({"name": "hddm", "bits": bits, "streams": -(-dim // 5)})
    streams = hddm.scorer.layout(dim).streams
    expected = [reference.hddm_score(ubm, speaker, hddm.arrays["thresholds"], test, streams) for speaker in means]
    np.testing.assert_allclose(hddm.score(frames_of([test]))[0], expected, atol=5e-3)


def test_costs_of_many_dimensions_fit_in_16_bits():
    random = np.random.default_rng(0)
    ubm = random_gmm(random, 9, 600, 0.6)
    enrolment, test = sample(random, ubm, 300, random.normal(0, 0.3, 600)), sample(random, ubm, 300)
    ubm, dmm = enrolled(ubm, {"a-0": enrolment}), open_models("dmm")
    expected = reference.dmm_score(ubm, reference.map_means(ubm, enrolment), dmm.arrays["thresholds"], test)
    assert dmm.score(frames_of([test])).item() == pytest.approx(expected, rel=0.005)


def test_one_stream_hddm_is_the_dmm_over_all_components(world):
    tests = list(world.tests.values())
    hddm = score_matrix(tests, {"name": "hddm", "bits": 2, "streams": 1})
    np.testing.assert_allclose(hddm, score_matrix(tests, {"name": "dmm", "bits": 2}, top_c=32), atol=5e-3)


@pytest.mark.parametrize("streams", [None, 2, [1, 3, 2], [[5, 0], [1, 4, 2], [3]]])
def test_hddmm_equals_its_dmm(world, streams):
    tests = list(world.tests.values())
    np.testing.assert_allclose(
        score_matrix(tests, {"name": "hddmm", "streams": streams}), score_matrix(tests, "dmm"), atol=1e-6
    )


@pytest.mark.parametrize("scorer", ["hddm", "dmm"])
def test_narrow_tables_hold_an_hour_of_the_most_extreme_frame(scorer):
    random = np.random.default_rng(0)
    ubm = random_gmm(random, 4, 24, 0.3)
    enrolment = sample(random, ubm, 3000, 1.5)
    ubm, gallery = enrolled(ubm, {"a-0": enrolment}), open_models(scorer)
    means, thresholds = reference.map_means(ubm, enrolment), gallery.arrays["thresholds"]
    for frame in (np.full((1, 24), 9.0), np.full((1, 24), -9.0)):
        streams = gallery.scorer.layout(24).streams if scorer == "hddm" else [range(24)]
        expected = reference.hddm_score(ubm, means, thresholds, frame, streams)
        assert gallery.score(frames_of([np.tile(frame, (360_000, 1))])).item() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        *((f"hddm_{letter}", 4 * (2 ** (12 + n) + 2**12)) for n, letter in enumerate("abcdefghi")),
        *((f"dmm_{letter}", 4 * 512 * (2**n * 24 + 1)) for n, letter in enumerate("abcd", 1)),
        *((f"hddmm_{letter}", 4 * 512 * k * 2 ** (3 * 24 // k)) for letter, k in zip("abc", (12, 8, 6), strict=True)),
        ("hddm", 4112 * KIB),
        ("dmm", (384 + 2) * KIB),
        ("hddmm", 1536 * KIB),
    ],
)
def test_sizes_follow_table_1(name, size):
    assert create_scorer(name).paper_size(512, 24) == size


@pytest.mark.parametrize(("plain", "preset"), [("hddm", "hddm_i"), ("dmm", "dmm_c"), ("hddmm", "hddmm_a")])
def test_plain_names_are_the_papers_best_and_suit_any_dimension(plain, preset):
    assert create_scorer(plain).layout(24) == create_scorer(preset).layout(24)
    assert all(sum(create_scorer(plain).layout(dim).cells) < 1.1 * 2**20 for dim in range(1, 100))


stored_scorers = pytest.mark.parametrize("scorer", ["hddm", "hddmm", "cascade"])


@stored_scorers
def test_stored_tables_give_the_same_scores(world, cli, scorer, monkeypatch):
    cli(SCORE, f"scorer={scorer}")
    in_memory = read_scores()
    assert "12 speakers in" in cli(f"convert models=models scorer={scorer}").out
    monkeypatch.setattr(type(create_scorer(scorer)), "convert", None)
    cli(SCORE, f"scorer={scorer}")
    assert read_scores() == in_memory


@stored_scorers
def test_stored_tables_open_in_kaldi(world, cli, kaldi, scorer):
    cli(f"convert models=models scorer={scorer}")
    arrays = open_models(scorer).arrays
    (path,) = Path().glob(f"models/converted/{scorer}-*/*.ark")
    kaldi(f"copy-feats ark:{path} ark:copy.ark")
    copies = dict(read_archive(Path("copy.ark")))
    assert copies.keys() >= {"ratios", "steps"} or copies.keys() >= {"coarse.weights", "fine.shifts"}
    for name, copy in copies.items():
        np.testing.assert_array_equal(copy.ravel(), arrays[name].ravel())


def test_stale_or_damaged_tables_are_not_used(world, cli):
    cli(SCORE, "scorer=dmm", "scorer.bits=2")
    expected = read_scores()
    cli("convert models=models scorer=dmm")
    cli("convert models=models scorer=dmm scorer.bits=2")
    for path in Path().glob("models/converted/dmm-*/speakers-0.ark"):
        path.write_bytes(path.read_bytes()[:-100])
    cli(SCORE, "scorer=dmm", "scorer.bits=2")
    assert read_scores() == expected


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("scorer=hddm scorer.bits=8 scorer.streams=1", ["PiB", "fewer bits"]),
        ("scorer=hddmm scorer.bits=8 scorer.streams=1", ["over the limit"]),
        ("scorer=hddm_a", ["24 dimensions", "have 6"]),
        ("scorer=hddm scorer.streams=[2,2]", ["scorer.streams", "6 dimensions"]),
        ("scorer=hddmm scorer.streams=[[0,1],[1,2,3,4,5]]", ["scorer.streams"]),
        ("scorer=dmm scorer.bits=9", ["scorer.bits"]),
        ("scorer=dmm scorer.bits=three", ["scorer.bits=three"]),
    ],
)
def test_impossible_settings_are_refused(world, cli, settings, words):
    cli(f"convert models=models {settings}", fails=words)
    assert not Path("models/converted").exists()


def test_damage_anywhere_in_a_claimed_block_of_hddm_is_noticed(cli):
    random = np.random.default_rng(0)
    ubm = random_gmm(random, 4, 4)
    enrolled(ubm, {f"s{n}-0": sample(random, ubm, 50, 0.1 * n) for n in range(4)})
    cli("convert models=models scorer=hddm")
    tests = frames_of([sample(random, ubm, 200)])
    first_speaker = np.array([0]), np.array([0])
    expected = score_pairs(open_models("hddm"), tests, *first_speaker)
    with next(Path("models/converted").glob("hddm-*/speakers-0.ark")).open("r+b") as stream:
        stream.seek(100_000)  # Beyond the first of the four rows.
        stream.write(bytes(100_000))
    assert score_pairs(open_models("hddm"), tests, *first_speaker) == expected
