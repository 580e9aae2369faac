"""Refits against fits made afresh, and the prior predictive against closed forms."""

import pickle

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.formula.updating import updated
from nestlap.priors import Exponential, Fixed, LogNormal, Normal, StudentT
from scipy import stats

rng = np.random.default_rng(0)
D = pd.DataFrame({"x": rng.normal(size=40), "z": rng.normal(size=40), "g": np.arange(40) % 5})
D["y"], D["w"] = rng.poisson(np.exp(1 + 0.3 * D.x)), rng.integers(1, 3, 40)
RING = {k: [(k - 1) % 5, (k + 1) % 5] for k in range(5)}
FIRST = {"family": "poisson", "weights": "w", "context": {"ring": RING}, "mode": "laplace"}
FIRST["priors"] = {"g.sd": Exponential(2)}


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.summary(), second.summary())


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (". ~ . + z", "y ~ x * f + (1 | g) + z"),
        ("~ . - (1|g) - x:f", "y ~ x * f - x:f"),
        ("log(y) ~ .", "log(y) ~ x * f + (1 | g)"),
        ("~ z", "y ~ z"),
    ],
)
def test_a_dot_is_what_was_there(new, expected):
    assert updated("y ~ x * f + (1 | g)", new) == expected


def test_an_update_is_the_fit_with_those_arguments(tmp_path):
    formula = "y ~ x + icar(g, ring)"
    fit = nl.fit(formula, D, **FIRST)
    fit.save(tmp_path / "fit")
    priors = {"x": Normal(0, 0.1)}
    for each in (fit, nl.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        both = FIRST | {"priors": FIRST["priors"] | priors}
        assert_same(each.update(priors=priors), nl.fit(formula, D, **both))
        assert_same(each.update("~ . + z", data=D[:30]), nl.fit(f"{formula} + z", D[:30], **FIRST))
        assert each.update(mode="nested_laplace", grid=3).mode == "nested_laplace"
    assert_same(fit.update("~ . + z").update("~ . - z"), fit)
    with pytest.raises(TypeError, match="famly"):
        fit.update(famly="gaussian")


@pytest.mark.parametrize(
    "family", [nl.families.NegativeBinomial(LogNormal(1, 1)), nl.families.Ordinal("probit")]
)
def test_a_loaded_fit_keeps_the_family_as_it_was_stated(family, tmp_path):
    nl.fit("y ~ x", D, family=family, mode="laplace").save(tmp_path / "fit")
    expected = nl.fit("y ~ z", D[:30], family=family, mode="laplace")
    assert_same(nl.load(tmp_path / "fit").update("~ z", data=D[:30]), expected)


def test_arrays_and_joint_models():
    first = nl.Model(D.y, D[["x"]], nl.iid(D.g), family="poisson")
    expected = nl.laplace(nl.Model(D.y, D[["z"]], nl.iid(D.g), family="poisson"))
    assert_same(nl.laplace(first).update(X=D[["z"]]), expected)
    both = nl.laplace(nl.joint({"a": first, "b": expected.model}))
    assert both.update(mode="nested_laplace").mode == "nested_laplace"
    with pytest.raises(nl.ModelError, match="only the mode"):
        both.update(family="gaussian")


@pytest.mark.parametrize("term", ["I(x.to_csv({path!r}))", "iid(g, name=x.to_csv({path!r}))"])
def test_an_update_runs_no_code_from_a_file(term, tmp_path):
    fit, path = nl.fit("y ~ x + (1 | g)", D, **FIRST), tmp_path / "written"
    fit.model.arms[0].statement.arguments["formula"] = "y ~ " + term.format(path=str(path))
    fit.save(tmp_path / "fit")
    with pytest.raises(nl.ModelError, match="not trusted"):
        nl.load(tmp_path / "fit").update(data=D)
    assert not path.exists()


def test_the_prior_predictive_of_a_grouped_gaussian():
    priors = {"Intercept": Normal(3, 1), "g.sd": Exponential(0.5), "sigma": LogNormal(0, 0.5)}
    model = nl.Model.from_formula("x ~ (1 | g)", D, family="gaussian", priors=priors)
    found, n = model.prior_predictive(3000), 100_000
    assert found.shape == (3000, 40)
    noise, group = np.exp(rng.normal(0, 0.5, n)), rng.exponential(2, n)
    for values, expected in [
        (found[:, 0], rng.normal(3, np.sqrt(1 + noise**2 + group**2))),
        (found[:, 0] - found[:, 5], rng.normal(0, 2**0.5 * noise)),
        (found[:, 0] - found[:, 1], rng.normal(0, 2**0.5 * np.hypot(noise, group))),
    ]:
        assert stats.ks_2samp(values, expected).pvalue > 1e-3


def test_the_prior_predictive_under_a_heavy_tail():
    priors = {"Intercept": StudentT(3, 1, 2), "sigma": Fixed(1e-3)}
    found = nl.Model.from_formula("x ~ 1", D, family="gaussian", priors=priors).prior_predictive(
        2000
    )
    assert stats.kstest(found[:, 0], stats.t(3, 1, 2).cdf).pvalue > 1e-3


def test_the_prior_predictive_of_counts_has_their_trials():
    model = nl.Model.from_formula("y ~ x + rw1(g)", D, family="binomial", n_trials=20)
    found = model.prior_predictive(200)
    assert (found.min(), found.max()) == (0, 20)
    assert model.prior_predictive(5, D[:3]).shape == (5, 3)
