import numpy as np
import pytest
from scipy import stats

from skwbic.models.reduced_rank.moves import resplit


@pytest.mark.parametrize("shape", [(5, 1, 2), (3, 3, 3), (2, 2, 6), (7, 4, 4)])
def test_moving_along_the_symmetry_keeps_the_prior(shape):
    n_inputs, rank, n_outputs = shape
    rng = np.random.default_rng(0)
    A = rng.normal(size=(20_000, n_inputs, rank))
    B, fresh = rng.normal(size=(2, 20_000, rank, n_outputs))

    moved, expected = (np.linalg.svd(x, compute_uv=False) for x in (resplit(A, B, rng), fresh))

    assert stats.ks_2samp(moved, expected).pvalue.min() > 1e-3
    assert np.corrcoef(moved[:, 0], np.linalg.norm(B, 2, axis=(1, 2)))[0, 1] < 0.8


def test_moving_along_the_symmetry_keeps_the_row_space_and_mends_a_lopsided_split():
    rng = np.random.default_rng(0)
    A, B = 3 * rng.normal(size=(500, 5, 2)), rng.normal(size=(500, 2, 4)) / 3

    moved = resplit(A, B, rng)

    np.testing.assert_allclose(np.linalg.pinv(moved) @ moved, np.linalg.pinv(B) @ B, atol=1e-9)
    assert 0.5 < np.square(moved).mean() < 2
