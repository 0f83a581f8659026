"""The sparse and the dense softmax against SciPy's, and the number of threads that a fit uses."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import logsumexp, softmax
from threadpoolctl import threadpool_info, threadpool_limits

from tegva.behaviour import Uniform
from tegva.behaviour.models.dense_softmax import DenseSoftmax
from tegva.behaviour.models.sparse_softmax import SparseSoftmax


@pytest.mark.parametrize(("kind", "form"), [(SparseSoftmax, sparse.csr_array), (DenseSoftmax, np.array)])
@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("children", [2, 16, 17, 41])
def test_probabilities_and_the_log_partition_are_scipys(children, size, kind, form):
    random = np.random.default_rng(children)
    design = random.normal(size=(30, 7)) * (random.random((30, 7)) < 0.3)
    feasible = random.random((30, children)) < 0.6
    feasible[:, -1] |= ~feasible.any(axis=1)
    weights, visits = size * random.normal(size=(3, 7, children)), random.integers(3, size=(30, 3)) / 2
    scores = np.where(feasible[:, None], np.einsum("cf,zfk->czk", design, weights), -np.inf)
    ours, chances = kind(form(design), feasible), softmax(scores, axis=2)
    assert ours.probabilities(weights) == pytest.approx(chances, rel=1e-10, abs=1e-300)
    log_partition = ours.log_partition(visits)
    log_partition(-weights)  # this must leave nothing behind
    value, gradient = log_partition(weights)
    assert value == pytest.approx((visits * logsumexp(scores, axis=2)).sum(), rel=1e-12)
    assert gradient == pytest.approx(np.einsum("cf,cz,czk->zfk", design, visits, chances), abs=1e-10)


def test_a_fit_uses_one_thread_and_gives_the_others_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    class Watching(Uniform):
        def _fit(self, log):
            self.threads_ = threads()

    with threadpool_limits(2, user_api="blas"):
        before = threads()
        assert Watching().fit("ab").threads_ <= {1}
        assert threads() == before
