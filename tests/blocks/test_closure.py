"""Blocks made of Python functions, against dense algebra."""

import gc
import pickle
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from closures import FORMS, ar1, flat, ring
from nestlap.blocks.closure import PatternGrew
from numpy.testing import assert_allclose
from scipy import sparse


def lattice(m):
    difference = sparse.eye_array(m - 1, m) - sparse.eye_array(m - 1, m, k=1)
    return sparse.kronsum(difference.T @ difference, difference.T @ difference).tocsc()


def scaled(matrix, init=0.3, **options):
    return nl.tgmrf(lambda theta: np.exp(theta[0]) * matrix, flat, [init], **options)


def dense(block, theta):
    starts, rows, values, _ = block.core.precision(theta)
    return sparse.csc_array((values, rows, starts)).toarray()


def test_construction_calls_q_once():
    calls = []
    block = nl.tgmrf(lambda t: calls.append(t) or ar1(t), flat, {"rho": 0.5}, bounds=(-1, [None]))
    assert (block.n_latent, block.theta_dim, block.theta_names) == (5, 1, ["rho"])
    assert block.core.axes() == [("rho", 0.5, -1, np.inf)]
    assert len(calls) == 1
    assert nl.tgmrf(ar1, flat, [0.5, 1]).theta_names == ["theta_1", "theta_2"]


@pytest.mark.parametrize("form", FORMS)
def test_every_storage_gives_the_same_matrix(form):
    block = nl.tgmrf(lambda theta: form(ar1(theta)), flat, [0.3])
    for rho in (0.6, 0.0):
        assert_allclose(dense(block, [rho]), ar1([rho]).toarray(), rtol=1e-7)


def test_integers_and_the_fast_form():
    integers = nl.tgmrf(lambda _: (ring(5) + sparse.eye_array(5)).astype(int), flat, [])
    assert_allclose(dense(integers, []), ring(5).toarray() + np.eye(5))
    for graph in (ar1([0.5]), np.eye(5, k=1)):
        block = nl.tgmrf(lambda theta: ar1(theta).data, flat, [0.3], graph=graph)
        assert_allclose(dense(block, [0.6]), ar1([0.6]).toarray())


def test_a_reused_array_is_safe_across_threads():
    kept = ar1([0.5])

    def refill(theta):
        kept.data[:] = ar1(theta).data
        time.sleep(1e-4)
        return kept

    block, rhos = nl.tgmrf(refill, flat, [0.3]), np.linspace(0.1, 0.9, 40)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda rho: dense(block, [rho]), rhos))
    assert_allclose(found, [ar1([rho]).toarray() for rho in rhos])
    assert not nl.tgmrf(ar1, flat, [0.3]).reusers


def test_the_pattern_grows_unless_a_graph_fixes_it():
    block = nl.tgmrf(ar1, flat, [0.0])
    with pytest.raises(PatternGrew):
        dense(block, [0.6])
    assert_allclose(dense(block, [0.6]), ar1([0.6]).toarray())
    with pytest.raises(nl.ModelError, match=r"theta_1 = 0.6\), Q joins slots 1 and 0"):
        dense(nl.tgmrf(ar1, flat, [0.0], graph=np.eye(5)), [0.6])


@pytest.mark.parametrize("matrix", [ring(4), ring(5), ring(3000), lattice(120)])
@pytest.mark.parametrize("log_tau", [-300, -7.1, 0, 0.3, 1.7, 300])
def test_singular_is_refused_at_any_scale(matrix, log_tau):
    with pytest.raises(nl.ModelError, match=r"singular.*null_space"):
        scaled(matrix, log_tau)
    n = matrix.shape[0]
    assert scaled(matrix, log_tau, null_space=np.ones(n)).n_latent == n
    assert scaled(matrix + 1e-11 * sparse.eye_array(n), log_tau).n_latent == n


def test_rank_is_judged_whatever_the_units_of_each_slot():
    rng = np.random.default_rng(0)
    for _ in range(100):
        n = rng.integers(2, 30)
        root = rng.normal(size=(n + 1, n)) * 10 ** rng.uniform(-8, 8, n)
        assert scaled(sparse.csc_array(root.T @ root)).n_latent == n
        with pytest.raises(nl.ModelError, match="singular"):
            scaled(sparse.csc_array(root[2:].T @ root[2:]))


SECOND = np.diff(np.eye(9), 2, axis=0)
PARTS = sparse.block_diag([sparse.coo_array(np.ones((n, 1))) for n in (4, 5)])


