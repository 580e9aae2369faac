"""PSIS against loo 2.9.0's outputs, known tails, and awkward inputs."""

import json
from pathlib import Path

import nestlap as nl
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

LOO = json.loads((Path(__file__).parents[1] / "data/psis.json").read_text())["cases"]
BASE = -0.3 * np.log((np.arange(1, 1001) - 0.5) / 1000)


@pytest.mark.parametrize("name", LOO)
def test_matches_loo(name):
    result = nl.psis(LOO[name]["log_ratios"])
    for field in ("pareto_k", "is_ess", "tail_len", "log_weights"):
        assert_allclose(getattr(result, field), LOO[name][field], rtol=0, atol=1e-9)
    assert result.tail_smoothed and result.k_cause is None


@pytest.mark.parametrize("k", [0.2, 0.9, 3.0])
def test_recovers_a_known_shape_in_any_order(k):
    ratios = -k * np.log((np.arange(200_000) + 0.5) / 200_000)
    order = np.random.default_rng(0).permutation(len(ratios))
    result = nl.psis(ratios)
    assert result.pareto_k == pytest.approx(k, abs=0.03)
    for rows in (order, slice(None, None, -1)):
        assert_allclose(nl.psis(ratios[rows]).log_weights, result.log_weights[rows], atol=1e-11)


def test_shifts_and_draws_of_no_weight_leave_the_shape():
    holed = np.where(np.arange(1000) < 900, BASE, -np.inf)
    for ratios in (BASE, BASE - 1500, holed):
        result = nl.psis(ratios)
        assert (result.pareto_k, result.tail_len) == (pytest.approx(0.32356, abs=1e-5), 95)
    assert np.isneginf(result.log_weights[900:]).all()


@pytest.mark.parametrize("base", [BASE, np.zeros(1000)])
@pytest.mark.parametrize("rise", [50, 600, 700, 730, 2000])
def test_one_dominant_draw_is_unreliable(base, rise):
    result = nl.psis(base + rise * (np.arange(1000) == 7))
    assert result.pareto_k > 0.7
    assert logsumexp(result.log_weights) == pytest.approx(0, abs=1e-12)


def test_infinite_ratios_share_the_weight():
    result = nl.psis([0, np.inf, 1, np.inf])
    assert (result.pareto_k, result.is_ess, result.tail_smoothed) == (np.inf, 2, False)
    assert_allclose(np.exp(result.log_weights), [0, 0.5, 0, 0.5])


@pytest.mark.parametrize(
    ("ratios", "cause"),
    [
        (BASE[:1], "too few draws"),
        (BASE[:4], "too few draws"),
        (BASE[:20], "too few draws"),
        (np.zeros(1000), "tied tail"),
        (np.r_[np.zeros(990), np.ones(10)], "too few distinct tail ratios"),
    ],
)
def test_an_undefined_shape_keeps_raw_weights(ratios, cause):
    result = nl.psis(ratios)
    assert np.isnan(result.pareto_k)
    assert (result.k_cause, result.tail_len, result.tail_smoothed) == (cause, 0, False)
    assert_allclose(result.log_weights, ratios - logsumexp(ratios), atol=1e-14)


def test_tail_size_and_threshold():
    assert nl.psis(BASE[:21]).tail_len == 5
    assert [nl.psis(BASE, n).tail_len for n in (4, 50, 10**30)] == [0, 50, 200]
    assert nl.psis(BASE[:200]).k_threshold == pytest.approx(0.565, abs=1e-3)
    assert nl.psis(np.tile(BASE, 3)).k_threshold == 0.7


def test_weights_are_always_a_distribution():
    rng = np.random.default_rng(1)
    for _ in range(500):
        ratios = rng.standard_t(3, rng.integers(1, 400)) * 10 ** rng.uniform(-17, 4)
        ratios = ratios.round(rng.choice([0, 2, 20]))
        ratios[1:][rng.random(len(ratios) - 1) < rng.choice([0, 0.8, 0.95])] = -np.inf
        result = nl.psis(ratios)
        weights = np.exp(result.log_weights)
        assert weights.sum() == pytest.approx(1, abs=1e-12)
        assert result.is_ess == pytest.approx(1 / (weights @ weights), rel=1e-12)
        assert not weights[np.isneginf(ratios)].any()
        assert np.isnan(result.pareto_k) == (result.k_cause is not None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "no log ratios"),
        (([-np.inf] * 30,), "every log ratio is -inf"),
        ((np.r_[BASE, np.nan],), "1000 is NaN"),
        ((BASE.reshape(4, -1),), "one vector"),
        ((["a"],), "array of numbers"),
        ((BASE, 0), "positive integer"),
        ((BASE, 7.5), "positive integer"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(nl.ModelError, match=message):
        nl.psis(*arguments)
