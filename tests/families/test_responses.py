"""Whole fits of the wider families, against exact posteriors, R and closed forms.

The data are from Madsen (1976) through MASS, Hyde (1980) through boot, and Potthoff and Roy (1964)
through nlme.
"""

import json

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Exponential, Fixed, LogNormal, Normal
from reference_models import DATA
from scipy import integrate, special, stats

SD = Exponential(1)
LUNG, WINE = nl.datasets.lung().data, nl.datasets.wine().data


def fit(formula, data, family, **options):
    return nl.fit(formula, data, family=family, mode="nested_laplace", **options)


def housing():
    data = pd.read_csv(DATA / "housing.csv")
    return data.assign(satisfaction=pd.Categorical(data.satisfaction, ["Low", "Medium", "High"]))


REFERENCES = {
    "wine": lambda: (
        "rating ~ warm + contact + (1 | judge)",
        WINE,
        nl.families.Ordinal(threshold_prior=Normal(0, 5)),
        {"priors": {"judge.sd": SD}},
    ),
    "housing": lambda: (
        "satisfaction ~ influence + contact + (1 | type)",
        housing(),
        "categorical",
        {"priors": {"Medium.type.sd": SD, "High.type.sd": SD}, "weights": "n"},
    ),
    "bcg": lambda: (
        "log_rr ~ latitude + (1 | trial)",
        nl.datasets.bcg().data,
        "gaussian",
        {"priors": {"trial.sd": SD}, "se": "se"},
    ),
    "orthodont": lambda: (
        "I(distance - 24) ~ age + female + (1 | child)",
        pd.read_csv(DATA / "orthodont.csv"),
        "gaussian",
        {
            "priors": {"child.sd": SD, "sigma.child.sd": SD},
            "parts": {"sigma": "~ female + (1 | child)"},
        },
    ),
    "lung": lambda: (
        "Surv(days, dead) ~ age + female + (1 | inst)",
        LUNG,
        "lognormal",
        {"priors": {"inst.sd": SD, "sigma": SD}},
    ),
    "channing": lambda: (
        "Surv(entry, exit, dead) ~ male",
        pd.read_csv(DATA / "channing.csv"),
        "weibull",
        {"priors": {"shape": LogNormal(0, 1.5)}},
    ),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_default_fits_match_the_exact_posteriors(name):
    formula, data, family, options = REFERENCES[name]()
    found = nl.fit(formula, data, family=family, beta_prior=Normal(0, 10), **options).summary()
    want = pd.DataFrame(json.loads((DATA / "exact" / f"{name}.json").read_text())["summary"]).T
    assert set(found.index) == set(want.index)
    gap = (found - want).div(want["sd"], axis=0).abs().max()
    assert gap[["mean", "sd"]].max() < 0.15
    assert gap.max() < 0.3


@pytest.mark.parametrize(
    ("formula", "data", "estimates", "errors"),
    [
        ("Surv(days, dead) ~ age + female", "lung", [0.1703, -0.5117], [0.0923, 0.1677]),
        ("Surv(days, dead + 1) ~ age + strata(female)", "lung", [0.1620], [0.0919]),
        (
            "Surv(np.ceil(days / 180), dead) ~ age + female",
            "lung",
            [0.1584, -0.5657],
            [0.0895, 0.1678],
        ),
        ("Surv(days, infected) ~ age + female", "kidney", [0.0203, -0.8293], [0.0925, 0.2990]),
        ("Surv(entry, exit, dead) ~ male", "channing", [0.3219], [0.1733]),
    ],
)
def test_cox_models_match_coxph(formula, data, estimates, errors):
    data = (
        pd.read_csv(DATA / "channing.csv")
        if data == "channing"
        else getattr(nl.datasets, data)().data
    )
    found = fit(formula, data, "cox").summary().iloc[: len(estimates)]
    assert (abs(found["mean"] - estimates) / errors).max() < 0.15
    np.testing.assert_allclose(found["sd"], errors, 0.05)


def test_a_cox_fit_ignores_the_clock_the_origin_of_covariates_and_split_rows():
    cut = 0.4 * LUNG.days
    split = pd.concat(
        [LUNG.assign(start=0.0, days=cut, dead=0), LUNG.assign(start=cut)], ignore_index=True
    )
    plain, *others = (
        fit(formula, data, "cox").summary().loc["female"]
        for formula, data in [
            ("Surv(days, dead) ~ age + female", LUNG),
            ("Surv(log(days), dead) ~ I(age + 2000) + female", LUNG),
            ("Surv(start, days, dead) ~ age + female", split),
        ]
    )
    for other in others:
        np.testing.assert_allclose(other, plain, atol=2e-3)


@pytest.mark.parametrize(
    ("family", "estimates", "errors"),
    [
        ("loglogistic", [5.5278, -0.1425, 0.4819], [0.0862, 0.0775, 0.1410]),
        ("exponential", [5.8720, -0.1563, 0.4812], [0.0961, 0.0912, 0.1673]),
    ],
)
def test_times_match_survreg(family, estimates, errors):
    found = fit("Surv(days, dead) ~ age + female", LUNG, family).summary().iloc[:3]
    assert (abs(found["mean"] - estimates) / errors).max() < 0.15


def test_intervals_give_the_posterior_of_a_fine_grid():
    data = pd.DataFrame(
        {"low": [-np.inf, 0.5, 1, 2, np.nan, -np.inf], "high": [0, 0.5, 3, np.inf, 1, np.inf]}
    )
    found = fit(
        "Between(low, high) ~ 1", data, nl.families.Gaussian(Fixed(1)), beta_prior=Normal(0, 3)
    )
    mu = np.linspace(-4, 5, 2001)
    law = stats.norm(mu)
    mass = law.cdf(0) * law.pdf(0.5) * (law.cdf(3) - law.cdf(1)) * law.sf(2) * law.cdf(1)
    mass *= stats.norm.pdf(mu, 0, 3)
    assert found.summary().loc["Intercept", "mean"] == pytest.approx(
        mass @ mu / mass.sum(), abs=5e-3
    )
    assert found.log_evidence == pytest.approx(np.log(integrate.trapezoid(mass, mu)), abs=0.02)


def test_the_evidence_of_an_ordinal_model_allows_for_the_order_of_its_thresholds():
    counts, t = np.array([30, 50, 20]), np.linspace(-3, 4, 701)
    data = pd.DataFrame({"y": [1, 2, 3], "n": counts})
    found = fit("y ~ 1", data, "ordinal", weights="n", priors={"threshold": Normal(1, 2)})
    low, high, prior = special.expit(t)[:, None], special.expit(t), stats.norm.pdf(t, 1, 2)
    mass = low**30 * np.maximum(high - low, 0) ** 50 * (1 - high) ** 20 * 2 * np.outer(prior, prior)
    assert found.log_evidence == pytest.approx(np.log(mass.sum() * 1e-4), abs=0.02)


def test_precision_is_weighted_least_squares():
    rng = np.random.default_rng(0)
    x, n = rng.normal(size=400), rng.integers(1, 2000, 400)
    data = pd.DataFrame({"x": x, "n": n, "y": 1 + 0.1 * x + 30 * rng.normal(size=400) / n**0.5})
    found = fit("y ~ x", data, "gaussian", precision="n")
    line, covariance = np.polyfit(x, data.y, 1, w=n**0.5, cov=True)
    table = found.summary().loc[["x", "Intercept"]]
    np.testing.assert_allclose(table["mean"], line, atol=2e-3)
    np.testing.assert_allclose(table["sd"], covariance.diagonal() ** 0.5, 0.02)
    new = found.posterior_predictive(2000, newdata=pd.DataFrame({"x": 0.0, "n": [1, 100]}))
    np.testing.assert_allclose(new.std(axis=0), [30, 3], 0.15)
    with pytest.raises(nl.ModelError, match=r"need their precision.*'n'"):
        found.posterior_predictive(10, newdata=pd.DataFrame({"x": [0.0]}))


def test_weights_that_look_like_precisions_are_questioned():
    data = nl.datasets.bcg().data
    with pytest.warns(nl.ModelWarning, match="13 rows count as.*precision=.*se="):
        nl.Model.from_formula("log_rr ~ 1", data, family="gaussian", weights="1 / se**2")
    text = str(fit("satisfaction ~ 1", housing(), "categorical", weights="n"))
    assert "count as 1,681 rows" in text


@pytest.mark.parametrize("noise", [{"priors": {"sigma": Fixed(0.3)}}, {"se": 0.3}])
def test_close_values_do_not_overrule_a_known_noise(noise):
    found = fit("y ~ 1", pd.DataFrame({"y": [0.20, 0.22, 0.25]}), "gaussian", **noise)
    assert found.summary().loc["Intercept", "sd"] == pytest.approx(0.3 / 3**0.5, abs=0.01)


def test_the_prior_of_a_shape_gives_way_to_responses_that_barely_vary():
    y = np.random.default_rng(1).gamma(1e8, 1e-6, 30)
    found = fit("y ~ 1", pd.DataFrame({"y": y}), "gamma").summary().loc["shape", "q50"]
    assert found == pytest.approx(y.mean() ** 2 / y.var(ddof=1), rel=0.06)


def test_a_users_family_of_two_parts_finds_the_scale_of_its_data():
    def density(y, eta, theta):
        r, w = y - eta[:, 0], np.exp(-2 * eta[:, 1])
        hessian = np.stack([-w, -2 * r * w, -2 * r * w, -2 * r * r * w], 1).reshape(-1, 2, 2)
        return -eta[:, 1] - r * r * w / 2, np.column_stack([r * w, r * r * w - 1]), hessian

    rng, x = np.random.default_rng(0), np.linspace(0, 1, 200)
    data = pd.DataFrame({"x": x, "y": 1e5 + 900 * x + np.exp(3 + 2 * x) * rng.normal(size=200)})
    own = nl.families.custom(density, parts=("mean", "sigma"), mean=lambda eta, theta: eta[:, 0])
    ours, built_in = (
        fit("y ~ x", data, each, parts={"sigma": "~ x"}) for each in (own, "gaussian")
    )
    for a, b in [(ours.summary(), built_in.summary()), (ours.predict(), built_in.predict())]:
        assert (abs(a["mean"] - b["mean"]) / b["sd"]).max() < 0.15


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("word ~ age", "ordinal", {}, "neither whole numbers nor an ordered categorical"),
        ("days ~ age", "categorical", {}, "distinct values"),
        ("Surv(days, 0 * dead) ~ age", "cox", {}, "no row has an event"),
        ("Surv(days, days, dead) ~ age", "cox", {}, "entry is 306 in row 0"),
        ("Surv(days, dead) ~ strata(female)", "weibull", {}, "only the cox family"),
        ("Surv(days, dead, type='left') ~ age", "weibull", {}, "Between"),
        ("Between(days, days + 1) ~ age", "poisson", {}, "takes no intervals"),
        ("days ~ age", "gaussian", {"se": 1, "priors": {"sigma": SD}}, "no sigma"),
        ("days ~ age", "gaussian", {"parts": {"sigma": "~ 1"}, "priors": {"sigma": SD}}, "both"),
        ("days ~ age", "tweedie", {"parts": {"power": "~ 1"}}, "no further part 'power'"),
    ],
)
def test_slips_are_named(formula, family, options, message):
    data = LUNG.assign(word=np.where(LUNG.age > 0, "old", "young"))
    with pytest.raises(nl.ModelError, match=message):
        nl.Model.from_formula(formula, data, family=family, **options)


