"""Smooths find the curve that made the data, whatever its waves and the spread of its covariate."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.fitting.pilot import Pilot
from nestlap.priors import Exponential
from numpy.testing import assert_allclose

NOISE = 0.2
U = np.random.default_rng(0).random(300)
SKEWED = np.random.default_rng(2).lognormal(0, 2, 1000)


def fit(term, x, curve, **options):
    y = curve + NOISE * np.random.default_rng(1).normal(size=len(x))
    d = pd.DataFrame({"x": x, "y": y, "g": np.arange(len(x)) % 2})
    return nl.fit(f"y ~ {term}", d, family="gaussian", **options)


def assert_found(found, curve):
    assert found.summary().loc["sigma", "mean"] == pytest.approx(NOISE, rel=0.2)
    assert (found.predict()["mean"] - curve).std() < 0.6 * NOISE
    assert not found.concerns


CURVES = {
    "ten seasons": (np.arange(240), lambda x: np.sin(np.pi * x / 12)),
    "twenty years": (np.arange(1040), lambda x: np.sin(np.pi * x / 26)),
    "a hundred waves": (np.arange(1500), lambda x: np.sin(x / 2.4)),
    "skewed": (SKEWED, np.log),
    "very skewed": (SKEWED**1.5, lambda x: np.sin(np.log(x))),
    "far value": (np.r_[100, U], lambda x: np.sin(12 * x)),
    "missing code": (np.r_[999_999, U], lambda x: np.sin(12 * x)),
    "clusters": (U + 1e4 * (np.arange(300) % 3), lambda x: np.sin(9 * x)),
    "jittered doses": (np.resize([0, 1, 2, 5, 10, 20, 50, 100], 300) + 1e-6 * U, np.sqrt),
}


@pytest.mark.parametrize("term", ["s(x)", "rw2(x)"])
@pytest.mark.parametrize("name", CURVES)
def test_a_smooth_follows_its_data(name, term):
    x, curve = CURVES[name]
    assert_found(fit(term, x, curve(x), mode="nested_laplace"), curve(x))


def test_copies_of_a_smooth_grow_together():
    x = np.arange(1200) // 2
    curve = np.sin(x / 3) * (-1) ** np.arange(1200)
    assert_found(fit("replicate(s(x), g)", x, curve), curve)


def test_a_grown_basis_gives_the_answer_of_a_larger_one_and_is_saved(tmp_path):
    x, curve = CURVES["very skewed"]
    found = fit("s(x)", np.r_[1e9, x], curve(np.r_[1e9, x]))
    found.save(tmp_path / "fit")
    new = pd.DataFrame({"x": [-1, 0.01, 5, 1e7, 2e9]})
    assert_allclose(nl.load(tmp_path / "fit").predict(new), found.predict(new), rtol=1e-9)
    x, curve = CURVES["twenty years"]
    grown, larger = (fit(term, x, curve(x)).predict() for term in ("s(x)", "s(x, k=500)"))
    assert (abs(grown["mean"] - larger["mean"]) / larger["sd"]).mean() < 0.3


@pytest.mark.parametrize("mode", ["auto", "laplace", "imh"])
def test_a_given_k_that_is_too_coarse_reaches_the_verdict(mode):
    found = fit("s(x, k=8)", U, np.sin(40 * U), mode=mode)
    assert found.model.blocks[0].k == 8
    assert "s(x): the basis is too coarse" in str(found.diagnostics())
    assert not str(found.diagnostics()).startswith("Verdict: reliable")
    assert not fit("s(x, k=8)", U, np.sin(4 * U), mode=mode).concerns


def test_a_surface_grows_or_says_that_it_should():
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.random((600, 2)), columns=["x", "z"])
    surface = np.sin(22 * d.x) * np.cos(3 * d.z)
    d["y"] = surface + NOISE * rng.normal(size=600)
    assert_found(nl.fit("y ~ te(x, z)", d, family="gaussian", mode="laplace"), surface)
    assert nl.fit("y ~ te(x, z, k=5)", d, family="gaussian", mode="laplace").concerns


def test_a_basis_that_suffices_costs_no_further_fit(monkeypatch):
    monkeypatch.delattr(Pilot, "_at_mode")
    assert_found(fit("s(x)", U, np.sin(6 * U)), np.sin(6 * U))


@pytest.mark.parametrize("family", ["poisson", "ordinal"])
def test_a_basis_grows_under_other_families(family):
    rng, x = np.random.default_rng(0), np.arange(1000)
    curve = 1.5 * np.sin(x / 5)
    graded = np.digitize(2 * curve + rng.logistic(size=1000), [-1, 1])
    d = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(curve)) if family == "poisson" else graded})
    found = nl.fit("y ~ s(x)", d, family=family, mode="laplace")
    assert np.corrcoef(found.latent()["mean"], curve)[0, 1] > 0.9


def test_a_prior_for_the_sd_leaves_the_evidence_free_of_units():
    factors, y = [], U + 0.3 * np.random.default_rng(2).normal(size=300)
    for unit in (1, 1000):
        d, priors = pd.DataFrame({"x": U, "y": unit * y}), {"x.sd": Exponential(1 / unit)}
        curve = nl.fit("y ~ s(x)", d, family="gaussian", priors=priors)
        factors.append(curve.log_evidence - nl.fit("y ~ x", d, family="gaussian").log_evidence)
    assert factors[0] == pytest.approx(factors[1], abs=0.01)
