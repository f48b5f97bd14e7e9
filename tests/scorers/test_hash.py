from pathlib import Path

import numpy as np
import pytest

import reference
from helpers import enrolled, frames_of, random_gmm, sample, score_matrix
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import SELECTORS, hash_tables, select_exact, select_hash
from speakerlib.kernels.buffers import aligned_copy


def uneven_ubm(random, size, dim):
    """Its dimensions differ widely in scale and lie far from zero, as Kaldi's raw features do."""
    plain = random_gmm(random, size, dim, 0.7)
    scales = 10 ** random.uniform(-2, 2, dim)
    return DiagGmm(plain.weights, (40 + plain.means) * scales, plain.variances * scales**2)


@pytest.mark.parametrize(("size", "dim", "top_c"), [(512, 24, 5), (2041, 39, 5), (129, 1, 1), (700, 72, 20)])
def test_a_frame_gets_the_best_components_that_its_nearest_cell_lists(size, dim, top_c):
    random = np.random.default_rng(1)
    ubm = uneven_ubm(random, size, dim)
    frames = aligned_copy(sample(random, ubm, 150))
    tables = hash_tables(ubm)
    joint = reference.log_joint(ubm, frames)
    lists = tables["lists"][reference.cell_distances(tables, frames).argmin(axis=1)]
    components, log_posteriors = reference.top_listed(joint, lists, top_c)

    found = select_hash(ubm, tables, frames, top_c)
    # Components whose costs differ only by rounding may change places.
    np.testing.assert_allclose(
        *(np.take_along_axis(joint, one, 1) for one in (found.components, components)), atol=1e-3
    )
    np.testing.assert_allclose(found.log_posteriors, log_posteriors, atol=1e-3)


@pytest.mark.parametrize(("size", "dim", "share"), [(512, 3, 0.99), (512, 24, 0.7), (2041, 12, 0.8)])
def test_the_lists_hold_most_of_the_posterior_mass(size, dim, share):
    random = np.random.default_rng(2)
    ubm = uneven_ubm(random, size, dim)
    frames = aligned_copy(sample(random, ubm, 2000))
    exact = select_exact(ubm, frames, 5)
    listed = SELECTORS["hash"].selector(ubm)(frames, 5)
    found = (exact.components[:, :, None] == listed.components[:, None]).any(axis=2)
    assert (np.exp(exact.log_posteriors) * found).sum(axis=1).mean() > share


def test_a_frames_result_does_not_depend_on_its_batch():
    random = np.random.default_rng(3)
    ubm = uneven_ubm(random, 300, 19)
    select = SELECTORS["hash"].selector(ubm)
    frames = sample(random, ubm, 40_000)  # More than the kernel sorts at once.
    frames[::50] *= random.choice([-1e4, 50, 0], (800, 1))
    whole = select(aligned_copy(frames), 5)
    assert (np.diff(np.sort(whole.components)) > 0).all()
    np.testing.assert_allclose(np.exp(whole.log_posteriors).sum(axis=1), 1, atol=1e-5)
    for count in (1, 17, 1000):
        rows = random.permutation(len(frames))[:count]
        for part, expected in zip(select(aligned_copy(frames[rows]), 5), whole, strict=True):
            np.testing.assert_array_equal(part, expected[rows])


@pytest.mark.parametrize(("size", "top_c"), [(1, 1), (100, 5), (200, 60)])
def test_a_small_ubm_or_a_large_top_c_gets_the_exact_selection(size, top_c):
    random = np.random.default_rng(4)
    ubm = uneven_ubm(random, size, 9)
    frames = frames_of([sample(random, ubm, 99)]).values
    np.testing.assert_equal(
        tuple(SELECTORS["hash"].selector(ubm)(frames, top_c)), tuple(select_exact(ubm, frames, top_c))
    )


def test_identical_components_are_listed_once_each():
    ubm = DiagGmm(np.full(256, 1 / 256), np.ones((256, 4)), np.ones((256, 4)))
    found = SELECTORS["hash"].selector(ubm)(aligned_copy(np.zeros((3, 4))), 4)
    assert all(len(set(row)) == 4 for row in found.components)
    np.testing.assert_allclose(np.exp(found.log_posteriors), 0.25, atol=1e-6)


def test_stored_tables_give_the_scores_of_fresh_ones(cli):
    random = np.random.default_rng(5)
    ubm = uneven_ubm(random, 131, 7)
    enrolled(ubm, {f"s{n}-0": sample(random, ubm, 200) for n in range(3)})
    tests = [sample(random, ubm, length) for length in (1, 300)]
    fresh = score_matrix(tests, selector="hash")
    cli("convert models=models scorer=gmm selector=hash")
    assert list(Path("models/converted").glob("hash-*/*.ark"))
    np.testing.assert_array_equal(score_matrix(tests, selector="hash", jobs=2), fresh)
