"""Autoregressions, walks and splines against their definitions."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from dense_blocks import (
    level_covariance,
    noise_covariance,
    precision,
    predicted_covariance,
    scaled,
    walk_structure,
)
from nestlap import _core
from numpy.testing import assert_allclose
from scipy import interpolate


def ar1_covariance(t, sd, rho, period=None):
    lag = np.abs(np.subtract.outer(t, t))
    if period is None:
        return sd**2 * rho**lag
    return sd**2 * (rho ** (lag % period) + rho ** (period - lag % period)) / (1 + rho**period)


@pytest.mark.parametrize("rho", [0.8, -0.6, 0.0])
@pytest.mark.parametrize("period", [None, 15])
@pytest.mark.parametrize("t", [[3], [3, 4], [3, 4, 5, 9, 10, 14]])
def test_ar1_is_stationary_through_gaps_and_beyond_its_ends(t, period, rho):
    block, theta = nl.ar1(t, period=period), np.array([np.log(2), np.arctanh(rho)])
    assert_allclose(level_covariance(block, theta), ar1_covariance(t, 2, rho, period), atol=1e-10)
    new = [16, 7, -2, 4, 1, 6, 7, 20, 12, 3]
    found = predicted_covariance(block, block.project(new), theta)
    assert_allclose(found, ar1_covariance(new, 2, rho, period), atol=1e-10)


def test_rounded_times_wrap_onto_the_same_nodes():
    assert list(nl.ar1((2020 + np.arange(40) / 12).round(3), period=1).gaps) == [1] * 12
    assert nl.ar1([0.1, 0.3, 0.1 + 0.2, 1.3], step=0.7, period=1).n_latent == 2


def test_a_huge_gap_costs_no_nodes():
    assert nl.ar1([0, 1, 10**15]).n_latent == 3


def test_ar1_at_fractional_times_needs_a_step():
    t = [0.0, 0.37, 1.0, 2.9]
    with pytest.raises(nl.ModelError, match="step="):
        nl.ar1(t)
    found = level_covariance(nl.ar1(t, step=0.5), [0.0, 0.0])
    assert_allclose(found, ar1_covariance(2 * np.array(t), 1, 0.5))
    with pytest.warns(nl.errors.ModelWarning, match="step=5"):
        nl.ar1([2000, 2005, 2010])


STEPS = np.array([0, 1, 2, 5, 6, 13])
TIMES = {
    frequency: pd.date_range("2023-03-20", periods=20, freq=frequency)
    for frequency in ["D", "W", "MS", "ME", "QE", "YS", "15min"]
}
TIMES |= {
    "local days": pd.date_range("2023-03-20", periods=20, tz="Europe/Paris"),
    "local hours": pd.date_range("2023-03-26", periods=20, freq="h", tz="Europe/Paris"),
    "periods": pd.period_range("2023Q1", periods=20, freq="Q"),
    "durations": pd.timedelta_range(0, periods=20, freq="6h"),
    "dates": TIMES["MS"].date,
    "text dates": TIMES["MS"].strftime("%Y-%m"),
    "text numbers": np.char.replace(np.arange(-3, 17).astype(str), "-", "\N{MINUS SIGN}"),
    "floats": np.arange(20.0),
    "twelfths": (2020 + np.arange(20) / 12).round(3),
    "categories": pd.Categorical(list("tsrqponmlkjihgfedcba"), list("tsrqponmlkjihgfedcba"), True),
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_every_kind_of_time_counts_the_same_steps(times):
    theta, order = np.array([0.0, 0.7]), [3, 0, 5, 1, 4, 2]
    block, plain = nl.ar1(times[STEPS[order]]), nl.ar1(STEPS[order])
    assert_allclose(precision(block, theta)[0], precision(plain, theta)[0])
    assert_allclose(block.design().toarray(), plain.design().toarray())
    new, expected = block.project(times[[19, 3, 5]]), plain.project([19, 3, 5])
    assert_allclose(new.design(theta).toarray(), expected.design(theta).toarray())


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("period", [None, 12.0])
@pytest.mark.parametrize("x", [np.arange(3.0), np.arange(12.0), np.array([0, 0.3, 2, 2.5, 7, 11])])
def test_walks_match_dense_algebra(x, period, order):
    block = nl.rw1(x[::-1], period=period) if order == 1 else nl.rw2(x, period=period, line=False)
    expected = 4 * scaled(walk_structure(x, order, period))
    assert_allclose(level_covariance(block, [np.log(2)]), expected, atol=1e-9)


def test_a_cycle_closes_after_a_typical_gap():
    block = nl.rw2(np.arange(0, 360, 30), cyclic=True)
    assert_allclose(np.diag(level_covariance(block, [0.0])), 1)
    assert_allclose(block.project([390, -30]).matrix.toarray(), np.eye(12)[[1, 11]])


@pytest.mark.parametrize("n", [1000, 1_000_000])
def test_the_scale_of_a_long_cycle_matches_its_spectrum(n):
    roots = 4 * np.sin(np.pi * np.arange(1, n) / n) ** 2
    for order in (1, 2):
        expected = np.sum(roots**-order) / n
        assert _core.walk_variance((np.ones(n), order, True, None)) == pytest.approx(
            expected, rel=1e-7
        )


def conditional(Q, new):
    old = ~new
    covariance = np.linalg.inv(Q[np.ix_(new, new)])
    return -covariance @ Q[np.ix_(new, old)], covariance


@pytest.mark.parametrize(
    ("order", "points"), [(1, [-7, -2.5, 1.2, 1.7, 4.5, 9, 30]), (2, [-3, -2, -1, 6, 7, 8, 9])]
)
def test_a_walk_is_predicted_as_the_longer_walk_would_be(order, points):
    x = np.arange(6.0)
    block, every = (nl.rw1, nl.rw2)[order - 1](x), np.union1d(x, points)
    rate = precision(block, [0.3])[0][0, 0]
    mean, covariance = conditional(rate * walk_structure(every, order), ~np.isin(every, x))
    new = block.project(points)
    assert_allclose(new.matrix.toarray()[:, :6], mean, atol=1e-9)
    assert_allclose(noise_covariance(new, np.array([0.3])), covariance, atol=1e-9)


@pytest.mark.parametrize("skipped", [1, 2, 5, 39])
def test_rw2_bridges_a_gap_nearly_as_the_full_walk_does(skipped):
    every = np.arange(60.0)
    new = (every > 10) & (every <= 10 + skipped)
    block = nl.rw2(every[~new])
    rate = precision(block, [0.0])[0][0, 0]
    mean, covariance = conditional(rate * walk_structure(every, 2), new)
    found, curve = block.project(every[new]), np.sin(every[~new] / 20)
    assert_allclose(found.matrix[:, :-1] @ curve, mean @ curve, atol=0.01)
    assert_allclose(
        noise_covariance(found, np.zeros(1)),
        covariance,
        atol=(0.15 if skipped < 10 else 0.1) * covariance.max(),
    )


@pytest.mark.parametrize("make", [nl.rw1, nl.rw2])
def test_near_duplicates_share_a_node(make):
    x = np.array([0, 0.1, 0.3, 0.1 + 0.2, 0.5, 1 - 1e-13, 1])
    block, clean = make(x), make(x.round(6))
    assert_allclose(precision(block, [0.0])[0], precision(clean, [0.0])[0])
    assert_allclose(block.design().toarray(), clean.design().toarray(), atol=1e-10)


def test_a_long_rw2_gains_nodes_only_when_it_is_rough():
    block = nl.rw2(np.arange(50_000), name="t")
    assert 1900 < block.n_latent <= 2002
    assert_allclose(
        block.design()[:, :-1] @ np.sin(block.nodes / 900), np.sin(block.places / 900), atol=2e-4
    )
    assert block.refined({"t.sd": 5.0}) is None
    assert block.refined({"t.sd": 1e4}).n_latent == 50_001


def test_smooth_is_a_cubic_spline_whatever_the_units():
    x = np.random.default_rng(0).lognormal(size=300)
    block, other = nl.s(x, k=12), nl.s(5e6 + 1000 * x, k=12)
    basis = interpolate.BSpline.design_matrix(x - x.min(), block.knots, 3).toarray()
    assert basis.shape == (300, 12)
    assert_allclose(block.design().toarray()[:, :-1], basis, atol=1e-12)
    assert_allclose(other.design().toarray()[:, :-1], basis, atol=1e-9)
    assert_allclose(precision(block, [0.0])[0], precision(other, [0.0])[0], rtol=1e-7)
    points = np.array([-5, 1, x.max(), 50])
    new = block.project(points)
    assert_allclose(new.matrix[:, :-1] @ block.nodes, points - x.min())
    assert list(np.diag(noise_covariance(new, np.zeros(1))) > 0) == [True, False, False, True]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nl.rw2([1, 2, 1]), "at least 3 distinct"),
        (lambda: nl.s([1, 2, 1]), "at least 3 distinct"),
        (lambda: nl.s([1, 2, 3], k=2), "k must be"),
        (lambda: nl.rw1(["01/02/2024", "02/02/2024"]), "pd.to_datetime"),
        (lambda: nl.s(["1", "1", "2", "about 3"]), "'about 3' in row 3"),
        (lambda: nl.rw1([1, 2], 12), "period="),
        (lambda: nl.rw1([1, 2], period=-1), "positive length"),
        (lambda: nl.ar1([1, 2]).project(TIMES["D"]), "fitted on numbers"),
        (lambda: nl.ar1(TIMES["categories"]).project(["z"]), "no place in the order"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(nl.ModelError, match=message):
        make()
