"""Chain statistics against posterior 1.6.1's outputs and against theory."""

import json
from pathlib import Path
from types import SimpleNamespace

import nestlap as nl
import numpy as np
import pytest
from scipy.signal import lfilter

POSTERIOR = json.loads((Path(__file__).parents[1] / "data/chains.json").read_text())["cases"]
NOISE = np.random.default_rng(0).normal(size=(4, 1000, 2))


def sampled(draws, **fields):
    return SimpleNamespace(chains=lambda: (["a", "b"], draws), **fields)


@pytest.mark.parametrize("name", POSTERIOR)
def test_matches_posterior(name):
    expected = dict(POSTERIOR[name])
    chains = np.array(expected.pop("chains"))
    expected |= {"mean": chains.mean(), "sd": chains.std(ddof=1)}
    assert nl.mcmc_diagnostics(chains).iloc[0].to_dict() == pytest.approx(expected, rel=1e-9)


def test_a_long_sticky_chain_has_the_ess_of_its_autoregression():
    chains = lfilter([1], [1, -0.995], np.random.default_rng(1).normal(size=(4, 100_000)))
    assert nl.mcmc_diagnostics(chains).ess_bulk[0] == pytest.approx(4e5 * 0.005 / 1.995, rel=0.2)


def test_a_fit_names_the_rows():
    table = nl.mcmc_diagnostics(sampled(NOISE))
    assert list(table.index) == ["a", "b"]
    assert list(table.loc["b"]) == list(nl.mcmc_diagnostics(NOISE[..., 1]).iloc[0])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (SimpleNamespace(diagnostics=None), "no Markov chains"),
        (NOISE[..., 0].T, "axes are"),
        (NOISE[None], "must be shaped"),
        ([[1, 2], [3]], "regular array"),
        (np.r_[np.ones(9), np.nan], "nan at draw 9 of chain 0"),
    ],
)
def test_bad_input(x, message):
    with pytest.raises(nl.ModelError, match=message):
        nl.mcmc_diagnostics(x)


@pytest.mark.parametrize(
    ("fit", "reason"),
    [
        (sampled(NOISE + np.arange(4)[:, None, None] * [0, 1]), "R-hat is above 1.01 for b"),
        (sampled(np.zeros_like(NOISE) + np.arange(4)[:, None, None]), "R-hat is above"),
        (sampled(NOISE[:, :40]), "bulk ESS is below 400"),
        (sampled(NOISE * [0, 1] + 0.1), "never moved in a"),
        (sampled(NOISE, n_divergent=3), "3 of the transitions diverged"),
    ],
)
def test_a_failure_gives_its_reason(fit, reason):
    verdict = nl.check_diagnostics(fit)
    assert not verdict and reason in str(verdict)


def test_good_chains_pass():
    assert nl.check_diagnostics(sampled(NOISE, n_divergent=0))


@pytest.mark.parametrize(("text", "passes"), [("reliable", True), ("unreliable: bias", False)])
def test_other_fits_go_by_their_reliability(text, passes):
    fit = SimpleNamespace(diagnostics=lambda: SimpleNamespace(reliability=text))
    assert bool(nl.check_diagnostics(fit)) is passes


def test_chains_that_mix_do_not_pass_a_fit_that_is_unreliable():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 2)
    y = rng.random(200) < 1 / (1 + np.exp(-3 * rng.normal(size=100)[groups]))
    fit = nl.imh(nl.Model(y, np.ones((200, 1)), nl.iid(groups), family="bernoulli"))
    assert nl.check_diagnostics(fit.chains()[1])
    assert fit.diagnostics().reliability.startswith("unreliable")
    assert "Laplace" in str(nl.check_diagnostics(fit)) and not nl.check_diagnostics(fit)
