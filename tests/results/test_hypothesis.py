"""Expressions in the parameters, against the closed form of a linear model with known noise."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Fixed, Normal
from numpy.testing import assert_allclose
from scipy import stats

rng = np.random.default_rng(0)
D = pd.DataFrame({"a": rng.normal(size=40), "f": list("uv") * 20, "g": np.arange(40) // 5})
D["y"] = 0.5 * D.a + 0.3 * (D.f == "v") + rng.normal(size=40)
X = np.column_stack([np.ones(40), D.f == "v", D.a])
COVARIANCE = np.linalg.inv(X.T @ X + np.eye(3))
MEAN = COVARIANCE @ X.T @ D.y


def linear(**options):
    priors = {"beta_prior": Normal(0, 1), "priors": {"sigma": Fixed(1)}}
    return nl.fit("y ~ f + a", D, family="gaussian", **priors, **options)


def normal(weights, constant=0):
    return stats.norm(constant + MEAN @ weights, np.sqrt(weights @ COVARIANCE @ weights))


@pytest.mark.parametrize(("mode", "error"), [("nested_laplace", 2e-3), ("exact", 0.2)])
def test_functions_of_one_combination(mode, error):
    difference, slope = normal(np.array([0, -1, 2]), 1), normal(np.array([0, 0, 1]))
    laws = [difference, difference, stats.lognorm(slope.std(), scale=np.exp(slope.mean()))]
    texts = [
        "2 * a - f[T.v] + 1",
        "1 - (`f[T.v]` / 2 - a) * 2",
        "exp(a)",
        "2 * a + 1 > f[T.v] + 1.5",
    ]
    found = linear(mode=mode).hypothesis(*texts, level=0.9)
    assert list(found.index) == texts and list(found.columns[2:]) == ["q5", "q50", "q95"]
    for law, row in zip(laws, found.to_numpy(), strict=False):
        expected = [law.mean(), law.std(), *law.ppf([0.05, 0.5, 0.95])]
        assert_allclose(row, expected, atol=error * law.std())
    assert found["mean"].iloc[3] == pytest.approx(difference.sf(1.5), abs=error / 4)


def test_joint_questions():
    found = linear().hypothesis("a * f[T.v]", "a > 0.4 and f[T.v] > 0", "0.3 < a < 0.6")["mean"]
    both = stats.multivariate_normal(-MEAN[1:], COVARIANCE[1:, 1:]).cdf([0, -0.4])
    between = np.diff(normal(np.array([0, 0, 1])).cdf([0.3, 0.6]))[0]
    assert_allclose(found, [MEAN[1] * MEAN[2] + COVARIANCE[1, 2], both, between], atol=0.025)


def test_names_of_any_spelling_and_the_frame_of_draws():
    fit = nl.fit("y ~ C(g) + I(a**2) + (1 | f)", D, family="gaussian", mode="nested_laplace")
    names, summary = ["C(g)[T.1]", "I(a ** 2)", "f.sd", "sigma"], fit.summary()
    found = fit.hypothesis(*names)
    assert (0.05 * found.sd > abs(found - summary.loc[names]).T).all(axis=None)
    draws = fit.draws(2000).to_frame()
    assert list(draws.columns) == list(summary.index)
    share = draws["f.sd"] ** 2 / (draws["f.sd"] ** 2 + draws.sigma**2)
    icc = fit.hypothesis("f.sd**2 / (f.sd**2 + sigma**2)")["mean"].item()
    assert icc == pytest.approx(share.mean(), abs=4 * share.std() / 2000**0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a - b", "names 'b', and the parameters are"),
        ("a = 0", "no probability"),
        ("1 + 1", "names nothing"),
        ("log(f[T.v] - 1)", "not a finite number"),
        ("a.tofile('x')", "names 'a'|more than arithmetic"),
        (["a"], "as text"),
    ],
)
def test_bad_expressions(text, message):
    with pytest.raises(nl.ModelError, match=message):
        linear().hypothesis(text)


def test_a_mean_that_does_not_exist_is_no_number():
    rng = np.random.default_rng(0)
    data = {"g": np.arange(60) % 4, "x": rng.normal(size=60)}
    data["y"] = rng.poisson(np.exp(np.array([0, 2, 1, 3])[data["g"]]))
    fit = nl.fit("y ~ x + (1 | g)", data, family="poisson")
    with pytest.warns(nl.ReliabilityWarning, match="far tail"):
        found = fit.hypothesis("exp(Intercept + g.sd**2 / 2)", "exp(x)", "x > 9")
    assert np.isinf(found["mean"]).tolist() == [True, False, False]
    assert np.isfinite(found[["q2.5", "q50", "q97.5"]]).all(axis=None)
