"""The default mode keeps, mends or replaces the nested Laplace fit."""

from functools import partial

import nestlap as nl
import numpy as np
import pytest
import reference_models as ref
from nestlap.priors import Exponential, Fixed, Normal
from scipy import sparse, special, stats


@pytest.mark.parametrize("case", ref.TAME)
def test_a_reliable_fit_stays_on_the_grid(case):
    fit = nl.fit(case())
    assert fit.mode == "nested_laplace"
    assert fit.selection_reason in str(fit)


def test_toenail_escalates():
    fit = nl.fit(ref.toenail())
    assert fit.mode == "ep" and "moves a posterior mean" in fit.selection_reason
    assert fit.diagnostics().reliability.startswith("reliable")
    ref.assert_exact(fit, "toenail")


def test_ten_zero_counts():
    fit = nl.fit(nl.Model([0] * 10, ref.ones(10), family="poisson", beta_prior=Normal(0, 10)))
    got = fit.summary().loc["Intercept"]
    assert (got["mean"], got["sd"]) == pytest.approx((-9.802, 5.621), abs=0.05 * 5.621)


def test_binary_pairs():
    y = [0, 0] * 20 + [1, 1] * 20 + [0, 1] * 10
    block = nl.iid(np.arange(100) // 2, sd_prior=Exponential(0.5), name="pair")
    model = nl.Model(y, None, block, family="binomial")
    got = nl.fit(model).summary().loc["pair.sd"]
    assert got["mean"] == pytest.approx(3.441, abs=0.07 * got["sd"])
    plain = nl.nested_laplace(model, control=nl.Control(correct=False))
    assert plain.summary().loc["pair.sd", "mean"] == pytest.approx(2.691, abs=2e-3)


def test_a_large_bias_on_a_large_model_is_tilted_away():
    rng, n = np.random.default_rng(0), 20_000
    y = rng.binomial(5, special.expit(rng.normal(-0.5, 1.1, n)))
    block = nl.iid(np.arange(n), sd_prior=Exponential(1), name="g")
    model = nl.Model(y, ref.ones(n), block, family="binomial", n_trials=5, beta_prior=Normal(0, 10))
    z, w = np.polynomial.hermite_e.hermegauss(60)
    beta, sd = np.meshgrid(np.linspace(-0.6, -0.4, 81), np.linspace(1, 1.2, 81))
    p = special.expit(beta[..., None] + sd[..., None] * z)
    logs = sum(c * np.log(stats.binom.pmf(k, 5, p) @ w) for k, c in enumerate(np.bincount(y))) - sd
    weights = special.softmax(logs)
    mean = np.array([np.sum(weights * value) for value in (beta, sd)])
    spread = np.sqrt([np.sum(weights * value**2) for value in (beta, sd)] - mean**2)

    kept, mended = nl.nested_laplace(model), nl.fit(model)
    assert np.abs((kept.summary()["mean"] - mean) / spread).max() > 0.5
    assert mended.mode == "nested_laplace" and "tilting" in mended.selection_reason
    assert np.abs((mended.summary()["mean"] - mean) / spread).max() < 0.1
    np.testing.assert_allclose(mended.summary()["sd"], spread, rtol=0.1)


@pytest.mark.parametrize("mode", [nl.laplace, partial(nl.fit, mode="laplace")])
def test_our_own_mesh_is_refined_and_a_users_is_flagged(mode):
    rng = np.random.default_rng(0)
    points = rng.random((2600, 2))
    y = np.sin(25 * points[:, 0]) * np.cos(25 * points[:, 1]) + rng.normal(0, 1, 2600)
    family = nl.families.Gaussian(sigma_prior=Fixed(1))
    ours = nl.Model(y, ref.ones(2600), nl.matern(points), family=family)
    fit = mode(ours)
    assert fit.model.blocks[0].n_latent > ours.blocks[0].n_latent and not fit.concerns
    coarse = nl.matern(points, mesh=nl.mesh(points, max_edge=0.12))
    flagged = mode(nl.Model(y, ref.ones(2600), coarse, family=family)).diagnostics()
    assert "too coarse" in str(flagged) and flagged.reliability != "reliable"


def test_an_effect_between_two_outliers_has_both_modes():
    rng = np.random.default_rng(0)
    g = np.append(np.repeat(np.arange(30), 20), [30, 30])
    y = np.append(rng.normal(0, 3, 30)[g[:-2]] + 0.5 * rng.standard_t(4, 600), [-4.7, 5.2])
    family = nl.families.StudentT(sigma_prior=Fixed(0.5), nu_prior=Fixed(4))
    model = nl.Model(y, None, nl.iid(g, sd_prior=Fixed(3)), family=family)
    assert nl.nested_laplace(model).diagnostics().n_contested == 1
    z = np.linspace(-15, 15, 3001)
    weights = special.softmax(stats.t.logpdf(y[-2:, None], 4, z, 0.5).sum(axis=0) - z**2 / 18)
    sd = np.sqrt(weights @ z**2 - (weights @ z) ** 2)
    assert nl.fit(model).latent()["sd"].iloc[-1] == pytest.approx(sd, rel=0.15)


@pytest.mark.parametrize("mode", ["auto", "nested_laplace", "imh"])
def test_a_shared_field_is_found_with_either_sign(mode):
    rng, t = np.random.default_rng(3), np.arange(36)

    def arm(eta):
        block = nl.rw1(t, name="s")
        return nl.Model(rng.poisson(np.exp(eta)), np.ones(36), block, family="poisson")

    model = nl.joint({"a": arm(np.ones(36)), "b": arm(2 + np.sin(t / 4))}, scales={"b": "s"})
    sds, scales = np.linspace(-5, 1.5, 40), np.linspace(-14, 14, 100)
    logs = np.array([[model.log_marginal([sd, scale]) for sd in sds] for scale in scales])
    expected = special.softmax(logs)[scales < 0].sum()
    found = (nl.fit(model, mode=mode).draws(4000)["b.s.scale"] < 0).mean()
    assert 0.1 < expected < 0.9 and found == pytest.approx(expected, abs=0.08)


@pytest.mark.parametrize("mode", ["nested_laplace", "vi", "imh", "exact"])
def test_both_signs_of_a_correlation_seen_at_even_lags_are_found(mode):
    n, rng = 40, np.random.default_rng(0)

    def Q(theta):
        rho = np.tanh(theta[0])
        root = (sparse.eye_array(n) - rho * sparse.eye_array(n, k=-1)).tolil()
        root[0, 0] = np.sqrt(1 - rho**2)
        return sparse.csc_array(root.T @ root / (1 - rho**2))

    t = np.arange(0, n, 2)
    block = nl.tgmrf(Q, lambda theta: -0.5 * theta @ theta, [0.3], obs_idx=t)
    y = rng.poisson(np.exp(4 + 0.5 * np.sin(t / 12)))
    fit = nl.fit(nl.Model(y, np.ones(len(y)), block, family="poisson"), mode=mode, seed=1)
    assert (fit.draws(4000).theta[:, 0] > 0).mean() == pytest.approx(0.5, abs=0.08)


def test_sampling_by_default_gives_the_chains_of_the_exact_mode():
    """The default hands its modes on to the sampler, which must not change a draw."""
    block = nl.iid(np.arange(10) // 2, sd_prior=Exponential(2))
    model = nl.Model([0] * 10, ref.ones(10), block, family="poisson", beta_prior=Normal(0, 10))
    default = nl.fit(model)
    assert default.mode == "exact" and "fell short" in default.selection_reason
    np.testing.assert_array_equal(default.theta_draws, nl.exact(model).theta_draws)
