"""Every sampler against quadrature, closed forms and long runs of another package."""

import pickle
from functools import cache

import nestlap as nl
import numpy as np
import pytest
import reference_models as ref
from nestlap.priors import Exponential, Fixed, Normal
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats

CHAINS = ["imh", "nuts", "exact"]
MODES = ["vi", *CHAINS, "smc"]
UNIT_NOISE = nl.families.Gaussian(sigma_prior=Fixed(1))
ROOM = 4.5 / np.sqrt(1000)
"""The Monte Carlo error that a mean may have at an ESS of 1,000, in sds."""


def moments(x, log_density):
    """The mean, the sd and the log integral on an even grid."""
    weights = special.softmax(log_density)
    mean = weights @ x
    total = special.logsumexp(log_density) + np.log(x[1] - x[0])
    return mean, np.sqrt(weights @ (x - mean) ** 2), total


def assert_moments(row, mean, sd):
    assert abs(row["mean"] - mean) < ROOM * sd
    assert row["sd"] == pytest.approx(sd, rel=ROOM)


def precision_block(n, prior, start=0.0, **options):
    eye = sparse.eye_array(n, format="csc")
    return nl.tgmrf(lambda t: np.exp(t[0]) * eye, prior, {"log_tau": start}, name="z", **options)


@pytest.mark.parametrize("mode", MODES)
def test_recovery_of_a_gaussian_model_between_walls(mode):
    y, low, high = np.random.default_rng(1).normal(0.5, 1.6, 12), -1.5, 1.0
    block = precision_block(12, ref.normal_prior, bounds=([low], [high]))
    model = nl.Model(y, ref.ones(12), block, family=UNIT_NOISE, beta_prior=Normal(0, 2))
    t = np.linspace(low, high, 801)[1::2]
    covariances = [(1 + np.exp(-each)) * np.eye(12) + 4 for each in t]
    logs = stats.norm.logpdf(t) + [stats.multivariate_normal.logpdf(y, cov=c) for c in covariances]
    mean, sd, evidence = moments(t, logs)
    inverses, weights = np.linalg.inv(covariances), special.softmax(logs)

    def marginal(cross, prior):
        """Of a value with the given covariances with y, and prior variance, at each theta."""
        gain = np.einsum("ti,tij->tj", cross, inverses)
        means, variances = gain @ y, prior - (gain * cross).sum(axis=1)
        return weights @ means, np.sqrt(weights @ (variances + (means - weights @ means) ** 2))

    fit = nl.fit(model, mode=mode)
    first = np.outer(np.exp(-t), np.eye(12)[0])
    assert fit.mode == mode and fit.diagnostics().reliability == "reliable"
    assert_moments(fit.summary().loc["log_tau"], mean, sd)
    assert_moments(fit.summary().loc["Intercept"], *marginal(np.full_like(first, 4), 4))
    assert_moments(fit.latent().iloc[0], *marginal(first, np.exp(-t)))
    assert_moments(fit.predict().iloc[0], *marginal(first + 4, np.exp(-t) + 4))
    drawn = fit.draws(2000)["z"][:, 0]
    assert_moments({"mean": drawn.mean(), "sd": drawn.std()}, *marginal(first, np.exp(-t)))
    assert low <= fit.theta_draws.min() and fit.theta_draws.max() <= high
    if mode in ("vi", "smc"):
        assert fit.log_evidence == pytest.approx(evidence, abs=0.05)
    if mode == "vi":
        assert evidence - 0.2 < fit.elbo < evidence + 0.01
        assert fit.mode_theta == pytest.approx(t[np.argmax(logs)], abs=0.01)
        assert fit.cov[0, 0] == pytest.approx(sd**2, rel=0.1)
    else:
        assert fit.stopped == "converged" and nl.check_diagnostics(fit)
        assert fit.convergence_status().status == "green"
        assert fit.diagnostics().table["ess_bulk"]["log_tau"] >= 1000


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("start", [0, 8])
def test_two_modes(mode, start):
    block = precision_block(10, lambda t: t[0] - 5e-5 * np.exp(t[0]), start)
    model = nl.Model(np.tile([2.2, -2.2], 5), None, block, family=UNIT_NOISE)
    fit = nl.fit(model, mode=mode, **({"n_particles": 800} if mode == "smc" else {}))
    assert (fit.theta_draws < 3).mean() == pytest.approx(0.647, abs=ROOM / 2)


