"""Predictions and draws, against each other, closed forms and a change of units."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
import reference_models as ref
from nestlap.results import predict


@pytest.fixture(scope="module")
def sites():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"site": rng.integers(25, size=400), "x": rng.normal(size=400)})
    d = d.assign(kind=rng.choice(["a", "b", "c"], 400), exposure=rng.uniform(1, 5, 400))
    eta = 0.3 * d.x + 0.4 * (d.kind == "b") + rng.normal(0, 0.5, 25)[d.site]
    return d.assign(
        y=rng.poisson(d.exposure * np.exp(eta)), height=900 + 80 * eta + rng.normal(0, 30, 400)
    )


FORMULA = "y ~ x + kind + offset(log(exposure)) + (1 | site)"


@pytest.fixture(scope="module")
def fit(sites):
    return nl.fit(FORMULA, sites, family="poisson")


def test_new_sites_and_doubled_exposure(fit):
    kind = pd.Categorical(["a"] * 3, ["c", "b", "a"])
    new = pd.DataFrame({"site": [90, 90, 91], "x": 0.0, "kind": kind, "exposure": 1.0})
    link, draws = fit.predict(new, "link"), fit.draws(20_000)
    assert link["mean"].values == pytest.approx(fit.summary().loc["Intercept", "mean"], abs=1e-6)
    variance = draws["Intercept"].var() + np.mean(draws["site.sd"] ** 2)
    assert link["sd"].values ** 2 == pytest.approx(variance, rel=0.02)
    np.testing.assert_allclose(fit.predict(new.assign(exposure=2.0)), 2 * fit.predict(new))
    counts = fit.posterior_predictive(4000, new.assign(exposure=1e6))
    correlation = np.corrcoef(np.log(counts.T))
    assert correlation[0, 1] > 0.999 and correlation[0, 2] < 0.15
    with pytest.raises(nl.ModelError, match="'d'"):
        fit.predict(new.assign(kind="d"))


@pytest.mark.parametrize("case", [ref.cbpp, ref.nc_sids, ref.sleepstudy])
def test_summaries_agree_with_draws(case):
    fit = nl.fit(case())
    rows, draws = fit.model.rows(), fit.draws(20_000)
    block = fit.model.blocks[0]
    z = np.linalg.lstsq(block.readout().toarray(), draws[block.name].T)[0]
    eta = (rows.offset[:, None] + rows.X @ draws.beta.T + block.design() @ z).T
    mean, got = rows.arm.family.mean(eta, draws.theta[0, rows.arm.theta_slice]), fit.predict()
    assert np.abs((got["mean"] - mean.mean(axis=0)) / got["sd"]).max() < 0.05
    assert np.abs(got["sd"] / mean.std(axis=0) - 1).max() < 0.06
    level = float(np.median(mean))
    assert np.abs(fit.exceedance(level) - (mean > level).mean(axis=0)).max() < 0.04
    assert fit.exceedance(got["q97.5"].iloc[0]).iloc[0] == pytest.approx(0.025, abs=0.002)
    replicated = fit.posterior_predictive(4000) / (1 if rows.n_trials is None else rows.n_trials)
    error = (replicated.mean(axis=0) - got["mean"]) / replicated.std(axis=0)
    assert np.abs(error).max() < 5 / np.sqrt(4000)


def test_relative_risk_leaves_the_offset_out(fit, sites):
    risk = fit.predict(offset=False)
    np.testing.assert_allclose(risk.mul(sites.exposure, axis=0), fit.predict(), rtol=1e-6)
    assert ((fit.exceedance(1, offset=False) > 0.5) == (risk["q50"] > 1)).all()
    assert (fit.exceedance(-1) == 1).all()


def test_chunks_change_nothing(fit, sites, monkeypatch):
    new = sites.assign(site=sites.site + 10)
    whole = fit.predict(new)
    monkeypatch.setattr(predict, "_CHUNK", 5000)
    np.testing.assert_allclose(fit.predict(new), whole, rtol=2e-3)


def test_units_change_no_prediction(fit, sites):
    moved = sites.assign(x=5e6 + 1000 * sites.x, exposure=sites.exposure / 1e5)
    np.testing.assert_allclose(
        nl.fit(FORMULA, moved, family="poisson").predict(), fit.predict(), rtol=2e-3
    )
    mm, km = (
        nl.fit(
            "height ~ x + (1 | site)", sites.assign(height=sites.height * unit), family="gaussian"
        )
        for unit in (1, 1e-6)
    )
    np.testing.assert_allclose(km.predict() * 1e6, mm.predict(), rtol=2e-3)
    assert f"{km.summary().loc['sigma', 'mean']:.3e}"[:4].replace(".", "") in str(km).replace(
        ".", ""
    )


def test_a_log_normal_mean_includes_its_variance():
    y = np.random.default_rng(0).lognormal(1, 0.8, 20_000)
    got = nl.fit(nl.Model(y, ref.ones(len(y)), family="lognormal")).predict()["mean"].iloc[0]
    assert got == pytest.approx(np.exp(np.log(y).mean() + np.log(y).var() / 2), rel=1e-3)


def test_a_hurdle_mean_and_its_parts():
    rng = np.random.default_rng(0)
    y = rng.poisson(9, 3000) * (rng.random(3000) > 0.3)
    fit = nl.fit("y ~ 1", {"y": y}, family="hurdle_poisson")
    assert fit.predict()["mean"].iloc[0] == pytest.approx(y.mean(), rel=5e-3)
    zero = fit.predict(scale="link", part="zero")["mean"].iloc[0]
    assert zero == pytest.approx(np.log((y == 0).sum() / (y > 0).sum()), abs=0.01)
