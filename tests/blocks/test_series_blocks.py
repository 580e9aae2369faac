"""Autoregressions of any order, seasons and cyclic splines against their definitions."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from dense_blocks import covariance, level_covariance, noise_covariance, predicted_covariance
from nestlap.priors import WIDTH, Fixed
from numpy.testing import assert_allclose
from scipy import interpolate, linalg, stats


def autocorrelations(pacf, lags):
    """Each partial autocorrelation is the last coefficient of a solution of Yule and Walker."""
    rho = [1.0]
    for lag in range(1, lags):
        partial = pacf[lag - 1] if lag <= len(pacf) else 0.0
        earlier = np.array(rho[1:])
        best = np.linalg.solve(linalg.toeplitz(rho[:-1]), earlier) if lag > 1 else earlier
        rho.append(best @ earlier[::-1] + partial * (1 - best @ earlier))
    return np.array(rho)


def joint_covariance(block, new, theta):
    """That of the fitted levels and then the new rows, as the block predicts them."""
    projection = block.project(new)
    rows = np.vstack([block.readout().toarray(), projection.design(theta).toarray()])
    joint = rows @ covariance(block, theta) @ rows.T
    joint[-len(new) :, -len(new) :] = predicted_covariance(block, projection, theta)
    return joint


@pytest.mark.parametrize("pacf", [[0.7], [0.8, -0.5], [-0.3, 0.2, 0.6]])
@pytest.mark.parametrize("t", [[3], [3, 4], [3, 4, 5, 9, 10, 14]])
def test_ar_is_stationary_through_gaps_and_beyond_its_ends(t, pacf):
    block, theta = nl.ar(t, len(pacf)), np.array([np.log(2), *np.arctanh(pacf)])
    new = [16, 7, -2, 4, 1, 7, 20, 12, 3]
    expected = 4 * autocorrelations(pacf, 30)[np.abs(np.subtract.outer(t + new, t + new))]
    assert_allclose(joint_covariance(block, new, theta), expected, atol=1e-9)


@pytest.mark.parametrize("period", [None, 15])
def test_new_times_of_ar1_have_its_covariance_with_the_fitted_ones(period):
    t, new, theta = [3, 4, 5, 9, 10, 14], [16, 7, -2, 4, 1, 6, 20], np.array([0.2, -0.6])
    expected = level_covariance(nl.ar1(range(-2, 21), period=period), theta)
    every = np.array(t + new) + 2
    found = joint_covariance(nl.ar1(t, period=period), new, theta)
    assert_allclose(found, expected[np.ix_(every, every)], atol=1e-9)


def seasonal_covariance(first, last, m, sd):
    """Effects from time `first` to `last`, built from the first cycle and each window's sum."""
    n = last - first + 1
    effects = np.zeros((n, m + n))
    effects[-first : m - first, :m] = WIDTH * (np.eye(m) - 1 / m)
    shocks = sd * np.eye(n, m + n, m)
    for k in range(m - 1 - first, n):
        effects[k] = shocks[k] - effects[k - m + 1 : k].sum(axis=0)
    for k in reversed(range(-first)):
        effects[k] = shocks[k] - effects[k + 1 : k + m].sum(axis=0)
    return effects @ effects.T


@pytest.mark.parametrize("m", [2, 4, 7])
@pytest.mark.parametrize("t", [list(range(15)), [0, 1, 5, 6, 9, 20, 21]])
def test_each_cycle_of_seasonal_effects_sums_to_noise(t, m):
    new = [22, 23, 40, 17, 3, -1, -9, 5]
    every = np.array(t + new) + 9
    expected = seasonal_covariance(-9, 40, m, 0.3)[np.ix_(every, every)]
    assert_allclose(joint_covariance(nl.seasonal(t, m), new, np.log([0.3])), expected, atol=1e-8)


def test_a_period_counts_steps_of_any_kind_of_time():
    months, days = (pd.date_range("2020-01-01", periods=30, freq=f) for f in ("MS", "D"))
    expected = level_covariance(nl.seasonal(range(30), 7), [0.0])
    for times, period in [(months, 7), (days, "7D"), (1959 + np.arange(30) / 12, 7)]:
        assert_allclose(level_covariance(nl.seasonal(times, period), [0.0]), expected, atol=1e-9)


def test_a_pattern_that_does_not_drift_is_a_fixed_effect():
    t = np.arange(240)
    y = 50 * np.cos(t % 12) + np.random.default_rng(0).normal(size=240)
    d = pd.DataFrame({"t": t, "y": y})
    fit = nl.fit("y ~ seasonal(t, 12)", d, family="gaussian")
    found, means = fit.predict(pd.DataFrame({"t": range(240, 252)})), y.reshape(20, 12).mean(axis=0)
    assert (abs(found["mean"] - means) < found["sd"]).all()
    assert found["sd"].between(20**-0.5, 10**-0.5 * 1.1).all()  # Worth about half of the cycles.