@pytest.mark.parametrize("mode", ["exact", "smc"])
def test_ten_zero_counts(mode):
    model = nl.Model(np.zeros(10), ref.ones(10), family="poisson", beta_prior=Normal(0, 10))
    b = np.linspace(-70, 5, 5001)
    mean, sd, evidence = moments(b, stats.norm.logpdf(b, 0, 10) - 10 * np.exp(b))
    fit = nl.fit(model, mode=mode)
    assert (mean, sd) == pytest.approx((-9.802, 5.621), abs=1e-3)
    assert_moments(fit.summary().iloc[0], mean, sd)
    assert fit.theta_draws.shape[2] == 0
    assert mode == "exact" or fit.log_evidence == pytest.approx(evidence, abs=0.05)


@pytest.mark.parametrize("mode", ["exact", "smc", "imh"])
def test_binary_pairs(mode):
    y = np.r_[[0, 0] * 20, [1, 1] * 20, [0, 1] * 10]
    block = nl.iid(np.arange(100) // 2, sd_prior=Exponential(0.5))
    s, z = np.linspace(0.01, 25, 1000), np.linspace(-8, 8, 1601)
    p, w = special.expit(np.outer(s, z)), special.softmax(-0.5 * z**2)
    logs = 40 * np.log(p**2 @ w) + 10 * np.log(p * (1 - p) @ w) + stats.expon.logpdf(s, scale=2)
    mean, sd, evidence = moments(s, logs)
    fit = nl.fit(nl.Model(y, None, block, family="binomial"), mode=mode)
    if mode == "imh":
        assert fit.summary()["mean"].iloc[0] == pytest.approx(2.691, abs=ROOM * sd)
    else:
        assert_moments(fit.summary().iloc[0], mean, sd)
    assert mode != "smc" or fit.log_evidence == pytest.approx(evidence, abs=0.15)


@pytest.mark.parametrize("spread", [10, 1000])
def test_complete_separation(spread):
    x = np.linspace(-2, 2, 40)
    model = nl.Model(x > 0, x[:, None], family="binomial", beta_prior=Normal(0, spread))
    b = np.linspace(-1, 6, 20001) * spread
    logs = special.log_expit(np.outer(b, abs(x))).sum(axis=1) - 0.5 * (b / spread) ** 2
    assert_moments(nl.exact(model).summary().iloc[0], *moments(b, logs)[:2])


@pytest.mark.parametrize("case", [ref.toenail, ref.epil, ref.sleepstudy], ids=lambda f: f.__name__)
def test_exact_matches_the_reference_posteriors(case):
    ref.assert_exact(nl.exact(case()), case.__name__)


def test_exact_keeps_constraints():
    t = np.arange(60) // 2
    y = np.random.default_rng(0).poisson(np.exp(3 + np.sin(t / 4)))
    model = nl.Model(y, ref.ones(60), nl.rw2(t, name="t"), family="poisson")
    fit, grid = nl.exact(model), nl.nested_laplace(model).latent()
    assert_allclose(fit.draws(50)["t"].sum(axis=1), 0, atol=1e-8)
    assert (abs(fit.latent() - grid).div(grid["sd"], axis=0) < 2.5 * ROOM).all(axis=None)


def test_twelve_hyperparameters_that_the_data_leave_alone():
    blocks = [nl.iid(np.arange(4), sd_prior=Exponential(k), name=f"g{k}") for k in range(1, 13)]
    model = nl.Model([1, 0, 3, 2], None, blocks, family="poisson", weights=np.full(4, 1e-9))
    for k, (_, row) in enumerate(nl.exact(model).summary().iterrows(), 1):
        assert abs(row["mean"] * k - 1) < ROOM


@pytest.mark.parametrize("case", [ref.periodic_ar1, ref.nc_sids], ids=lambda f: f.__name__)
def test_the_marginal_tiers_agree_with_the_uncorrected_grid(case):
    model = case()
    grid = nl.nested_laplace(model, control=nl.Control(correct=False))
    for fit in nl.imh(model, n_iter=500, warmup=100), nl.nuts(model, n_iter=250, warmup=60):
        error = 4.5 * nl.mcmc_diagnostics(fit)["mcse_mean"]
        assert (abs(fit.theta_mean - grid.theta_mean) < error).all()
        assert_allclose(fit.theta_sd, grid.theta_sd, rtol=0.2)
    assert (abs(nl.vi(model).theta_mean - grid.theta_mean) < 0.25 * grid.theta_sd).all()


@pytest.mark.parametrize("mode", ["vi", "imh", "nuts"])
def test_the_marginal_tiers_own_up_to_their_bias(mode):
    fit = nl.fit(ref.toenail(), mode=mode, **({} if mode == "vi" else {"n_iter": 100}))
    report = fit.diagnostics()
    assert report.reliability.startswith("unreliable") and report.laplace_bias > 0.25
    assert "Laplace marginal" in report.scope and "Laplace marginal" in str(fit)
    assert report.inner_skew_band and fit.convergence_status().status == "red"


@pytest.mark.parametrize("mode", MODES)
def test_no_hyperparameters(mode):
    model = nl.Model([1.0, 2, 3], ref.ones(3), family=UNIT_NOISE, beta_prior=Normal(0, 1))
    fit = nl.fit(model, mode=mode)
    assert_moments(fit.summary().iloc[0], 1.5, 0.5)
    assert "Verdict: reliable" in str(fit)


@cache
def herds():
    return ref.cbpp()


@pytest.mark.parametrize("mode", CHAINS)
def test_a_stated_length_is_kept_and_judged(mode):
    fit = nl.fit(herds(), mode=mode, n_iter=50, warmup=30, chains=3)
    names, draws = fit.chains()
    assert fit.theta_draws.shape == (3, 20, 1) and (fit.stopped, fit.warmup) == ("requested", 30)
    assert_allclose(draws[..., names.index("herd.sd")], np.exp(fit.theta_draws[..., 0]))
    assert list(fit.diagnostics().table.index) == list(fit.summary().index)
    assert "sampling layer is unreliable" in fit.diagnostics().reliability
    assert not nl.check_diagnostics(fit) and fit.convergence_status().status == "red"
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)
    assert nl.fit(herds(), mode=mode, n_iter=40).theta_draws.shape == (4, 20, 1)


