"""Expectation propagation against exact posteriors, quadrature and a dense twin."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
import reference_models as ref
from closures import poisson
from nestlap.priors import Exponential, Fixed, Normal
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

Z = np.linspace(-9, 9, 721)
WEIGHTS = special.softmax(-0.5 * Z**2)
PLAIN = nl.Control(correct=False)


def bernoulli(y, eta):
    return special.expit((2 * y - 1) * eta)


def binary_groups(count, each, intercept, sd, seed=0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(count), each)
    return g, rng.binomial(1, special.expit(intercept + sd * rng.normal(size=count)[g]))


@pytest.mark.parametrize(
    "case", [ref.toenail, ref.cbpp, ref.epil, ref.discoveries, ref.salamanders, ref.nc_sids]
)
def test_the_reference_posteriors(case):
    fit = nl.ep(case())
    ref.assert_exact(fit, case.__name__)
    assert fit.mode == "ep" and fit.assess().reliability == "reliable"


def dense_propagation(y, prior):
    """Sequential sweeps on the predictors: their means and sds, and the log evidence."""
    precision, shift, log_scale = np.zeros((3, len(y)))
    for i in np.tile(np.arange(len(y)), 12):
        covariance = np.linalg.solve(np.eye(len(y)) + prior * precision, prior)
        variance = 1 / (1 / covariance[i, i] - precision[i])
        mean = variance * (covariance[i] @ shift / covariance[i, i] - shift[i])
        eta = mean + np.sqrt(variance) * Z
        tilted = WEIGHTS * bernoulli(y[i], eta)
        centre = np.average(eta, weights=tilted)
        spread = np.average((eta - centre) ** 2, weights=tilted)
        precision[i], shift[i] = 1 / spread - 1 / variance, centre / spread - mean / variance
        site = np.exp(shift[i] * eta - 0.5 * precision[i] * eta**2)
        log_scale[i] = np.log(tilted.sum() / (WEIGHTS @ site))
    stretch = np.eye(len(y)) + prior * precision
    covariance = np.linalg.solve(stretch, prior)
    gaussian = 0.5 * (shift @ covariance @ shift - np.linalg.slogdet(stretch)[1])
    return covariance @ shift, np.sqrt(np.diag(covariance)), log_scale.sum() + gaussian


def test_the_fixed_point_of_a_constrained_walk_is_that_of_dense_sweeps():
    n = 30
    y = np.random.default_rng(0).binomial(1, special.expit(2 * np.sin(np.arange(n) / 4)))
    steps = np.diff(np.eye(n), axis=0)
    walk = np.linalg.pinv(steps.T @ steps)
    walk *= 2**2 / stats.gmean(np.diag(walk))
    mean, sd, evidence = dense_propagation(y, walk + 3**2)
    block = nl.rw1(np.arange(n), sd_prior=Fixed(2))
    model = nl.Model(y, ref.ones(n), block, family="binomial", beta_prior=Normal(0, 3))
    fit = nl.ep(model, control=PLAIN)
    got = fit.predict(scale="link")
    assert_allclose(got["mean"], mean, atol=0.01)
    assert_allclose(got["sd"], sd, rtol=0.01)
    assert fit.log_evidence == pytest.approx(evidence, abs=0.005)


@pytest.mark.parametrize(("each", "sd"), [(1, 5.0), (2, 3.0), (10, 4.0)])
def test_the_evidence_of_lone_groups_is_that_of_quadrature(each, sd):
    g, y = binary_groups(300, each, -2, sd)
    model = nl.Model(y, None, nl.iid(g, sd_prior=Fixed(sd)), family="binomial", offset=-2.0)
    likelihoods = bernoulli(y[:, None], sd * Z - 2).reshape(300, each, -1).prod(axis=1)
    want = np.log(likelihoods @ WEIGHTS).sum()
    assert nl.ep(model).log_evidence == pytest.approx(want, abs=0.15)
    assert abs(nl.nested_laplace(model, control=PLAIN).log_evidence - want) > 2


def test_many_groups_with_no_events():
    g, y = binary_groups(1000, 4, -2.5, 3)
    block = nl.iid(g, sd_prior=Exponential(1))
    fit = nl.ep(nl.Model(y, ref.ones(len(y)), block, family="binomial", beta_prior=Normal(0, 10)))
    grid = np.array(np.meshgrid(np.linspace(-3.6, -1.6, 41), np.linspace(2, 4.2, 41)))
    beta, sd = grid = grid.reshape(2, -1)
    p, counts = special.expit(beta[:, None] + sd[:, None] * Z), np.bincount(y.reshape(-1, 4).sum(1))
    logs = sum(c * np.log(p**k * (1 - p) ** (4 - k) @ WEIGHTS) for k, c in enumerate(counts))
    weights = special.softmax(logs - sd - beta**2 / 200)
    mean = grid @ weights
    spread = np.sqrt(grid**2 @ weights - mean**2)
    assert_allclose((fit.summary()["mean"] - mean) / spread, 0, atol=0.07)
    assert_allclose(fit.summary()["sd"], spread, rtol=0.05)


def test_a_gaussian_likelihood_is_its_own_site():
    ours, theirs = nl.ep(ref.sleepstudy()), nl.nested_laplace(ref.sleepstudy())
    assert_allclose(ours.summary(), theirs.summary())


def test_a_custom_family_gives_the_fit_of_the_built_in_one():
    d, custom = nl.datasets.epil().data, nl.families.custom(poisson, link="log")
    ours, theirs = (
        nl.fit("y ~ V4 + (1 | subject)", d, family=family, mode="ep").summary()
        for family in (custom, "poisson")
    )
    assert (abs(ours - theirs).max(axis=1) < 0.01 * theirs["sd"]).all()


def test_threads_change_no_bit():
    one, many = (nl.ep(ref.toenail(), control=nl.Control(n_threads=k)) for k in (1, 3))
    assert_array_equal(one.summary(), many.summary())
    assert_array_equal(one.latent(), many.latent())


def test_everything_follows_the_fit_and_survives_saving(tmp_path):
    g, y = binary_groups(100, 4, -1, 2.5)
    fit = nl.fit("y ~ 1 + (1 | g)", pd.DataFrame({"g": g, "y": y}), family="binomial", mode="ep")
    summary, draws = fit.summary(), fit.draws(4000, seed=0)
    for name, row in summary.iterrows():
        assert draws[name].mean() == pytest.approx(row["mean"], abs=0.08 * row["sd"])
        assert draws[name].std() == pytest.approx(row["sd"], rel=0.1)
    # The intercept's score has a posterior mean of zero, up to its prior.
    assert fit.predict()["mean"].sum() == pytest.approx(y.sum(), abs=1.5)
    assert stats.kstest(np.ravel(fit.pit(seed=0)), "uniform").pvalue > 0.01
    fit.save(tmp_path / "fit.nestlap")
    loaded = nl.load(tmp_path / "fit.nestlap")
    assert loaded.mode == "ep" and "Expectation propagation" in str(loaded)
    assert_array_equal(loaded.predict(), fit.predict())
    assert loaded.loo().elpd == fit.loo().elpd


def test_an_effect_that_the_data_leave_unbounded_is_an_error():
    model = nl.Model([0], ref.ones(1), family="binomial", beta_prior=Normal(0, 1e4))
    with pytest.raises(nl.FitError, match=r'did not settle.*mode="exact"'):
        nl.ep(model)


def test_an_effect_with_two_modes_is_never_reliable():
    family = nl.families.StudentT(sigma_prior=Fixed(0.5), nu_prior=Fixed(4))
    model = nl.Model([-4.7, 5.2], None, nl.iid([0, 0], sd_prior=Fixed(3)), family=family)
    try:
        outcome = nl.ep(model).assess().reliability
    except nl.FitError as error:
        outcome = str(error)
    assert outcome.startswith(("caution", "unreliable", "expectation propagation did not settle"))


def test_the_total_of_many_rows_is_unbiased():
    """Under a flat intercept the total's posterior is Gamma(sum y)."""
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(1 + 0.7 * rng.normal(size=10_000)))
    fit = nl.fit("y ~ (1 | g)", {"y": y, "g": np.arange(len(y))}, family="poisson", mode="ep")
    draws = fit.draws(400)
    totals = np.exp(draws["Intercept"][:, None] + draws["g"]).sum(axis=1)
    assert abs(totals.mean() - y.sum()) < 0.2 * y.sum() ** 0.5
