"""The kernels for subspaces and scatters, against float64."""

import numpy as np
import pytest

from speakerlib.diarization import scatter
from speakerlib.kernels.buffers import scratch
from speakerlib.kernels.matrices import as_panels, factor_size, solve_with_prior, times_panels


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1, 1), (7, 300, 65), (13, 129, 200)])
def test_a_product_is_that_of_float64_and_the_same_in_any_batch(rows, depth, columns):
    random = np.random.default_rng(0)
    left, right = random.normal(size=(rows, depth)), random.normal(size=(depth, columns))
    found = times_panels(left, as_panels(right))
    np.testing.assert_allclose(found[:, :columns], left @ right, atol=1e-4)
    np.testing.assert_array_equal(times_panels(left[-1:], as_panels(right)), found[-1:])


@pytest.mark.parametrize("size", [1, 5, 31, 32, 50, 100])
@pytest.mark.parametrize("frames", [0, 100, 1_000_000])
def test_a_solution_is_that_of_float64(size, frames):
    random = np.random.default_rng(0)
    directions = random.normal(size=(3, size, 2 * size)) * np.geomspace(0.01, 1, size)[:, None]
    matrices = frames * directions @ directions.transpose(0, 2, 1)
    right_sides = random.normal(size=(3, size)).astype("f")
    found = np.empty_like(right_sides)
    triangles = np.ascontiguousarray(matrices[:, *np.triu_indices(size)], "f")
    solve_with_prior(triangles, right_sides, scratch(factor_size(size)), found)
    expected = np.linalg.solve(matrices + np.eye(size), right_sides[..., None])[..., 0]
    np.testing.assert_allclose(found, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("dim", [1, 13, 20, 40])
def test_distances_are_the_likelihood_lost_by_merging(dim):
    def misfit(rows):
        moments = (rows.T @ rows + scatter.PRIOR_FRAMES * np.eye(dim + 1)) / (len(rows) + scatter.PRIOR_FRAMES)
        return 0.5 * (len(rows) + scatter.PRIOR_FRAMES) * np.linalg.slogdet(moments)[1]

    random = np.random.default_rng(0)
    cepstra = (60 + 9 * random.normal(size=(700, dim)) * np.repeat([[1], [2]], 350, axis=0)).astype("f")
    starts = np.array([0, 150, 350, 700])
    whitener = scatter.whitening(cepstra)
    first, _, last = np.split(np.column_stack([cepstra, np.ones(700)]) @ whitener, starts[1:-1])
    expected = (misfit(np.vstack([first, last])) - misfit(first) - misfit(last)) / (200 + 150 * 350 / 500)
    for found in (
        scatter.distances(scatter.scatters_of(cepstra, starts, whitener)),
        scatter.block_distances(cepstra, starts),
    ):
        assert found[0, 2] == found[2, 0] == pytest.approx(expected, rel=2e-3)