@pytest.mark.parametrize(
    ("matrix", "basis", "product"),
    [
        (ring(4), np.ones(4), 16),
        (ring(5), np.ones((5, 1)), 25),
        (sparse.block_diag([ring(4), ring(5)]), PARTS, 400),
        (sparse.block_diag([ring(4), ring(5)]), PARTS @ np.array([[1, 2], [3, 1]]), 400),
        (sparse.csc_array(SECOND.T @ SECOND), np.vander(np.arange(9), 2), 540),
    ],
)
def test_log_det_must_be_the_pseudo_determinant(matrix, basis, product):
    rank = np.linalg.matrix_rank(matrix.toarray())
    block = scaled(matrix, null_space=basis, log_det=lambda t: np.log(product) + rank * t[0])
    assert block.core.precision([1.0])[3] == pytest.approx(np.log(product) + rank)
    with pytest.raises(nl.ModelError, match="log_det"):
        scaled(matrix, null_space=basis, log_det=lambda t: rank * t[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Q": lambda t: t["rho"]}, r"Q\(init\) raised IndexError"),
        ({"Q": ring(5)}, "must be a function"),
        ({"Q": lambda t: np.eye(5)}, "dense"),
        ({"Q": lambda t: None}, "returned None"),
        ({"Q": lambda t: np.ones(5)}, "give graph="),
        ({"Q": lambda t: np.ones(5), "graph": ring(5)}, "5 values, but graph has 15"),
        ({"Q": lambda t: sparse.eye_array(5, 4)}, "square"),
        ({"Q": lambda t: sparse.triu(ar1(t))}, "not symmetric"),
        ({"Q": lambda t: ar1(t) * np.nan}, "NaN"),
        ({"Q": lambda t: ar1(t) * 1j}, "real numbers"),
        ({"Q": lambda t: -ar1(t)}, "not positive definite"),
        ({"Q": lambda t: sparse.diags_array([1.0, 0.0])}, "singular"),
        ({"prior": lambda t: -t}, r"prior\(init\) returned an array"),
        ({"prior": lambda t: -np.inf}, r"prior\(init\) is not finite"),
        ({"prior": None}, "must be a function"),
        ({"mu": lambda t: np.ones(4)}, "5 latent slots"),
        ({"mu": lambda t: np.nan}, r"mu\(init\) is not finite"),
        ({"init": [np.nan]}, "init must be finite"),
        ({"init": {"a": "b"}}, "must hold numbers"),
        ({"bounds": ([0.6], [0.9])}, "init between"),
        ({"bounds": ([0, 0], [1, 1])}, "has 2 values"),
        ({"bounds": ({"a": 0}, None)}, "names 'a'"),
        ({"bounds": 1}, "a pair"),
        ({"graph": np.eye(4)}, "4 latent slots"),
        ({"graph": np.ones((5, 4))}, "square"),
        ({"obs_idx": [1, 5]}, "5 in row 1.*subtract 1"),
        ({"obs_idx": [-1]}, "0 to 4"),
        ({"obs_idx": [0.5]}, "whole numbers"),
        ({"null_space": np.ones(5)}, "does not vanish on null_space"),
        ({"null_space": np.ones((1, 5))}, "Give 5 rows"),
        ({"null_space": np.ones((5, 2))}, "depend on each other"),
        ({"Q": lambda t: ring(5) * 0, "null_space": np.ones(5)}, "missing to null_space"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(nl.ModelError, match=message):
        nl.tgmrf(**{"Q": ar1, "prior": flat, "init": [0.5]} | changes)


@pytest.mark.parametrize(
    ("later", "error", "message"),
    [
        (lambda: ring(6), nl.ModelError, r"a = 2.0\), Q is 6 x 6"),
        (lambda: sparse.triu(ring(5)), nl.ModelError, r"a = 2.0\), Q is not symmetric"),
        (lambda: ring(5) + sparse.eye_array(5), nl.ModelError, "does not vanish"),
        (lambda: {}["mine"], KeyError, "mine"),
    ],
)
def test_faults_at_a_later_theta(later, error, message):
    block = nl.tgmrf(lambda t: later() if t[0] else ring(5), flat, {"a": 0}, null_space=np.ones(5))
    with pytest.raises(error, match=message):
        dense(block, [2.0])
    assert_allclose(dense(block, [0.0]), ring(5).toarray())


@pytest.mark.filterwarnings("error")
def test_overflow_passes_quietly():
    assert np.isinf(dense(scaled(ring(5), null_space=np.ones(5)), [1e3])).any()


def test_rows_read_their_slots():
    block = nl.tgmrf(ar1, flat, [0.5], name="z")
    moved = block.reading([4, 0, 4], by=[1, 2, 3]).renamed("w")
    assert_allclose(block.design().toarray(), np.eye(5))
    assert_allclose(moved.design().toarray(), np.eye(5)[[4, 0, 4]] * [[1], [2], [3]])
    assert_allclose(block.project([2]).design(block.init).toarray(), np.eye(5)[[2]])
    assert (block.name, moved.name) == ("z", "w")


def test_alike_blocks_join_into_one_field():
    block = nl.tgmrf(ar1, flat, [0.5], obs_idx=[1, 2])
    both = block.joined([block.reading([4, 0], by=[0, 3])])
    assert_allclose(both.design().toarray(), np.eye(5)[[1, 2, 4, 0]] * [[1], [1], [0], [3]])
    with pytest.raises(nl.ModelError, match="same functions"):
        block.joined([nl.tgmrf(ar1, flat, [0.1])])


def test_an_index_must_line_up_with_the_response():
    block = nl.tgmrf(ar1, flat, [0.5], obs_idx=pd.Series([1, 2], index=[1, 0]))
    with pytest.raises(nl.ModelError, match="index"):
        nl.Model(pd.Series([3, 4]), None, block, family="poisson")


def test_a_block_pickles_and_is_freed():
    block = nl.tgmrf(ar1, flat, [0.5])
    assert_allclose(dense(block, [0.2]), dense(pickle.loads(pickle.dumps(block)), [0.2]))
    alive = weakref.ref(block)
    del block
    gc.collect()
    assert alive() is None


def test_a_mean_along_the_null_space_is_named():
    steps = sparse.eye_array(4, 5, k=1) - sparse.eye_array(4, 5)
    parts = (lambda theta: np.exp(theta[0]) * (steps.T @ steps)), (lambda theta: 0.0), [0.0]
    with pytest.warns(nl.ModelWarning, match="not orthogonal to null_space"):
        nl.tgmrf(*parts, mu=lambda theta: np.arange(5), null_space=np.ones(5))