def test_a_cyclic_spline_is_periodic_and_smooth_at_the_join():
    x = np.random.default_rng(0).uniform(0, 50, 200)
    block = nl.s(x, k=9, period=24)
    coefficients = np.random.default_rng(1).normal(size=9)
    spline = interpolate.BSpline(block.knots, np.resize(coefficients, 12), 3, "periodic")
    points = np.linspace(-30, 70, 41)
    new = block.project(points)
    assert_allclose(new.matrix @ coefficients, spline(points - x.min()), atol=1e-10)
    assert_allclose(
        *(spline(block.knots[k] + e, 2) for k, e in [(3, 1e-9), (-4, -1e-9)]), rtol=1e-6
    )
    assert not np.any(new.variance(np.zeros(1)))
    assert np.exp(np.log(np.diag(covariance(block, [0.0]))).mean()) == pytest.approx(1)


@pytest.mark.parametrize("adaptation", [1.5, 3])
@pytest.mark.parametrize("period", [None, 30])
def test_an_adapted_spline_keeps_its_scale_and_its_determinant(period, adaptation):
    x = np.random.default_rng(0).lognormal(size=200)
    block = nl.s(x, period=period, line=False).resized(12, adaptation)
    assert np.exp(np.log(np.diag(covariance(block, [0.0]))).mean()) == pytest.approx(1)
    if period is None:
        assert noise_covariance(block.project([-1, 100]), np.zeros(1)).diagonal().all()


def test_age_period_and_cohort_need_one_line_less():
    age, period = np.indices((8, 10)).reshape(2, -1)
    d = pd.DataFrame({"age": age, "period": period, "cohort": period - age})
    d["y"] = np.random.default_rng(0).poisson(np.exp(2 + 0.2 * age + np.sin(d.cohort / 3)))
    formula = "y ~ rw2(age) + rw2(period) + rw2(cohort, line={})"
    with pytest.warns(nl.ModelWarning, match="collinear"):
        both = nl.laplace(nl.Model.from_formula(formula.format(True), d, family="poisson"))
    fit = nl.laplace(nl.Model.from_formula(formula.format(False), d, family="poisson"))
    cohort = fit.latent("cohort")["mean"]
    assert abs(np.polyfit(cohort.index, cohort, 1)).max() < 1e-8
    assert_allclose(fit.predict()["mean"], both.predict()["mean"], rtol=0.01)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nl.ar([1, 2, 3], 0), "order p must be"),
        (lambda: nl.ar([1, 2, 10**12], 2), "span 1,000,000,000,000 steps"),
        (lambda: nl.ar([1, 2, 3], 2).project([10**12]), "span"),
        (lambda: nl.ar([1, 2, 3], 2).project([3.5]), "whole steps only"),
        (lambda: nl.ar([1, 2, 3], 2, pacf_prior=[Fixed(0)] * 3), "pacf_prior must be one"),
        (lambda: nl.seasonal(range(200), 52.18), "whole number of steps"),
        (lambda: nl.seasonal(range(10), 12), "from 2 to the 9"),
        (lambda: nl.s([1, 2, 3], line="no"), "True or False"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(nl.ModelError, match=message):
        make()


@pytest.mark.parametrize("make", [nl.rw2, lambda x: nl.s(x, k=90)], ids=["rw2", "s"])
def test_many_copies_on_a_fine_grid_keep_a_proper_line(make):
    x, copy = np.indices((90, 20)).reshape(2, -1)
    own, plain = nl.replicate(make(x), copy).block, make(x)
    assert own.by_chord
    assert not own.flat_trend
    found, expected = (level_covariance(block, [-2.0]) for block in (own, plain))
    bends = linalg.null_space(np.vander(range(90), 2).T)
    assert_allclose(bends.T @ found @ bends, bends.T @ expected @ bends, atol=1e-7)
    assert_allclose(found, expected, atol=0.02 * expected.max())
    d = pd.DataFrame({"x": x, "g": copy, "y": np.sin(x / 9 + copy) + np.cos(x * copy) / 3})
    y = d.y.where(d.g > 0)
    model = nl.Model(y, None, nl.replicate(make(d.x), d.g), family="gaussian")
    V = level_covariance(model.blocks[0].block, [0.0]) + np.eye(90)
    curves = d.y.to_numpy().reshape(90, 20).T[1:]
    prior = model.run(lambda core: core.log_prior([0.0, 0.0]))
    dense = stats.multivariate_normal(cov=V).logpdf(curves).sum() + prior
    assert model.log_marginal([0.0, 0.0]) == pytest.approx(dense, abs=1e-3)
