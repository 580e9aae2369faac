"""Grouped and areal blocks against their definitions."""

import pickle

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from dense_blocks import (
    icar_covariance,
    level_covariance,
    noise_covariance,
    precision,
    random_map,
)
from nestlap.priors import LKJ, Exponential, Fixed, PCMix
from numpy.testing import assert_allclose
from scipy import integrate, special, stats


def test_iid_sorts_levels_and_takes_the_name_of_its_index():
    block = nl.iid(pd.Series(["b", "a", "b", "c"], name="site"), by=[1, 2, 3, 4])
    assert list(block.levels) == ["a", "b", "c"]
    assert block.theta_names == ["site.log_sd"]
    assert block.renamed("g").theta_names == ["g.log_sd"]
    assert nl.iid([1, 2]).name == "iid"
    assert_allclose(block.design().toarray(), [[0, 1, 0], [2, 0, 0], [0, 3, 0], [0, 0, 4]])
    assert_allclose(level_covariance(block, [np.log(3)]), 9 * np.eye(3))


def test_rows_of_one_new_level_share_a_draw():
    block = nl.iid(["a", "b"], by=[1, 1])
    new = block.project(["x", "b", "x", "y"], by=[1, 1, 2, 1])
    assert_allclose(new.matrix.toarray(), [[0, 0], [0, 1], [0, 0], [0, 0]])
    expected = [[1, 0, 2, 0], [0, 0, 0, 0], [2, 0, 4, 0], [0, 0, 0, 1]]
    assert_allclose(noise_covariance(new, np.log([2.0])), 4 * np.array(expected))


@pytest.mark.parametrize(("fitted", "new"), [([1, 2], ["1"]), (["a", "b"], ["a "]), (["1"], [1])])
def test_a_fitted_level_spelled_otherwise_is_not_taken_for_a_new_one(fitted, new):
    with pytest.raises(nl.ModelError, match="is not the fitted level"):
        nl.iid(fitted).project(new)


@pytest.mark.parametrize("intercept", [None, 0, -1])
@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_slopes_have_the_covariance_that_they_report(k, intercept):
    rng = np.random.default_rng(k)
    Z = pd.DataFrame(rng.normal(size=(6, k)), columns=list("abcde")[:k])
    if intercept is not None:
        Z.iloc[:, intercept] = 2.0
    block = nl.slopes([7, 5, 7, 5, 9, 9], Z, name="g")
    theta = rng.normal(size=block.theta_dim) / 2
    values = np.array(block.core.report(theta))
    assert [f"g.{name}" for name in block.core.reported_names()] == list(block.priors())
    R = np.zeros((k, k))
    R[np.triu_indices(k, 1)] = values[k:]
    S = (R + R.T + np.eye(k)) * np.outer(values[:k], values[:k])
    assert_allclose(level_covariance(block, theta), np.kron(S, np.eye(3)), atol=1e-10)
    assert list(block.levels[:3]) == [("a", 5), ("a", 7), ("a", 9)]
    new = block.project([1, 1, 2], Z.iloc[:3, ::-1])
    same = [[1, 1, 0], [1, 1, 0], [0, 0, 1]]
    assert_allclose(
        noise_covariance(new, theta), (Z.values[:3] @ S @ Z.values[:3].T) * same, atol=1e-10
    )


def test_partial_correlations_give_the_lkj_density():
    block = nl.slopes([0], np.ones((1, 4)), Fixed(1), LKJ(1.7))
    gaps = []
    for theta in np.random.default_rng(0).normal(size=(4, 6)) / 2:
        R = level_covariance(block, theta)
        report = lambda t: np.array(block.core.report(t))  # noqa: E731
        jacobian = [(report(theta + h) - report(theta - h)) / 2e-6 for h in 1e-6 * np.eye(6)]
        lkj = 0.7 * np.linalg.slogdet(R)[1] + np.linalg.slogdet(jacobian)[1]
        gaps.append(block.core.log_prior(theta) - lkj)
    assert np.ptp(gaps) < 1e-7


def test_independent_slopes_have_a_diagonal_precision():
    block = nl.slopes([0, 1], np.ones((2, 3)), [Fixed(2), None, None], Fixed(0))
    assert len(block.core.precision([0, 0])[1]) == 6
    assert_allclose(np.diag(level_covariance(block, [0, 0])), [4, 4, 1, 1, 1, 1])


def test_default_priors_follow_the_units():
    g, x = [0, 0, 1, 1], np.array([1.0, 2, 4, 8])
    for make in (lambda x: nl.iid(g, by=x), lambda x: nl.slopes(g, {"one": x**0, "x": x})):
        densities, covariances = [], []
        for unit, scale in [(1, 1), (1000, 1e-3)]:
            block = make(unit * x).with_defaults(scale)
            start = [init for _, init, *_ in block.core.axes()]
            A = block.design().toarray()
            covariances.append(A @ np.linalg.solve(precision(block, start)[0], A.T) / scale**2)
            densities.append(block.core.log_prior(start))
        assert_allclose(*covariances)
        assert_allclose(*densities)


