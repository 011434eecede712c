"""The loop over pairs of rows, in both precisions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import novikov_opt as no
from novikov_opt.engines.pairs import optimise_pairs
from novikov_opt.numerics.compiled import compiled, ranked

DATA = no.generate.blobs(60, 3, distance=1)
K = rbf_kernel(DATA.X, gamma=1)


@compiled
def key(value, place):
    return ranked(value, place, 7)


@given(st.lists(st.integers(-1000, 1000), min_size=1, max_size=8), st.sampled_from([np.float32, np.float64]))
def test_the_highest_rank_names_a_largest_value(numbers, dtype):
    values = np.array(numbers, dtype) / 3
    keys = [key(value, place) for place, value in enumerate(values)]
    assert values[max(keys) & 7] == values.max()
    assert keys == [ranked(value, place, 7) for place, value in enumerate(values)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_pairs_find_the_multipliers_of_libsvm_at_any_scale(dtype, scale):
    peer, expected = SVC(kernel="precomputed", tol=1e-9).fit(K, DATA.y), np.zeros(len(K))
    expected[peer.support_] = peer.dual_coef_[0]
    target, alpha, group = scale * DATA.signs, np.zeros(len(K)), np.zeros(len(K), np.int64)
    gradient, box = target.copy(), (np.minimum(target, 0), np.maximum(target, 0))
    assert optimise_pairs(K.astype(dtype), gradient, alpha, *box, group, 1, 1e-5 * scale, 10_000) < 10_000
    assert alpha / scale == pytest.approx(expected, abs=1e-3)
    assert gradient / scale == pytest.approx((target - K @ alpha) / scale, abs=1e-5)
