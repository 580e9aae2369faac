"""Draws and far quantiles where a Gaussian will not do, against quadrature and exact identities."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Exponential, Fixed, Normal
from scipy import special, stats

pytestmark = pytest.mark.filterwarnings("error")


def test_the_upper_limit_of_a_rate_after_no_events():
    rng = np.random.default_rng(0)
    y = rng.poisson(1000 * np.exp(3 * rng.normal(size=30) - 3))
    priors = {"Intercept": Normal(0, 10), "g.sd": Exponential(1)}
    fit = nl.fit("y ~ (1 | g)", {"y": y, "g": range(30)}, family="poisson", priors=priors)
    b, sd = (v.reshape(-1, 1) for v in np.meshgrid(np.linspace(0, 8, 21), np.linspace(1, 6, 21)))
    eta, j = np.linspace(-25, 16, 16000), y.argmin()
    prior, rows = stats.norm.pdf(eta, b, sd), stats.poisson.pmf(y[:, None], np.exp(eta))
    each = prior @ rows.T + 1e-300
    w = special.softmax(np.log(each).sum(1) + (stats.norm.logpdf(b, 0, 10) - sd).ravel())
    p = (w / each[:, j]) @ prior * rows[j]
    p, rate = p / p.sum(), np.exp(eta)
    spread = np.sqrt(p @ rate**2 - (p @ rate) ** 2)
    expected = [p @ rate, spread, *np.interp([0.025, 0.5, 0.975], p.cumsum(), rate)]
    np.testing.assert_allclose(fit.predict().loc[j], expected, atol=0.08 * spread)
    assert fit.exceedance(2)[j] == pytest.approx(p[rate > 2].sum(), rel=0.08)
    upper = np.quantile(fit.predict_draws(4000, {"g": [j]}), 0.975)
    assert upper == pytest.approx(expected[-1], rel=0.12)


@pytest.mark.parametrize(("family", "each"), [("bernoulli", 12), ("poisson", 100)])
def test_the_effect_of_a_group_with_no_events(family, each, tmp_path):
    rng, g = np.random.default_rng(1), np.repeat(np.arange(6), each)
    known = rng.normal(-1.5, 0.5, len(g))
    y = rng.binomial(1, special.expit(known)) * (g > 0)
    priors = {"Intercept": Normal(0, 0.5), "g.sd": Fixed(2)}
    data = {"y": y, "g": g, "known": known}
    fit = nl.fit("y ~ offset(known) + (1 | g)", data, family=family, priors=priors, mode="ep")
    b, total = np.linspace(-2.5, 2.5, 41), np.linspace(-14, 8, 441)
    eta = known[:, None] + total
    logs = y[:, None] * eta - (np.exp(eta) if family == "poisson" else np.logaddexp(0, eta))
    groups = special.softmax(logs.reshape(6, each, -1).sum(1), axis=1)
    rest = (stats.norm.pdf(total, b[:, None], 2) @ groups[1:].T).prod(1) * stats.norm.pdf(b, 0, 0.5)
    u = np.linspace(-11, 5, 1601)
    p = rest @ np.interp(b[:, None] + u, total, groups[0]) * stats.norm.pdf(u, 0, 2)
    expected = np.interp([0.025, 0.5, 0.975], p.cumsum() / p.sum(), u)
    fit.save(tmp_path / "fit")
    for found in (fit.latent().iloc[0], nl.load(tmp_path / "fit").latent().iloc[0]):
        np.testing.assert_allclose(found[2:], expected, atol=0.05 * found.sd)


def test_the_total_of_many_rows_is_unbiased():
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(1 + 0.7 * rng.normal(size=10_000)))
    fit = nl.fit("y ~ (1 | g)", {"y": y, "g": range(len(y))}, family="poisson")
    totals = fit.predict_draws(400, total=True)
    expected = [y.sum(), np.sqrt(y.sum())]
    np.testing.assert_allclose([totals.mean(), totals.std()], expected, atol=0.2 * expected[1])


def test_each_draw_has_the_field_of_its_own_theta():
    """Levels with no response are `N(0, sd^2)` given their sd, however many sds there are."""
    rng, names = np.random.default_rng(2), list("abcdef")
    d = pd.DataFrame({name: np.r_[rng.integers(5, size=60), 5:105] for name in names})
    d["y"] = np.r_[rng.normal(size=60), np.full(100, np.nan)]
    formula = "y ~ " + " + ".join(f"(1 | {name})" for name in names)
    draws = nl.fit(formula, d, family="gaussian", mode="nested_laplace").draws(500)
    for name in names:
        squares = ((draws[name][:, 5:] / draws[f"{name}.sd"][:, None]) ** 2).sum(axis=1)
        assert stats.kstest(squares, stats.chi2(100).cdf).pvalue > 1e-3


def test_default_draws_repeat_themselves_and_are_otherwise_independent():
    rng = np.random.default_rng(0)
    fits = [nl.fit("y ~ 1", {"y": rng.binomial(1, p, 240)}, family="bernoulli") for p in (0.5, 0.4)]
    a, b = (fit.draws(2000)["Intercept"] for fit in fits)
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.08 and (a == fits[0].draws(2000)["Intercept"]).all()
    d = pd.DataFrame({"x": rng.normal(size=300), "y": rng.normal(size=300)})
    fit = nl.fit("y ~ 1", d, family="gaussian")
    a, b = (fit.posterior_predictive(2000, d.iloc[[k]])[:, 0] for k in (0, 1))
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.08
    a, b = (fit.predict_draws(50, d.iloc[[k]], seed=1) for k in (0, 1))
    assert (a == b).all()


@pytest.mark.parametrize("mode", ["nested_laplace", "exact"])
def test_a_moment_that_does_not_exist_is_infinite(mode):
    rng, g = np.random.default_rng(3), np.repeat(np.arange(5), 20)
    y = rng.poisson(np.exp(2 + np.linspace(-2, 2, 5))[g])
    fit = nl.fit("y ~ (1 | g)", {"y": y, "g": g}, family="poisson", mode=mode)
    new = pd.DataFrame({"g": [0, 9]})
    for options in ({}, {"by": "g"}):
        with pytest.warns(nl.ReliabilityWarning, match="do not exist"):
            found = fit.predict(new, **options).to_numpy()
        assert np.isinf(found[1, :2]).all() and np.isfinite([*found[0], *found[1, 2:]]).all()
    with pytest.warns(nl.ReliabilityWarning, match="do not exist"):
        assert np.isinf(fit.predict(new, marginal="g")["mean"]).all()
