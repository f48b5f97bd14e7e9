import tracemalloc

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal

from speakerlib.gmm.subspace import Subspace, fit_subspace, flat, improve


def planted(utterances, components=12, dim=5, rank=3, seed=0):
    """Directions, each utterance's factors, and the totals of frames drawn about the shifted means."""
    random = np.random.default_rng(seed)
    directions = random.normal(0, 0.3, (rank, components, dim))
    factors = random.normal(size=(utterances, rank))
    counts = random.gamma(1.0, 8.0, (utterances, components, 1))
    noise = np.sqrt(counts) * random.normal(size=(utterances, components, dim))
    sums = counts * np.tensordot(factors, directions, 1) + noise
    return directions, factors, np.concatenate([sums, counts], axis=2).astype(np.float32)


def test_em_recovers_a_planted_subspace_and_its_scale():
    directions, _, totals = planted(3000)
    found = flat(fit_subspace(lambda: np.array_split(totals, 7), 3, 4).directions)
    assert np.degrees(subspace_angles(found.T, flat(directions).T)).max() < 3
    np.testing.assert_allclose(found.T @ found, flat(directions).T @ flat(directions), atol=0.08)


def test_each_step_raises_the_likelihood():
    _, _, totals = planted(300)
    subspace = Subspace(np.random.default_rng(1).normal(0, 0.1, (3, 12, 5)))
    likelihoods = []
    for _ in range(5):
        subspace, likelihood = improve(subspace, np.array_split(totals, 3))
        likelihoods.append(likelihood)
    assert (np.diff(likelihoods) > 0).all()


def test_the_likelihood_and_the_factors_are_those_of_the_joint_gaussian():
    directions, _, totals = planted(1)
    basis = flat(directions)
    counts = np.repeat(totals[0, :, -1], 5).astype(float)
    means = totals[0, :, :-1].ravel() / counts
    noise = np.diag(1 / counts)
    total = basis.T @ basis + noise
    ratio = multivariate_normal.logpdf(means, cov=total) - multivariate_normal.logpdf(means, cov=noise)
    factors = basis @ np.linalg.solve(total, means)

    subspace = Subspace(directions)
    assert improve(subspace, [totals])[1] == pytest.approx(ratio, rel=1e-4)
    np.testing.assert_allclose(subspace.factors(totals)[0], factors, atol=1e-4)
    left = subspace.removed_from(totals)[0]
    np.testing.assert_allclose(left[:, :-1].ravel(), counts * (means - factors @ basis), atol=1e-3)
    np.testing.assert_array_equal(left[:, -1], totals[0, :, -1])


def test_too_little_data_and_unvisited_components_give_finite_factors():
    _, _, totals = planted(2)
    totals[:, 4] = 0
    assert np.isfinite(fit_subspace(lambda: [totals], 100, 3).factors(totals)).all()


def test_memory_does_not_grow_with_the_data():
    _, _, totals = planted(200)

    def peak(batches):
        tracemalloc.start()
        fit_subspace(lambda: (totals.copy() for _ in range(batches)), 3, 1)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(40) < 1.2 * peak(3)
