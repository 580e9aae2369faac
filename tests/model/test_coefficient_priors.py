"""Default priors that give way to data, heavy-tailed priors, and factors of many levels."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Fixed, Laplace, Normal, StudentT
from numpy.testing import assert_allclose
from scipy import sparse, special, stats


def maximum(X, y, family):
    """The maximum of the likelihood and its standard errors, by damped Newton."""
    total, mean = {
        "bernoulli": (lambda eta: np.logaddexp(0, eta), special.expit),
        "poisson": (np.exp, np.exp),
    }[family]
    beta = np.zeros(X.shape[1])
    for _ in range(100):
        mu = mean(X @ beta)
        information = X.T @ (X * (mu * (1 - mu) if family == "bernoulli" else mu)[:, None])
        step = np.linalg.solve(information, X.T @ (y - mu))
        with np.errstate(over="ignore"):
            tries = [beta + step / 2**k for k in range(20)]
            beta = max(tries, key=lambda b: np.sum(y * (X @ b) - total(X @ b)))
    return beta, np.sqrt(np.linalg.inv(information).diagonal())


def skewed(rng):
    x = rng.lognormal(0, 2, 1000)
    return x, rng.binomial(1, special.expit(x - 2)), "bernoulli"


def decaying(rng):
    x = np.arange(200.0)
    return x, rng.poisson(np.exp(4 - 0.3 * x)), "poisson"


def far_value(rng):
    x = np.r_[9999, rng.normal(size=199)]
    return x, rng.binomial(1, special.expit(0.5 * x)), "bernoulli"


def steep(rng):
    x = rng.normal(size=2000)
    return x, rng.binomial(1, special.expit(12 * x)), "bernoulli"


def rare(rng):
    x = rng.normal(size=10_000)
    return x, rng.binomial(1, special.expit(4 * x - 12)), "bernoulli"


@pytest.mark.parametrize("case", [skewed, decaying, far_value, steep, rare])
def test_clear_data_overrule_the_default(case):
    x, y, family = case(rng := np.random.default_rng(1))
    d = pd.DataFrame({"x": x, "z": rng.normal(size=len(x)), "y": y})
    fit = nl.fit("y ~ x + z", d, family=family)
    beta, se = maximum(np.column_stack([np.ones(len(d)), d.x, d.z]), y, family)
    assert_allclose((fit.summary()["mean"] - beta) / se, 0, atol=0.5)
    assert_allclose(fit.summary()["sd"], se, rtol=0.15)
    assert f"sd={fit.model.arms[0].parts[0].beta_sd[1]:.4g}" in str(fit)


def test_a_widened_prior_follows_units_and_origins():
    x, y, family = skewed(np.random.default_rng(2))
    d = pd.DataFrame({"x": x, "y": y})
    a, b = (nl.fit(f, d, family=family, mode="laplace") for f in ("y ~ x", "y ~ I(1e3 * x + 1e6)"))
    assert_allclose(a.predict(scale="link"), b.predict(scale="link"), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("formula", "priors"),
    [("y ~ x", {}), ("y ~ I(x > 0)", {}), ("k ~ x", {}), ("sharp ~ 0 + x", {"x": Normal(0, 0.1)})],
)
def test_separation_ordinary_data_and_stated_priors_change_nothing(formula, priors):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    k, sharp = (rng.binomial(1, special.expit(slope * x)) for slope in (1, 8))
    d = pd.DataFrame({"x": x, "y": 1 * (x > 0), "k": k, "sharp": sharp})
    model = nl.Model.from_formula(formula, d, family="bernoulli", priors=priors)
    assert nl.laplace(model).model.priors() == model.priors()


@pytest.mark.parametrize(
    ("prior", "density"),
    [(StudentT(3, 0.2, 0.3), stats.t(3, 0.2, 0.3)), (Laplace(0, 0.2), stats.laplace(0, 0.2))],
)
def test_heavy_tailed_priors_against_quadrature(prior, density):
    y, beta = np.array([0.3, 1.9, 0.8]), np.linspace(-6, 8, 14001)
    fit = nl.fit(
        "y ~ 1",
        pd.DataFrame({"y": y}),
        family="gaussian",
        priors={"Intercept": prior, "sigma": Fixed(1)},
    )
    joint = density.pdf(beta) * stats.norm.pdf(y[:, None], beta).prod(axis=0)
    mean = np.average(beta, weights=joint)
    sd = np.sqrt(np.average((beta - mean) ** 2, weights=joint))
    assert list(fit.summary().index) == ["Intercept"]
    assert_allclose(fit.summary().iloc[0, :2], [mean, sd], atol=0.02 * sd)
    assert fit.log_evidence == pytest.approx(np.log(joint.sum() * 1e-3), abs=0.01)
    assert fit.model.priors()["Intercept"] == str(prior)


def levels(n=600, k=45, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"f": np.arange(n) % k, "g": rng.integers(8, size=n), "x": rng.normal(size=n)})
    eta = 0.3 * d.x + 0.3 * rng.normal(size=k)[d.f] + 0.3 * rng.normal(size=8)[d.g]
    return d.assign(y=eta + rng.normal(size=n), k=rng.poisson(np.exp(1 + eta)))


def test_a_prior_under_a_term_covers_its_columns():
    priors = {"C(g)": Normal(0, 2), "C(g)[T.1]": Fixed(0), "C(g):x": Normal(0, 3)}
    words = nl.Model.from_formula(
        "y ~ C(g) * x", levels(), family="gaussian", priors=priors
    ).priors()
    assert [words[name] for name in ("C(g)[T.1]", "C(g)[T.2]", "C(g)[T.2]:x")] == [
        str(prior) for prior in (Fixed(0), Normal(0, 2), Normal(0, 3))
    ]
    assert "scaled to the data" in words["x"]


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ x + C(f) + (1 | g)", "gaussian", {}),
        ("k ~ C(f) + x + rw1(g)", "poisson", {}),
        ("k ~ 0 + C(f) + C(g)", "poisson", {}),
        ("y ~ x + C(f)", "gaussian", {"beta_prior": Normal(0.1, 2)}),
        ("y ~ x + C(f)", "gaussian", {"priors": {"x": Normal(0, 1), "C(f)[T.3]": Fixed(0.2)}}),
    ],
)
def test_a_sparse_factor_is_the_dense_one(formula, family, options, monkeypatch):
    d = levels()
    held_sparse = nl.fit(formula, d, family=family, mode="nested_laplace", **options)
    assert sparse.issparse(held_sparse.model.arms[0].parts[0].X)
    tables = [held_sparse.summary(), held_sparse.predict(d.head(9))]
    monkeypatch.setattr("nestlap._indicators.MANY_COLUMNS", 10**6)
    held_dense = nl.fit(formula, d, family=family, mode="nested_laplace", **options)
    assert held_sparse.model.priors() == held_dense.model.priors()
    theta = held_dense.theta_mean
    assert held_sparse.model.log_marginal(theta) == pytest.approx(
        held_dense.model.log_marginal(theta), abs=1e-6
    )
    for got, want in zip(
        tables, [held_dense.summary(), held_dense.predict(d.head(9))], strict=True
    ):
        assert_allclose((got - want).iloc[:, :2].div(want["sd"], axis=0), 0, atol=0.02)


def test_five_thousand_levels_against_the_within_estimator(tmp_path):
    d = levels(20_000, 5000)
    fit = nl.fit("y ~ x + C(f)", d, family="gaussian")
    x, y = (d[name] - d.groupby("f")[name].transform("mean") for name in "xy")
    assert fit.summary().loc["x", "mean"] == pytest.approx(x @ y / (x @ x), abs=1e-4)
    fit.save(tmp_path / "fit")
    assert (tmp_path / "fit").stat().st_size < 2e7
    assert_allclose(nl.load(tmp_path / "fit").predict(d.head()), fit.predict(d.head()))


def test_a_column_that_is_constant_within_levels_is_named():
    d = levels().assign(z=lambda d: np.sqrt(d.f))
    with pytest.warns(nl.ModelWarning, match="collinear with the largest factor.*z"):
        nl.Model.from_formula("y ~ C(f) + x + z", d, family="gaussian")
    with pytest.raises(nl.ModelError, match="exact function"):
        nl.Model.from_formula("z ~ C(f) + x", d, family="gaussian")
