"""Integration over many hyperparameters, against closed-form marginal likelihoods."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Exponential, Fixed, HalfT
from scipy import special, stats

LOG_SDS = np.linspace(-14, 7, 4201)


def crossed(levels, sds):
    """A full factorial with unit noise, whose factors are independent given the data."""
    rng = np.random.default_rng(0)
    cells = np.indices(levels).reshape(len(levels), -1)
    effects = (sd * rng.normal(size=n)[g] for n, sd, g in zip(levels, sds, cells, strict=True))
    y = sum(effects) + rng.normal(size=cells.shape[1])
    return pd.DataFrame({f"g{j}": g for j, g in enumerate(cells)}).assign(y=y)


def posterior_of_sd(data, factor):
    """Its weights on the log sds under a half-t prior, with a flat intercept."""
    means = data.groupby(factor)["y"].mean()
    variance = np.exp(2 * LOG_SDS) + len(means) / len(data)
    squares = ((means - means.mean()) ** 2).sum()
    likelihood = -0.5 * ((len(means) - 1) * np.log(variance) + squares / variance)
    return special.softmax(likelihood + stats.t.logpdf(np.exp(LOG_SDS), 3) + LOG_SDS)


@pytest.fixture(scope="module")
def factorial():
    data = crossed([5, 4, 6, 5, 4], [0.5, 0.0, 1.0, 0.05, 0.3])
    priors = {f"g{j}.sd": HalfT(3, 1) for j in range(5)}
    priors |= {"sigma": Fixed(1), "Intercept": nl.priors.Normal(0, 1000)}
    formula = "y ~ " + " + ".join(f"(1 | g{j})" for j in range(5))
    return data, nl.Model.from_formula(formula, data, family="gaussian", priors=priors)


@pytest.mark.parametrize("seed", range(3))
def test_the_tails_of_the_sds_of_a_few_groups(factorial, seed):
    data, model = factorial
    fit = nl.fit(model, seed=seed)
    assert fit.mode == "nested_laplace" and fit.diagnostics().reliability == "reliable"
    for j in range(5):
        weights, sds = posterior_of_sd(data, f"g{j}"), np.exp(LOG_SDS)
        mean = weights @ sds
        wanted = [mean, *np.interp([0.025, 0.5, 0.975], weights.cumsum(), sds)]
        found = fit.summary().loc[f"g{j}.sd", ["mean", "q2.5", "q50", "q97.5"]]
        assert found.to_numpy() == pytest.approx(
            wanted, abs=0.15 * (weights @ sds**2 - mean**2) ** 0.5
        )


def test_threads_change_no_bit(factorial):
    one, three = (nl.fit(factorial[1], control=nl.Control(n_threads=n)) for n in (1, 3))
    pd.testing.assert_frame_equal(one.summary(), three.summary(), check_exact=True)
    assert one.log_evidence == three.log_evidence


def test_a_ridge_of_four_variances_of_which_the_data_see_the_sum():
    rng, n = np.random.default_rng(1), 60
    y = rng.normal(size=n)
    blocks = [nl.iid(np.arange(n), sd_prior=Exponential(1), name=name) for name in "abc"]
    family = nl.families.Gaussian(sigma_prior=Exponential(1))
    fit = nl.fit(nl.Model(y, None, blocks, family=family))
    sds = rng.exponential(size=(1_000_000, 4))
    total = (sds**2).sum(axis=1)
    logs = -0.5 * (n * np.log(2 * np.pi * total) + y @ y / total)
    weights = special.softmax(logs)
    mean = weights @ sds.mean(axis=1)
    spread = np.sqrt(weights @ total / 4 - mean**2)
    assert fit.summary()["mean"].to_numpy() == pytest.approx(mean, abs=0.07 * spread)
    assert fit.summary()["sd"].to_numpy() == pytest.approx(spread, rel=0.05)
    assert fit.log_evidence == pytest.approx(special.logsumexp(logs) - np.log(len(logs)), abs=0.06)


def test_a_flat_and_a_rough_mode_are_shared_among_many_axes():
    """Further blocks of no size leave the posterior of the first two axes as it is."""
    t = np.arange(120)
    y = np.sin(2 * np.pi * t / 12) + 0.45 * np.random.default_rng(0).normal(size=120)
    walk = nl.rw2(t, sd_prior=Exponential(1), name="t")
    idle = [nl.iid(t % 3, sd_prior=Exponential(1e4), name=name) for name in "ab"]
    family = nl.families.Gaussian(sigma_prior=Exponential(1))
    few, many = (
        nl.nested_laplace(nl.Model(y, np.ones(120), blocks, family=family))
        for blocks in ([walk], [walk, *idle])
    )
    rough = [fit.derived(lambda theta: float(theta[0] > 1.5))["mean"].item() for fit in (few, many)]
    assert 0.1 < rough[0] < 0.9 and rough[1] == pytest.approx(rough[0], abs=0.04)
    assert many.log_evidence == pytest.approx(few.log_evidence, abs=0.08)
