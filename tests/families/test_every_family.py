"""Each of the wider families through everything that follows a fit."""

from functools import cache

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

N = 300


def simulated():
    rng = np.random.default_rng(0)
    x, g, s = rng.normal(size=N), rng.integers(10, size=N), rng.choice(["a", "b"], N)
    eta = 0.7 * x + 0.4 * rng.normal(size=10)[g]
    latent, kept, mu = eta + rng.logistic(size=N), rng.random(N) < 0.7, np.exp(eta)
    entry, se = rng.uniform(0, 0.3, N), rng.uniform(0.3, 2, N)
    time, limit = entry + rng.exponential(1 / mu), entry + rng.exponential(3, N)
    real = eta + np.exp(0.4 * x) * rng.normal(size=N)
    share = rng.beta(8 * special.expit(eta), 8 * special.expit(-eta))
    return pd.DataFrame(
        {"x": x, "g": g, "s": s, "se": se, "entry": entry, "real": real, "visits": 4}
        | {
            "exit": np.minimum(time, limit),
            "dead": time < limit,
            "known": eta + se * rng.normal(size=N),
        }
        | {
            "rating": np.digitize(latent, [-1, 0, 1.5]),
            "catch": rng.gamma(rng.poisson(mu**0.5), mu**0.5),
        }
        | {
            "kind": np.array(["u", "v", "w"])[
                np.argmax(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(N, 3)), 1)
            ]
        }
        | {"amount": kept * rng.gamma(3, mu / 3), "seen": (latent > 0) * rng.binomial(4, 0.5, N)}
        | {
            "cover": np.select([latent < -2, latent > 2], [0, 1], share),
            "risk": rng.random(N) < mu**0.5 / 5,
        }
        | {
            "count": stats.poisson.isf(rng.random(N) * -np.expm1(-mu), mu),
            "odds": np.exp(eta + rng.logistic(size=N) / 4),
        }
    )


DATA = simulated()
CASES = {
    "ordinal": ("rating", "ordinal", {}),
    "categorical": ("kind", "categorical", {}),
    "cox": ("Surv(entry, exit, dead)", "cox", {}),
    "exponential": ("Surv(entry, exit, dead)", "exponential", {}),
    "loglogistic": ("odds", "loglogistic", {}),
    "tweedie": ("catch", "tweedie", {}),
    "hurdle_gamma": ("amount", "hurdle_gamma", {}),
    "occupancy": ("seen", "occupancy", {"n_trials": "visits"}),
    "ordered_beta": ("cover", "ordered_beta", {}),
    "truncated": ("count", "truncated_poisson", {}),
    "log_link": ("risk", nl.families.Binomial("log"), {}),
    "se": ("known", "gaussian", {"se": "se"}),
    "intervals": (
        "Between(np.floor(real), np.floor(real) + 1)",
        "gaussian",
        {"parts": {"sigma": "~ x"}},
    ),
}
every_case = pytest.mark.parametrize("case", CASES)


def model(case, data=DATA):
    left, family, options = CASES[case]
    right = "x + (1 | g)" + " + strata(s)" * (case == "cox")
    return nl.Model.from_formula(f"{left} ~ {right}", data, family=family, **options)


@cache
def fitted(case):
    return nl.fit(model(case), mode="nested_laplace")


@every_case
def test_held_out_checks_of_a_true_model_pass(case):
    fit = fitted(case)
    assert stats.kstest(fit.pit(), "uniform").pvalue > 1e-3
    assert fit.loo().elpd == pytest.approx(fit.waic().elpd, abs=1.5)


@every_case
def test_a_saved_fit_predicts_and_draws_as_it_did(case, tmp_path):
    fit, new = fitted(case), DATA[:4]
    fit.save(tmp_path / "fit.nestlap")
    loaded = nl.load(tmp_path / "fit.nestlap")
    assert loaded.model.priors() == fit.model.priors()
    means = fit.predict(new)
    pd.testing.assert_frame_equal(loaded.predict(new), means)
    draws = loaded.posterior_predictive(1500, new)
    if categories := fit.model.arms[0].family.categories:
        draws = (draws[..., None] == np.arange(len(categories))).reshape(1500, -1)
    if case != "cox":
        draws = draws / (4 if case == "occupancy" else 1)
        assert (abs(draws.mean(axis=0) - means["mean"]) < 4.5 * draws.std(axis=0) / 1500**0.5).all()


@pytest.mark.parametrize("case", ["cox", "exponential"])
def test_draws_of_times_follow_the_survival_curve(case):
    fit, new, times = fitted(case), DATA[:3], np.array([0.3, 1.0, 2.0])
    curve = fit.survival(new, times)["mean"].unstack()
    alive = (fit.posterior_predictive(2000, new)[..., None] > times).mean(axis=0)
    np.testing.assert_allclose(alive, curve, atol=0.05)


def test_thresholds_keep_their_places_in_a_joint_model():
    names = ["se", "ordinal", "cox"]
    arms = {}
    for name in names:
        left, family, options = CASES[name]
        arms[name] = nl.Model.from_formula(f"{left} ~ x", DATA, family=family, **options)
    joint = nl.fit(nl.joint(arms), mode="nested_laplace")
    for name, own in arms.items():
        alone = nl.fit(own, mode="nested_laplace")
        together = joint.summary().loc[f"{name}." + alone.summary().index]
        np.testing.assert_allclose(together["mean"], alone.summary()["mean"], atol=1e-3)
        a, b = joint.predict(DATA[:3], arm=name), alone.predict(DATA[:3])
        assert (abs(a["mean"] - b["mean"]) < 0.15 * b["sd"]).all()


def test_arrays_give_the_models_that_formulas_do():
    X, block = DATA[["x"]], nl.iid(DATA.g)
    times = {"event": DATA.dead, "entry": DATA.entry, "strata": DATA.s}
    for case, arrays in {
        "ordinal": nl.Model(DATA.rating, X, block, family="ordinal"),
        "cox": nl.Model(DATA.exit, X, block, family="cox", **times),
        "categorical": nl.Model(DATA.kind, X.assign(Intercept=1.0), block, family="categorical"),
    }.items():
        theta = np.full(len(arrays.theta_names), -1.0)
        assert arrays.log_marginal(theta) == pytest.approx(
            model(case).log_marginal(theta), abs=1e-6
        )
