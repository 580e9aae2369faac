"""Predictions and leave-out scores of the families that read thresholds or several predictors."""

import nestlap as nl
import numpy as np
import pytest
from scipy import stats


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_category_probabilities_are_the_observed_shares(family):
    rng, g = np.random.default_rng(0), np.arange(600) % 2
    y = np.digitize(g + rng.logistic(size=600), [-0.5, 1])
    fit = nl.fit("y ~ g", {"y": y, "g": g}, family=family)
    shares, found = np.bincount(y) / 600, fit.predict(weights=1)
    assert list(found.index.get_level_values("category")) == [0, 1, 2]
    np.testing.assert_allclose(found["mean"], shares, atol=0.006)
    np.testing.assert_allclose(found.sd, np.sqrt(shares * (1 - shares) / 600), rtol=0.1)
    assert fit.predict_draws(5, {"g": [0, 1]}).sum(axis=2) == pytest.approx(1)
    assert fit.contrast("g")["mean"].sum() == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(
        np.bincount(fit.posterior_predictive(200).astype(int).ravel()) / 120_000, shares, atol=0.01
    )

    loo, fitted = fit.loo(), fit.predict()["mean"].to_numpy().reshape(600, 3)
    assert loo.elpd == pytest.approx(
        np.log(fitted[np.arange(600), y]).sum() - len(fit.summary()), abs=0.6
    )
    np.testing.assert_allclose(loo.predictions["mean"], fitted.ravel(), atol=0.015)
    assert stats.kstest(fit.residuals(), "norm").pvalue > 0.01


def test_a_predictor_of_the_noise_leaves_the_mean_linear():
    rng, g = np.random.default_rng(1), np.arange(200) % 2
    data = {"y": g + rng.normal(size=200) * (1 + g), "g": g}
    fit = nl.fit("y ~ g", data, family="gaussian", parts={"sigma": "~ g"})
    expected, draws = fit.summary().loc["g"], fit.predict_draws(2000, by="g") @ [-1, 1]
    np.testing.assert_allclose(fit.contrast("g").iloc[0, :2], expected[:2], rtol=1e-6)
    np.testing.assert_allclose([draws.mean(), draws.std()], expected[:2], atol=0.1 * expected.sd)


def test_a_mean_that_can_be_infinite_keeps_its_quantiles():
    """A log-logistic time has the mean `exp(eta) b / sin(b)` for `b = pi / shape < pi`, or none."""
    times = np.exp(np.random.default_rng(0).logistic(size=25) / 1.8)
    fit = nl.fit("y ~ 1", {"y": times}, family="loglogistic")
    draws = fit.draws(4000)
    b = np.pi / draws["shape"]
    means = np.where(b < np.pi, np.exp(draws["Intercept"]) * b / np.sin(b), np.inf)
    with pytest.warns(nl.ReliabilityWarning, match="far tail"):
        found = fit.predict().iloc[0]
    assert found["mean"] == np.inf
    assert found["q50"] == pytest.approx(np.median(means), rel=0.05)
