"""Cross-products and runs of neighbours, against dense algebra and against the rows one by one."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Fixed, Normal
from numpy.testing import assert_allclose
from scipy import stats


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.random((n, 3)), columns=["u", "v", "x"]).assign(g=rng.integers(6, size=n))
    eta = np.sin(5 * d.u) + d.v**2 + d.x + 0.3 * rng.normal(size=6)[d.g]
    return d.assign(y=eta + 0.5 * rng.normal(size=n), k=rng.poisson(np.exp(eta)))


@pytest.mark.parametrize("origin", [0, 1e7])
def test_cross_products_give_the_dense_marginal_likelihood(origin):
    d = table(200).eval(f"y = y + {origin}")
    priors = {"Intercept": Normal(origin, 2), "x": Normal(0, 1), "g.sd": Fixed(0.4)}
    model = nl.Model.from_formula(
        "y ~ x + offset(v) + (1 | g)", d, family="gaussian", priors=priors
    )
    shared = 4 + np.outer(d.x, d.x) + 0.16 * np.equal.outer(d.g.to_numpy(), d.g.to_numpy())
    for sigma in (0.05, 0.7, 20):
        theta = np.log([sigma])
        want = stats.multivariate_normal(origin + d.v, shared + sigma**2 * np.eye(200)).logpdf(d.y)
        got = model.log_marginal(theta) - model.run(lambda core, t=theta: core.log_prior(t))
        assert got == pytest.approx(want, abs=1e-4)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("k", "poisson")])
def test_the_gradient_of_smooths_and_groups_is_the_slope(response, family):
    formula = f"{response} ~ x + s(u, k=8) + (1 | g) + s(v, k=8)"
    model = nl.Model.from_formula(formula, table(600), family=family)
    theta, step = np.full(len(model.theta_names), -0.8), 1e-4
    slopes = [
        (model.log_marginal(theta + move) - model.log_marginal(theta - move)) / (2 * step)
        for move in step * np.eye(len(theta))
    ]
    assert_allclose(model.run(lambda core: core.gradient(theta)), slopes, rtol=1e-4, atol=1e-4)


def test_repeated_rows_are_weighted_rows():
    """The repeated rows are many enough to be summed in a dense square, and the others are not."""
    d = table(60).assign(k=lambda d: 1 * (d.k > 5))
    formula, priors = "k ~ x + s(u, k=20) + s(v, k=20)", {"u.sd": Fixed(1), "v.sd": Fixed(1)}
    options = {"family": "poisson", "priors": priors, "mode": "nested_laplace"}
    weighted = nl.fit(formula, d, weights=8, **options)
    repeated = nl.fit(formula, pd.concat([d] * 8, ignore_index=True), **options)
    for name in "uv":
        want = weighted.latent(name)
        assert_allclose(
            (repeated.latent(name) - want).iloc[:, :2].div(want["sd"], axis=0), 0, atol=0.05
        )