def test_each_argument_has_its_effect():
    model = herds()
    imh = nl.imh(model, n_iter=400)
    assert imh.mean_accept > 0.8 > 0.4 > nl.imh(model, n_iter=400, scale=6).mean_accept
    assert_array_equal(nl.imh(model, n_iter=400, thin=5).theta_draws, imh.theta_draws[:, 4::5])
    for change in ({"fd_step": 0.5}, {"pilot_axis_points": 8}, {"seed": 1}):
        assert (nl.imh(model, n_iter=400, **change).theta_draws != imh.theta_draws).any()
    bold, timid = (nl.nuts(model, n_iter=300, target_accept=rate) for rate in (0.6, 0.97))
    assert bold.epsilon > timid.epsilon and bold.mean_accept < timid.mean_accept
    fixed = nl.nuts(model, n_iter=20, warmup=0, epsilon=0.01, max_depth=3)
    assert fixed.epsilon == pytest.approx(0.01) and fixed.tree_depth.max() == 3
    assert nl.nuts(model, n_iter=20, warmup=0, epsilon=500).n_divergent > 0
    coarse = nl.nuts(model, n_iter=300, target_accept=0.6, fd_gradient_step=0.3)
    assert (coarse.theta_draws != bold.theta_draws).any()
    mode = nl.laplace(model).mode_theta
    assert nl.vi(model, n_draws=50).mode_theta == pytest.approx(mode, abs=1e-3)
    for change in ({"max_lbfgs": 1}, {"lbfgs_tol": 50}):
        assert abs(nl.vi(model, n_draws=50, **change).mode_theta - mode) > 1e-3
    assert nl.vi(model, n_draws=50).theta_draws.shape == (1, 50, 1)
    assert nl.smc(model, n_particles=101).theta_draws.shape == (4, 26, 1)


