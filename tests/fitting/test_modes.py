"""The search for modes, against scans of the log marginal and against the truth."""

import warnings

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Exponential
from scipy import special

PRIORS = {"t.sd": Exponential(1), "sigma": Exponential(1)}


def seasons(n, period=12, noise=0.2):
    t = np.arange(n)
    errors = noise * np.random.default_rng(0).normal(size=n)
    return pd.DataFrame({"t": t, "y": np.sin(2 * np.pi * t / period) + errors})


def scan(model):
    """The log marginal on a grid, and its log sds and log sigmas."""
    sds, sigmas = np.linspace(-8, 4, 61), np.linspace(-2.1, 0.2, 28)
    return np.array([[model.log_marginal([a, b]) for b in sigmas] for a in sds]), sds, sigmas


@pytest.fixture(scope="module")
def seasonal():
    model = nl.Model.from_formula("y ~ rw2(t)", seasons(120), family="gaussian", priors=PRIORS)
    log_p, _, sigmas = scan(model)
    return model, special.softmax(log_p).sum(0) @ np.exp(sigmas)


@pytest.mark.parametrize(
    "mode", ["auto", "laplace", "nested_laplace", "imh", "nuts", "vi", "exact", "smc"]
)
def test_every_mode_of_fitting_finds_a_season_behind_a_flat_line(seasonal, mode):
    model, sigma = seasonal
    short = {"smc": {"n_particles": 400}, "nuts": {"n_iter": 600, "chains": 2}}.get(mode, {})
    with warnings.catch_warnings(action="ignore", category=nl.ReliabilityWarning):
        fit = nl.fit(model, mode=mode, **short)
    assert fit.summary().loc["sigma", "mean"] == pytest.approx(sigma, abs=0.01)


def test_a_flat_and_a_rough_mode_share_the_posterior():
    data = seasons(120, noise=0.45)
    model = nl.Model.from_formula("y ~ rw2(t)", data, family="gaussian", priors=PRIORS)
    log_p, sds, sigmas = scan(model)
    weights = special.softmax(log_p)
    assert 0.05 < weights[sds > 1.5].sum() < 0.95
    fit = nl.nested_laplace(model)
    sigma = weights.sum(0) @ np.exp(sigmas)
    assert fit.summary().loc["sigma", "mean"] == pytest.approx(sigma, abs=0.01)


def test_a_season_is_not_taken_for_overdispersion():
    t = np.arange(120)
    truth = 40 * np.exp(np.sin(2 * np.pi * t / 12))
    data = pd.DataFrame({"t": t, "k": np.random.default_rng(0).poisson(truth)})
    fit = nl.fit("k ~ rw2(t)", data, family="negative_binomial", mode="nested_laplace")
    assert np.log(fit.predict()["q50"] / truth).std() < 0.25


@pytest.mark.parametrize("levered", [False, True])
@pytest.mark.parametrize(("outliers", "far"), [(60, 10), (60, 100), (80, 100)])
def test_student_t_follows_the_majority(outliers, far, levered):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = 1 + 2 * x + 0.3 * rng.normal(size=200)
    y[:outliers] = -far + rng.normal(size=outliers)
    if levered:
        x[:outliers] = 2 + 0.5 * rng.normal(size=outliers)
    fit = nl.fit("y ~ x", pd.DataFrame({"x": x, "y": y}), family="student_t", mode="laplace")
    assert fit.summary()["mean"].to_numpy()[:2] == pytest.approx([1, 2], abs=0.15)
