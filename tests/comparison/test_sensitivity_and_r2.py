"""Power-scaling against a conjugate posterior, and R2 against lme4's variance components."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Exponential, Fixed, Normal, StudentT
from scipy import special, stats

Y = np.array([1.2, 0.4, 2.1, 1.6, 0.7, 1.0, 1.9, 0.3])


def power_scaled(x, log_prior, log_likelihood):
    """The paper's finite difference, on a grid that spans what 4,000 draws would."""

    def cdf(prior, likelihood):
        return np.cumsum(special.softmax(prior * log_prior + likelihood * log_likelihood))[:-1]

    def distance(P, Q):
        return np.sqrt(
            (special.kl_div(P, (P + Q) / 2) + special.kl_div(Q, (P + Q) / 2)).sum()
            / np.log(2)
            / (P + Q).sum()
        )

    base = cdf(1, 1)
    seen = (base > 1 / 7000) & (base < 1 - 1 / 7000)
    scaled = [cdf(1.01, 1)[seen], cdf(1, 1.01)[seen]]
    largest = [max(distance(base[seen], Q), distance(1 - base[seen], 1 - Q)) for Q in scaled]
    return np.array(largest) / np.log2(1.01)


@pytest.mark.parametrize(
    ("prior", "law", "diagnosis"),
    [
        (Normal(0, 10), stats.norm(0, 10), "-"),
        (Normal(-2, 0.4), stats.norm(-2, 0.4), "prior-data conflict"),
        (Normal(1.1, 0.05), stats.norm(1.1, 0.05), "strong prior / weak likelihood"),
        (StudentT(3, -4, 0.4), stats.t(3, -4, 0.4), "-"),
    ],
)
def test_a_mean_with_known_noise(prior, law, diagnosis):
    fit = nl.fit("y ~ 1", {"y": Y}, family="gaussian", beta_prior=prior, priors={"sigma": Fixed(1)})
    x, found = np.linspace(-4, 4, 8001), fit.sensitivity().loc["Intercept"]
    expected = power_scaled(x, law.logpdf(x), stats.norm.logpdf(Y[:, None], x).sum(axis=0))
    assert [found.prior, found.likelihood] == pytest.approx(expected, rel=0.2, abs=0.005)
    assert found.diagnosis == diagnosis


@pytest.mark.parametrize("rate", [0.1, 20])
def test_the_prior_of_an_sd_is_scaled_as_it_was_stated(rate):
    priors = {"Intercept": Fixed(0), "sigma": Exponential(rate)}
    y, x = np.tile(Y, 4), np.linspace(0.3, 4, 8001)
    found = nl.fit("y ~ 1", {"y": y}, family="gaussian", priors=priors).sensitivity().loc["sigma"]
    expected = power_scaled(x, -rate * x, stats.norm.logpdf(y[:, None], 0, x).sum(axis=0))
    assert [found.prior, found.likelihood] == pytest.approx(expected, rel=0.25, abs=0.005)


@pytest.mark.parametrize("prior", [Normal(0, 10), Normal(-2, 0.4), Normal(1.1, 0.05)])
def test_effects_are_integrated_out(prior):
    """Pairs with a known sd and almost no noise are the eight values of `Y` again."""
    data, priors = (
        {"y": Y.repeat(2), "g": np.arange(16) // 2},
        {"g.sd": Fixed(1), "sigma": Fixed(0.01)},
    )
    found = nl.fit(
        "y ~ (1 | g)", data, family="gaussian", beta_prior=prior, priors=priors
    ).sensitivity()
    x = np.linspace(-4, 4, 8001)
    likelihood = stats.norm.logpdf(Y[:, None], x).sum(axis=0)
    expected = power_scaled(x, stats.norm.logpdf(x, prior.mean, prior.sd), likelihood)
    assert found.iloc[0, :2].tolist() == pytest.approx(expected, rel=0.2, abs=0.015)


def test_r2_of_the_sleep_study():
    """lme4's fit gives Nakagawa and Schielzeth's 0.799 and 0.279."""
    fit = nl.fit(
        "Reaction ~ Days + (Days | Subject)", nl.datasets.sleepstudy().data, family="gaussian"
    )
    assert fit.r2()["mean"].to_dict() == pytest.approx(
        {"conditional": 0.799, "marginal": 0.279}, abs=0.025
    )


def test_the_spread_of_r2_is_that_of_the_posterior():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    fit = nl.fit("y ~ x", {"x": x, "y": 2 * x + rng.normal(size=1500)}, family="gaussian")
    expected = fit.hypothesis(f"x**2 / (x**2 + sigma**2 / {x.var()})").iloc[0]
    assert fit.r2().iloc[0].tolist() == pytest.approx(expected.tolist(), abs=0.3 * expected.sd)


def test_r2_of_proportions():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=600), "n": rng.integers(1, 9, 600)})
    data["y"] = rng.binomial(data.n, special.expit(data.x))
    fit = nl.fit("y ~ x", data, family="binomial", n_trials="n")
    p, found = fit.predict()["mean"], fit.r2(level=0.5)
    assert found.q50.to_numpy() == pytest.approx(
        p.var() / (p.var() + (p * (1 - p) / data.n).mean()), abs=0.01
    )
