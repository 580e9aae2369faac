"""Default priors for correlated slopes follow neither the origin nor the unit of a covariate."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import LKJ, Exponential, Fixed, HalfT
from numpy.testing import assert_allclose

SLEEP = nl.datasets.sleepstudy().data
NEW = pd.DataFrame({"Days": [0, 12, 3], "Subject": [SLEEP.Subject[0], 1, 1]})


def fit(data, formula="Reaction ~ Days + (Days | Subject)", **options):
    return nl.fit(formula, data, family="gaussian", **options)


@pytest.mark.parametrize(("origin", "unit"), [(2000, 1), (1.7e9, 86400), (-3, 1e-4)])
def test_origin_and_unit_change_no_prediction(origin, unit):
    tables = SLEEP, SLEEP.assign(Days=origin + unit * SLEEP.Days)
    # The default fit integrates these four axes by Monte Carlo, so it agrees to that error alone.
    want, got = (fit(table).predict() for table in tables)
    assert_allclose((got - want).div(want["sd"], axis=0), 0, atol=0.03)
    first, second = (fit(table, mode="laplace") for table in tables)
    assert_allclose(second.predict(), first.predict(), rtol=1e-4)
    moved = NEW.assign(Days=origin + unit * NEW.Days)
    assert_allclose(second.predict(moved), first.predict(NEW), rtol=1e-4)
    slope = "Subject.sd[Days]"
    assert_allclose(unit * second.summary().loc[slope], first.summary().loc[slope], rtol=1e-3)
    old, new = first.latent()["mean"], second.latent()["mean"]
    assert_allclose(new["Intercept"] + origin * new["Days"], old["Intercept"], atol=1e-3)


def test_powers_of_a_shifted_covariate_give_the_same_model():
    formula = "Reaction ~ Days + (Days + I(Days**2) | Subject)"
    first, second = (
        nl.Model.from_formula(formula, SLEEP.assign(Days=SLEEP.Days + origin), family="gaussian")
        for origin in (0, 2000)
    )
    theta = [3.5, 1.5, -1, 0.7, 0.1, -0.3, 3]
    assert second.log_marginal(theta) == pytest.approx(first.log_marginal(theta), abs=1e-6)


def test_results_are_for_the_columns_as_given():
    found = fit(SLEEP)
    scale, days = SLEEP.Reaction.std(ddof=0), SLEEP.Days.std(ddof=0)
    given = {"Subject.sd": HalfT(3, scale), "Subject.sd[Days]": HalfT(3, scale / days)}
    by_hand = fit(SLEEP.assign(Days=SLEEP.Days - 4.5), priors=given)

    def at_day_zero(theta):
        a, b, r = *np.exp(theta[:2]), np.tanh(theta[2])
        sd = np.sqrt(a**2 - 9 * r * a * b + 4.5**2 * b**2)
        return sd, b, (r * a - 4.5 * b) / sd

    assert_allclose(found.summary()[2:5], by_hand.derived(at_day_zero), rtol=0.02, atol=0.01)
    assert "centred" in found.model.priors()["Subject.sd[Intercept]"]
    assert found.theta_names[0] == "Subject.log_centred_sd[Intercept]"


@pytest.mark.parametrize(
    "priors",
    [{"Subject.sd": Exponential(0.1)}, {"Subject.sd[Days]": Fixed(5)}],
)
def test_priors_for_every_sd_or_a_fixed_one_are_about_the_columns_as_given(priors):
    formula = "Reaction ~ (Days | Subject)"
    model = nl.Model.from_formula(formula, SLEEP, family="gaussian", priors=priors)
    assert "centred" not in str(model.priors()) + str(model.theta_names)
    assert_allclose(model.blocks[0].design()[:10, :2].toarray(), np.vander(range(10), 2)[:, ::-1])


@pytest.mark.parametrize("priors", [{"Subject.corr": LKJ(2)}, {"Subject.sd[Days]": HalfT(3, 20)}])
def test_one_stated_prior_leaves_the_terms_centred(priors):
    found, moved = (
        fit(SLEEP.assign(Days=SLEEP.Days + k), priors=priors, mode="laplace") for k in (0, 2000)
    )
    assert_allclose(found.predict(), moved.predict(), rtol=1e-3)
    name = "Subject.sd[Intercept]"
    assert found.model.priors()[name] == fit(SLEEP).model.priors()[name]
