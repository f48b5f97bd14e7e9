from itertools import product

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.stats import multivariate_normal

from speakerlib.diarization import scatter
from speakerlib.diarization.clustering import average, clusters, renumbered, ward
from speakerlib.diarization.naming import in_a_recording, in_an_archive
from speakerlib.diarization.segmentation import BLOCK_FRAMES, block_starts
from speakerlib.evaluation.detection import Costs
from speakerlib.kernels.viterbi import best_path
from speakerlib.recognition.policy import People, Policy

POLICY = Policy(Costs(p_target=0.5))


@pytest.mark.parametrize("steps, states", [(1, 1), (1, 3), (5, 1), (6, 3), (8, 2)])
def test_viterbi_finds_the_best_of_all_paths(steps, states):
    random = np.random.default_rng(steps)
    for _ in range(5):
        likelihoods = random.normal(size=(steps, states))
        costs = random.uniform(0, 2, steps)
        paths = np.array(list(product(range(states), repeat=steps)))
        worth = likelihoods[np.arange(steps), paths].sum(axis=1) - (np.diff(paths) != 0) @ costs[1:]
        path = np.empty(steps, np.int64)
        best_path(costs, likelihoods, path)
        assert path.tolist() == paths[worth.argmax()].tolist()


@pytest.mark.parametrize("count", [1, 2, 7, 40])
def test_clusters_are_scipys(count):
    points = np.random.default_rng(count).normal(size=(40, 5))
    expected = fcluster(linkage(points, "ward"), count, "maxclust")
    assert clusters(points @ points.T, np.ones(40), ward, count).tolist() == renumbered(expected).tolist()


def test_a_weight_counts_as_so_many_copies():
    random = np.random.default_rng(0)
    distances = squareform(random.uniform(1, 3, 66))
    weights = random.integers(1, 5, 12)
    copies = np.repeat(np.arange(12), weights)
    expected = fcluster(linkage(squareform(distances[np.ix_(copies, copies)]), "average"), 1.9, "distance")
    found = clusters(-distances, weights, average, threshold=-1.9)
    assert 1 < found.max() < 11
    assert found[copies].tolist() == renumbered(expected).tolist()


def test_scatters_give_the_likelihoods_of_their_frames(monkeypatch):
    monkeypatch.setattr(scatter.moments, "__defaults__", (0,))
    random = np.random.default_rng(0)
    frames = (random.normal(size=(900, 4)) * np.repeat([[1], [2], [3]], 300, axis=0) + 5).astype(np.float32)
    whitener = scatter.whitening(frames)
    blocks = scatter.scatters_of(frames, np.array([0, 100, 300, 307, 900]), whitener)
    found = scatter.log_likelihoods(blocks, scatter.pooled(blocks, np.array([0, 0, 1, 1])))
    first, second = (multivariate_normal(x.mean(axis=0), np.cov(x.T, bias=True)) for x in np.split(frames, [300]))
    expected = np.add.reduceat(first.logpdf(frames) - second.logpdf(frames), [0, 100, 300, 307])
    np.testing.assert_allclose(found[:, 0] - found[:, 1], expected, rtol=1e-3)


def test_blocks_cover_the_speech_and_span_no_pause():
    positions = np.flatnonzero(np.repeat(np.arange(60) % 2, np.random.default_rng(0).integers(1, 90, 60)))
    blocks = np.split(positions, block_starts(positions)[1:-1])
    assert all(block[-1] - block[0] + 1 == len(block) <= 1.5 * BLOCK_FRAMES for block in blocks)


def matches(people, *llrs):
    return [
        best for [best] in POLICY.matches(People(people), np.array(llrs), np.array(llrs), np.full(len(llrs), 100), 1)
    ]


def test_a_lone_voice_is_decided_as_identify_decides():
    [alone] = matches(["a", "b", "c"], [2.0, 1.5, -3.0])
    [found] = in_a_recording([alone], 3, POLICY)
    assert (found.speaker, found.llr) == (alone.speaker, alone.llr)
    assert found.probability == pytest.approx(alone.probability, abs=0.06)


def test_other_enrolled_voices_help_a_name_that_is_still_free():
    sure = [[9.0, -9.0, -9.0], [-9.0, 9.0, -9.0]]
    free, taken = (matches(["a", "b", "c"], *sure, row) for row in ([-9.0, -9.0, -0.5], [-0.5, -9.0, -9.0]))
    assert not free[2].accepted
    assert [match.speaker for match in in_a_recording(free, 3, POLICY)] == ["a", "b", "c"]
    assert [match.speaker for match in in_a_recording(taken, 3, POLICY)] == ["a", "b", None]


def test_a_find_is_less_sure_the_more_was_searched():
    def chance(strangers, others=0):
        return in_an_archive(matches(["a"], [4.0], *[[9.0]] * others, *[[-6.0]] * strangers), POLICY)[0].probability

    assert chance(0) == pytest.approx(1 / (1 + np.exp(-4)))
    assert chance(0) > chance(10) > 0.5 > chance(300)
    assert chance(300, others=30) > 0.8