def test_cox_curves_match_survfit_and_are_drawn_over_kaplan_meier():
    found = fit("Surv(days, dead) ~ age + strata(female)", LUNG, "cox")
    new = pd.DataFrame({"age": 1.0, "female": [0, 1]})
    curves = found.survival(new, [180, 365, 730])
    errors = np.array([0.0497, 0.0506, 0.0259, 0.0467, 0.0692, 0.0605])
    assert (abs(curves["mean"] - [0.601, 0.291, 0.056, 0.817, 0.474, 0.148]) < 0.5 * errors).all()
    np.testing.assert_allclose(curves["sd"], errors, 0.2)
    model, steps = found.plot.survival(by="female").lines[:2]
    men = LUNG[LUNG.female == 0]
    estimate = stats.ecdf(stats.CensoredData.right_censored(men.days, men.dead == 0)).sf
    np.testing.assert_allclose(steps.get_ydata(), estimate.evaluate(steps.get_xdata()))
    np.testing.assert_allclose(model.get_ydata(), estimate.evaluate(model.get_xdata()), atol=0.05)
    with pytest.raises(nl.ModelError, match="strata 2 have no baseline"):
        found.survival(new + 1, 100)
    with pytest.raises(nl.ModelError, match=r"need their strata.*'female'"):
        found.survival(new[["age"]], 100)