def test_a_spent_budget_warns():
    with pytest.warns(nl.ReliabilityWarning, match="budget") as caught:
        fit = nl.imh(nl.Model([1.0, 2, 4], ref.ones(3), family="gaussian"), scale=1e-3, thin=20)
    assert fit.stopped == "budget" and caught[0].filename == __file__
    assert not fit.diagnostics().reliability.startswith("reliable")
    assert "budget_cap_reached" in fit.convergence_status().flags


def test_a_wide_field_is_thinned_and_replayed():
    n = 50_000
    block = nl.iid(np.arange(n), sd_prior=Fixed(1), name="g")
    y = np.random.default_rng(0).normal(0, 1.4, n)
    fit = nl.exact(nl.Model(y, None, block, family=UNIT_NOISE), n_iter=252, warmup=2)
    assert len(fit.posterior.x) < 1000
    latent, new = fit.latent(), fit.predict({"g": np.arange(5)})
    assert_allclose(new["mean"], latent["mean"][:5], rtol=1e-9)
    assert_allclose(new["sd"], latent["sd"][:5], rtol=1e-9)
    assert np.std(latent["mean"] - y / 2) == pytest.approx(np.sqrt(0.5 / 1000), rel=0.1)
    assert np.mean(latent["q97.5"] - y / 2) == pytest.approx(1.96 * np.sqrt(0.5), rel=0.01)


def test_replayed_draws_are_those_that_were_thinned_away():
    thinned, whole = (nl.exact(herds(), n_iter=2200, warmup=100, keep_draws=k) for k in (0, 1))
    assert len(thinned.posterior.x) < len(whole.posterior.x) == 8400
    assert_array_equal(thinned.draws(8400, seed=1)["herd"], whole.draws(8400, seed=1)["herd"])
    assert len(np.unique(thinned.draws(8400).beta[:, 0])) > 6000


@pytest.mark.parametrize(
    ("mode", "options", "message"),
    [
        ("exact", {"n_iter": 100, "warmup": 100}, "leaves 0 draws"),
        ("exact", {"n_iter": 10**8}, "limit"),
        ("exact", {"n_iter": 10.5}, "n_iter must be a whole number"),
        ("exact", {"chains": 0}, "chains"),
        ("exact", {"keep_draws": "yes"}, "keep_draws"),
        ("imh", {"scale": -1}, "scale must be a positive"),
        ("imh", {"n_iter": 40, "thin": 10}, "leaves 2 draws"),
        ("nuts", {"target_accept": 1}, "between 0 and 1"),
        ("nuts", {"epsilon": float("nan")}, "epsilon"),
        ("vi", {"pilot_axis_points": 0}, "pilot_axis_points"),
        ("smc", {"n_particles": 10**9}, "at most"),
        ("smc", {"n_particles": 3}, "at least"),
    ],
)
def test_bad_arguments_are_named(mode, options, message):
    with pytest.raises(nl.ModelError, match=message):
        nl.fit(herds(), mode=mode, **options)


def test_the_pilot_finds_a_model_that_cannot_be_solved():
    block = precision_block(2, ref.normal_prior)
    with pytest.raises(nl.FitError, match="every cell of the pilot grid"):
        nl.imh(nl.Model([1, 3], None, block, family="poisson", offset=[900, 900]))
