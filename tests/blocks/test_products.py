"""Products of blocks against dense Kronecker products."""

import pickle
import warnings

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from dense_blocks import covariance, level_covariance, predicted_covariance, random_map
from numpy.testing import assert_allclose
from scipy import sparse


def grid(n, m):
    return np.repeat(np.arange(n), m), np.tile(np.arange(m), n)


def closure(index, n, order=0):
    """A proper field with a mean, or a walk of some order."""
    D = sparse.csc_array(np.diff(np.eye(n), max(order, 1), axis=0))
    R = D.T @ D + (order == 0) * sparse.eye_array(n)
    options = {"null_space": np.vander(np.arange(n), order)} if order else {}
    options |= {"obs_idx": index, "mu": lambda t: t[0] + np.cos(np.arange(n))}
    with warnings.catch_warnings(action="ignore", category=nl.ModelWarning):  # Of a walk's mean.
        return nl.tgmrf(lambda t: R * np.exp(t[0]), lambda t: -(t[0] ** 2), {"tau": 0.0}, **options)


FIRST = {
    "iid": nl.iid,
    "ar1": nl.ar1,
    "rw1": nl.rw1,
    "icar": lambda i: nl.icar(i, random_map([3, 1, 2])),
    "bym2": lambda i: nl.bym2(i, random_map([6])),
    "car": lambda i: nl.car(i, random_map([6])),
    "closure": lambda i: closure(i, 6),
    "closure walk": lambda i: closure(i, 6, 1),
    "closure bends": lambda i: closure(i, 6, 2),
}


@pytest.mark.parametrize("m", [3, 35])
@pytest.mark.parametrize("second", [nl.iid, nl.ar1, nl.rw1])
@pytest.mark.parametrize("first", FIRST.values(), ids=FIRST)
def test_a_product_has_the_product_of_the_covariances(first, second, m):
    i, j = grid(6, m)
    a, b = first(i), second(j)
    block = nl.kronecker(a, b)
    theta = np.linspace(0.2, 0.7, block.theta_dim)
    own = level_covariance(b, [0.0, *theta[a.theta_dim :]])
    expected = np.kron(level_covariance(a, theta[: a.theta_dim]), own)
    assert_allclose(level_covariance(block, theta), expected, atol=1e-7)
    assert_allclose(block.design().toarray(), block.readout().toarray())
    assert list(block.levels[:2]) == [(0, 0), (0, 1)]
    assert list(block.priors()) == [block.qualified(name) for name in block.core.reported_names()]


def test_constraints_come_out_of_the_shorter_factor():
    region, year = grid(544, 20)
    chain = sparse.eye_array(544, k=1) + sparse.eye_array(544, k=-1)
    assert nl.kronecker(nl.icar(region, chain), nl.rw1(year)).n_latent == 544 * 19
    step, copy = grid(5, 5000)
    assert nl.replicate(nl.rw1(step), copy).n_latent == 4 * 5000


@pytest.mark.parametrize("first", ["iid", "ar1", "bym2", "closure"])
def test_new_rows_have_the_covariance_of_the_larger_product(first):
    i, j = grid(6, 4)
    block = nl.kronecker(FIRST[first](i), nl.ar1(2 * j - (j == 1)))
    new_i = np.array([0, 5, 7, 7, 8, 2]) % (9 if first in ("iid", "ar1") else 6)
    new_j, theta = np.array([9, 9, 4, 8, 3, 1]), np.linspace(0.2, 0.7, block.theta_dim)
    larger = FIRST[first](np.arange(max(6, new_i.max() + 1)))
    expected = level_covariance(larger, theta[:-1])[np.ix_(new_i, new_i)]
    expected *= np.tanh(theta[-1]) ** np.abs(np.subtract.outer(new_j, new_j))
    found = predicted_covariance(block, block.project(new_i, new_j), theta)
    assert_allclose(found, expected, atol=1e-9)


def test_a_closures_mean_carries_into_the_future():
    i, j = grid(6, 4)
    block, theta = nl.kronecker(closure(i, 6), nl.ar1(j)), np.array([0.3, 0.5])
    new, mean = block.project([2, 4], [3, 6]), 0.3 + np.cos(np.arange(6))
    assert_allclose(new.offset(theta) + new.design(theta) @ mean.repeat(4), mean[[2, 4]])


def test_products_nest():
    i, j, k = np.indices((4, 3, 2)).reshape(3, -1)
    inner = nl.kronecker(nl.rw1(i, by=1 + k), nl.ar1(j))
    block, theta = nl.replicate(inner, k), np.array([0.1, 0.4])
    expected = np.kron(level_covariance(inner, theta), np.eye(2))
    assert_allclose(level_covariance(block, theta), expected, atol=1e-9)
    rows = ([0, 5, 5, 2], [1, 4, 3, 4])
    found = predicted_covariance(block, block.project(*rows, [0, 0, 7, 7], by=[1, 2, 3, 4]), theta)
    expected = predicted_covariance(inner, inner.project(*rows, by=[1, 2, 3, 4]), theta)
    assert_allclose(found, expected * np.kron(np.eye(2), np.ones((2, 2))), atol=1e-9)


def test_names_and_defaults():
    d = pd.DataFrame(dict(zip(["day", "year"], grid(3, 3), strict=True)))
    block = nl.kronecker(nl.ar1(d.day), nl.ar1(d.year)).with_defaults(4.0)
    assert list(block.priors()) == ["day:year.sd", "day:year.rho", "day:year.rho[year]"]
    assert block.priors()["day:year.sd"] == "HalfT(df=3, scale=4)"
    assert nl.replicate(nl.rw1(d.day), d.year).renamed("f").theta_names == ["f.log_sd"]
    copy = pickle.loads(pickle.dumps(block))
    assert_allclose(covariance(copy, np.ones(3)), covariance(block, np.ones(3)))


def test_a_closure_without_an_index_is_replicated_in_row_order():
    block = nl.replicate(closure(None, 3), [0, 0, 0, 1, 1, 1])
    assert list(block.design().indices) == [0, 2, 4, 1, 3, 5]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda i: nl.replicate(i, i), "must be a block"),
        (lambda i: nl.replicate(nl.iid(i), i[1:]), "has 4 rows"),
        (lambda i: nl.kronecker(nl.iid(i), closure(i, 4)), "mean of its own"),
        (lambda i: nl.kronecker(nl.iid(i), nl.iid(i, nl.priors.Exponential(1))), "no sd"),
        (lambda i: nl.kronecker(nl.rw2(i), nl.rw1(i)).project([1], [5]), "flat prior"),
        (lambda i: nl.replicate(nl.iid(range(20_000)), range(20_000)).core, "more than"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(nl.ModelError, match=message):
        make(np.arange(4))