def test_a_very_strong_effect_is_not_flattened_by_the_baseline():
    rng = np.random.default_rng(0)
    x = np.arange(2000) % 2
    time = rng.exponential(size=2000) * np.exp(-4 * x)
    order, beta = np.argsort(-time), np.linspace(3, 5, 401)[:, None]
    partial = beta[:, 0] * x.sum() - np.log(np.exp(beta * x[order]).cumsum(axis=1)).sum(axis=1)
    mass = special.softmax(partial)
    mean = mass @ beta[:, 0]
    sd = (mass @ (beta[:, 0] - mean) ** 2) ** 0.5
    found = fit("time ~ x", pd.DataFrame({"x": x, "time": time}), "cox").summary().loc["x"]
    assert abs(found["mean"] - mean) < 0.15 * sd
    assert found["sd"] == pytest.approx(sd, rel=0.06)


def test_with_no_sigma_a_block_is_the_residual():
    rng, n = np.random.default_rng(0), 60
    t, X = np.arange(n), np.c_[np.ones(n), rng.normal(size=n)]
    noise = 0.25 * 0.7 ** abs(t[:, None] - t)
    data = pd.DataFrame({"t": t, "x": X[:, 1], "y": rng.multivariate_normal(X @ [1, 2], noise)})
    priors = {"sigma": Fixed(0), "t.sd": Fixed(0.5), "t.rho": Fixed(0.7)}
    found = fit("y ~ x + ar1(t)", data, "gaussian", priors=priors, beta_prior=Normal(0, 10))
    total = noise + 100 * X @ X.T
    inverse = np.linalg.inv(total)
    np.testing.assert_allclose(found.summary()["mean"], 100 * X.T @ inverse @ data.y, atol=1e-4)
    assert found.log_evidence == pytest.approx(
        stats.multivariate_normal(cov=total).logpdf(data.y), abs=1e-3
    )
    held_out = stats.norm.logpdf(
        inverse @ data.y / inverse.diagonal(), 0, inverse.diagonal() ** -0.5
    )
    assert found.loo().elpd == pytest.approx(held_out.sum(), abs=0.02)
    steps = np.diff(found.posterior_predictive(200) - X @ found.summary()["mean"])
    assert steps.var(axis=0).mean() == pytest.approx(2 * 0.25 * 0.3, rel=0.1)
    with pytest.raises(nl.ModelError, match="an effect of its own"):
        fit("y ~ x + (1 | t)", data.assign(t=t // 2), "gaussian", priors={"sigma": Fixed(0)})