def test_each_chain_of_a_map_has_its_own_scale():
    graph = {0: [2], 2: [0, 4], 4: [2, 6], 6: [4], 1: [5], 5: [1, 7], 7: [5], 3: []}
    Q = precision(nl.icar([0], dict(sorted(graph.items()))), [0.0])[0]
    assert_allclose(np.diag(Q)[[0, 1, 3]], [0.572822, 0.409337, 1], atol=1e-6)


@pytest.mark.parametrize("sizes", [[9], [5, 1, 3, 1], [1, 1], [8, 2, 3, 1, 2, 4, 6, 2, 5, 1]])
def test_map_blocks_match_dense_algebra(sizes):
    W = random_map(sizes)
    n, S = len(W), icar_covariance(W)
    assert_allclose(level_covariance(nl.icar([0], W), [np.log(2)]), 4 * S, atol=1e-9)
    found = level_covariance(nl.bym2([0], W), [np.log(2), special.logit(0.3)])
    assert_allclose(found, 4 * (0.3 * S + 0.7 * np.eye(n)), atol=1e-9)
    Q = (np.diag(W.sum(axis=1).clip(1)) - 0.3 * W) / 4
    assert_allclose(precision(nl.car([0], W), [np.log(2), special.logit(0.3)])[0], Q)
    block = nl.bym2([0], W)
    assert_allclose(block.project(np.arange(n)).matrix.toarray(), block.readout().toarray())


def test_many_small_components_leave_a_handful_of_constraints():
    block = nl.icar([0], random_map([3] * 50))
    assert block.n_latent == 150 - 46


@pytest.mark.parametrize("sizes", [[2], [30, 1, 4], [300]])
def test_pc_mix_matches_the_eigenvalue_formula(sizes):
    W = random_map(sizes) if sizes != [300] else np.eye(300, k=1) + np.eye(300, k=-1)
    gamma = np.linalg.eigvalsh(icar_covariance(W))
    gamma = gamma[gamma > 1e-9] - 1
    core = nl.bym2([0], W, Fixed(1), PCMix(0.5, 0.7)).core

    def mass(mix):
        return integrate.quad(lambda t: np.exp(core.log_prior([t])), -40, special.logit(mix))[0]

    def distance(mix):
        return np.sqrt(np.sum(mix * gamma - np.log1p(mix * gamma)))

    assert mass(0.5) == pytest.approx(0.7)
    assert mass(1 - 1e-12) == pytest.approx(1)
    mix = np.array([0.001, 0.1, 0.4, 0.8, 0.99])
    slope = [np.sum(gamma - gamma / (1 + m * gamma)) / (2 * distance(m)) for m in mix]
    logs = [core.log_prior([t]) for t in special.logit(mix)] - np.log(slope * mix * (1 - mix))
    line = stats.linregress([distance(m) for m in mix], logs)
    assert_allclose(logs, [line.intercept + line.slope * distance(m) for m in mix], atol=2e-3)


def test_blocks_pickle_after_use():
    block = nl.bym2([0, 1], random_map([2] * 8), Exponential(2))
    design = block.design().toarray()
    assert_allclose(pickle.loads(pickle.dumps(block)).design().toarray(), design)


def test_joined_blocks_span_both_indexes():
    block = nl.iid(["a", "c"], name="g").joined([nl.iid(["b", "c"], by=[2, 3])])
    assert_allclose(block.design().toarray(), [[1, 0, 0], [0, 0, 1], [0, 2, 0], [0, 0, 3]])
    with pytest.raises(nl.ModelError, match="same kind"):
        nl.iid([1, 2]).joined([nl.rw1([1, 2])])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nl.iid([]), "no rows"),
        (lambda: nl.iid([1, None], name="g"), r"iid\(g\): the index is missing in row 1"),
        (lambda: nl.iid([1, 2], by=[1]), "by has 1 rows"),
        (lambda: nl.iid([1, 2], sd_prior=1.0), "nl.priors.Fixed"),
        (lambda: nl.iid([1], LKJ(1), name="g").core, r"iid\(g\): sd is above 0"),
        (lambda: nl.iid([1], by=[2]).project([1]), "'index', 'by'"),
        (lambda: nl.iid(pd.Series([1, 2]), by=pd.Series([1, 2], [1, 0])), "pandas indexes"),
        (lambda: nl.slopes([1, 2], np.ones((3, 2))), "Z has 3 rows"),
        (lambda: nl.slopes([1], np.ones((1, 3)), corr_prior=Fixed(0.5)).core, "must be LKJ"),
        (lambda: nl.slopes([1], {"a": [1]}, {"b": Fixed(1)}), "one for each of 'a'"),
        (lambda: nl.icar([5], random_map([3])), "not in the graph"),
        (lambda: nl.bym2([0], random_map([3]), mix_prior=Fixed(1)).core, "icar"),
        (lambda: nl.car([0], random_map([3]), rho_prior=PCMix()).core, "does not fit"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(nl.ModelError, match=message):
        make()
