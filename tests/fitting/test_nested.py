"""The integration over theta, against exact posteriors, quadrature and another package."""

import json

import nestlap as nl
import numpy as np
import pytest
import reference_models as ref
from closures import NOISE, prior_only
from nestlap.priors import Exponential, Gamma, Normal, OnPrecision, PCSd
from scipy import integrate, sparse, special, stats

PLAIN = nl.Control(correct=False)


def assert_summary(got, distribution, tolerance):
    want = [distribution.mean(), distribution.std(), *distribution.ppf([0.025, 0.5, 0.975])]
    np.testing.assert_allclose(got, want, atol=tolerance * distribution.std())


@pytest.mark.parametrize("case", ref.TAME)
def test_exact_posteriors(case):
    fit = nl.nested_laplace(case())
    ref.assert_exact(fit, case.__name__)
    assert fit.diagnostics().reliability == "reliable"
    assert fit.converged.all()
    cells = fit.weights.argsort()[[len(fit.weights) // 2, -1]]
    afresh = [fit.model.log_marginal(theta) for theta in fit.theta_grid[cells]]
    np.testing.assert_allclose(fit.log_marginal[cells], afresh, atol=1e-3)


def test_even_grid_is_tulpa():
    want = json.loads((ref.DATA / "fixed_grid.json").read_text())
    fit = nl.nested_laplace(ref.periodic_ar1(100), grid=5, control=PLAIN)
    np.testing.assert_allclose(fit.theta_grid, want["theta_grid"], atol=1e-12)
    np.testing.assert_allclose(fit.weights, want["weights"], atol=1e-5)
    np.testing.assert_allclose(fit.theta_mean, want["theta_mean"], atol=1e-5)
    assert fit.diagnostics().inner_skew_max == pytest.approx(-want["inner_skew"], abs=1e-4)
    again = nl.nested_laplace(fit.model, grid=fit.theta_grid, control=PLAIN)
    np.testing.assert_array_equal(again.weights, fit.weights)


def test_even_grid_without_bounds_spans_two_either_side_of_the_start():
    grid = nl.nested_laplace(ref.periodic_ar1(bounds=None), grid=5).theta_grid
    np.testing.assert_allclose(grid[[0, -1]], np.add([0, np.arctanh(0.3)], [[-2], [2]]))


def tolerance(dim):
    """A lattice's error, or three Monte Carlo errors of a tail quantile at an ESS of 3,000."""
    return 0.06 if dim <= 3 else 0.15


MARGINS = [stats.loggamma(1), stats.norm(5, 0.01), stats.gumbel_r(-3, 2), stats.logistic(0, 30)]


@pytest.mark.parametrize("dim", [1, 2, 3, 4, 12])
def test_skewed_margins_and_evidence(dim):
    margins = (MARGINS * 3)[:dim]

    def log_prior(theta):
        z = (np.resize(theta, 12).reshape(3, 4) - [0, 5, -3, 0]) / [1, 0.01, -2, 30]
        logs = z - np.exp(z) - np.log([1, 1, 2, 1])
        logs[:, 1] = -0.5 * z[:, 1] ** 2 - np.log(0.01 * np.sqrt(2 * np.pi))
        logs[:, 3] = -abs(z[:, 3]) - 2 * np.log1p(np.exp(-abs(z[:, 3]))) - np.log(30)
        return logs.ravel()[:dim].sum()

    fit = nl.nested_laplace(prior_only(log_prior, np.zeros(dim)))
    for row, margin in zip(fit.summary().values, margins, strict=True):
        assert_summary(row, margin, tolerance(dim))
    evidence = stats.norm(0, np.sqrt(2)).logpdf([0.3, -1, 2]).sum()
    assert fit.log_evidence == pytest.approx(evidence, abs=0.02)
    assert fit.diagnostics().pareto_k_band == "good"


@pytest.mark.parametrize("dim", [2, 5])
def test_a_curved_ridge(dim):
    def log_prior(t):
        return -0.5 * (t[0] ** 2 + 4 * (t[1] - 0.4 * t[0] ** 2) ** 2 + t[2:] @ t[2:])

    fit = nl.nested_laplace(prior_only(log_prior, np.ones(dim)))
    assert_summary(fit.summary().values[0], stats.norm(), tolerance(dim))
    straight = fit.derived(lambda t: {"rest": t[1] - 0.4 * t[0] ** 2}).loc["rest"]
    assert_summary(straight, stats.norm(0, 0.5), tolerance(dim))


@pytest.mark.parametrize("bounds", [(0, np.inf), (-np.inf, -1), (-0.2, 0.1), (2, 9), (-1e6, 1e6)])
def test_bounds_are_walls(bounds):
    model = prior_only(ref.normal_prior, [np.clip(0, *bounds)], bounds=([bounds[0]], [bounds[1]]))
    fit = nl.nested_laplace(model)
    assert_summary(fit.summary().values[0], stats.truncnorm(*bounds), 0.02)
    assert bounds[0] <= fit.theta_grid.min() <= fit.theta_grid.max() <= bounds[1]
    assert nl.laplace(model).mode_theta[0] == pytest.approx(np.clip(0, *bounds), abs=0.01)


@pytest.mark.parametrize("dim", [1, 2, 4])
@pytest.mark.parametrize("edge", [-0.5, 0.5])
def test_a_prior_that_ends_without_bounds(dim, edge):
    def log_prior(t):
        return -0.5 * t @ t if t[0] > edge else -np.inf

    fit = nl.nested_laplace(prior_only(log_prior, np.full(dim, 1.0)))
    assert_summary(fit.summary().values[0], stats.truncnorm(edge, np.inf), tolerance(dim))


@pytest.mark.parametrize("start", [0.0, 8.0])
@pytest.mark.parametrize("n", [10, 20])
def test_both_modes_are_found_from_either(start, n):
    y = np.resize([2.2, -2.2], n) * (1 if n == 10 else 0.845)

    def log_prior(t):
        return t[0] - 5e-5 * np.exp(t[0])

    block = nl.tgmrf(lambda t: np.exp(t[0]) * sparse.eye_array(n), log_prior, [start])
    fit = nl.nested_laplace(nl.Model(y, None, block, family=NOISE))
    t = np.linspace(-8, 14, 4401)
    logs = stats.norm(0, np.sqrt(1 + np.exp(-t[:, None]))).logpdf(y).sum(axis=1) + log_prior([t])
    want = special.softmax(logs)[t < 3].sum()
    assert n > 10 or want == pytest.approx(0.647, abs=1e-3)
    assert fit.derived(lambda t: t[0] < 3)["mean"].item() == pytest.approx(want, abs=0.005)


def test_both_modes_with_a_built_in_block():
    block = nl.iid(range(10), sd_prior=OnPrecision(Gamma(1, 5e-5)))
    fit = nl.fit(nl.Model([2.2, -2.2] * 5, None, block, family=NOISE))
    assert fit.derived(lambda t: -2 * t[0] < 3)["mean"].item() == pytest.approx(0.647, abs=0.005)


def test_a_block_without_data_keeps_its_prior():
    block = nl.iid(range(6), sd_prior=PCSd(1, 0.01), name="g")
    fit = nl.fit(nl.Model([np.nan] * 6, None, block, family=NOISE))
    assert fit.summary().loc["g.sd", "mean"] == pytest.approx(0.2171, abs=5e-4)
    assert fit.summary().loc["g.sd", "q97.5"] == pytest.approx(0.8010, abs=4e-3)
    assert fit.diagnostics().uninformed == fit.theta_names
    assert "Not informed by the data" in str(fit)
    assert (fit.convergence_status().flat, fit.convergence_status().status) == (True, "yellow")


@pytest.mark.parametrize("mode", ["auto", "nested_laplace", "laplace"])
def test_an_improper_axis_is_named(mode):
    y, eye = 0.5 * np.random.default_rng(0).normal(size=30), sparse.eye_array(30)
    shapes = {
        "a falls": (lambda t: np.exp(-2 * t[0]) * eye, lambda t: -(t[1] ** 2)),
        "b (falls|rises)": (lambda t: np.exp(-2 * t[0]) * eye, lambda t: -(t[0] ** 2)),
        "a \\w+ and b": (lambda t: np.exp(t[0] - t[1]) * eye, lambda t: -((t[0] - t[1]) ** 2)),
    }
    for name, (Q, prior) in shapes.items():
        model = nl.Model(y, None, nl.tgmrf(Q, prior, {"a": 0.0, "b": 0.0}), family=NOISE)
        with pytest.raises(nl.FitError, match=f"improper.* {name}"):
            nl.fit(model, mode=mode)


@pytest.mark.parametrize(
    ("prior", "init", "bounds"),
    [
        (stats.norm(1e4, 4000), 9000, None),
        (stats.expon(0, 2e4), 1, ([0], [np.inf])),
        (stats.uniform(0, 1000), 1, ([0], [1000])),
        (stats.uniform(0, 1e-3), 1e-4, ([0], [np.inf])),
        (stats.gamma(20, 0, 5e-6), 1e-4, ([0], [np.inf])),
    ],
)
def test_theta_on_a_natural_scale(prior, init, bounds):
    model = prior_only(lambda t: prior.logpdf(t[0]), [init], bounds=bounds)
    assert_summary(nl.nested_laplace(model).summary().values[0], prior, 0.06)


def test_the_mode_and_curvature_of_a_tiny_theta():
    prior = stats.gamma(21, 0, 5e-6)
    fit = nl.laplace(prior_only(lambda t: prior.logpdf(t[0]), [2e-4], bounds=([0], [np.inf])))
    assert (*fit.mode_theta, *fit.theta_sd) == pytest.approx((1e-4, 1e-4 / 20**0.5), rel=0.02)


def test_a_posterior_cut_off_by_overflow_is_an_error():
    def Q(t):
        return np.exp(-2 * t[0]) * sparse.eye_array(3)

    block = nl.tgmrf(Q, lambda t: -0.5 * (t[0] / 1000) ** 2, [0.0])
    with pytest.raises(nl.FitError, match="overflows"):
        nl.fit(nl.Model([0.1, -0.2, 0.1], None, block, family=NOISE))


def test_a_huge_even_grid_is_refused_with_its_count():
    with pytest.raises(nl.ModelError, match="244140625"):
        nl.nested_laplace(prior_only(ref.normal_prior, np.zeros(12)), grid=5)


def test_infeasible_cells_are_counted_and_have_no_weight():
    block = nl.tgmrf(lambda t: t[0] * sparse.eye_array(3), ref.normal_prior, [1.0])
    model = nl.Model([0.3, -1, 2], None, block, family=NOISE)
    fit = nl.nested_laplace(model, grid=[-1, 0.5, 1, 1.5, 2])
    assert (fit.weights[0], fit.log_marginal[0], fit.diagnostics().n_infeasible) == (0, -np.inf, 1)
    with pytest.raises(nl.FitError, match=r"theta_1 = -1\.0"):
        nl.nested_laplace(model, grid=[-1, -2])


@pytest.mark.parametrize("grid", ["auto", 3])
def test_a_solve_that_matters_and_does_not_converge_is_an_error(grid):
    with pytest.raises(nl.FitError, match=r"did not converge at theta = \(log_sigma"):
        nl.nested_laplace(ref.periodic_ar1(), grid=grid, control=nl.Control(max_iter=1))


def test_the_correction_mends_the_evidence():
    y = np.random.default_rng(1).poisson(np.exp(np.linspace(-1, 1.5, 200)))
    model = nl.Model(y, None, nl.iid(range(200), sd_prior=Exponential(1)), family="poisson")
    z, w = np.polynomial.hermite_e.hermegauss(120)
    sd = np.linspace(0.4, 1.5, 300)
    terms = stats.poisson.pmf(y[:, None, None], np.exp(sd[:, None] * z)) @ (w / w.sum())
    logs = np.log(terms).sum(axis=0) - sd
    want = logs.max() + np.log(integrate.trapezoid(np.exp(logs - logs.max()), sd))
    errors = [nl.nested_laplace(model, control=c).log_evidence - want for c in (None, PLAIN)]
    assert abs(errors[0]) < 0.4 * abs(errors[1])


def test_laplace_finds_the_mode_of_the_log_marginal():
    model = ref.periodic_ar1()
    mode = nl.laplace(model).mode_theta
    for step in 0.01 * np.vstack([np.eye(2), -np.eye(2)]):
        assert model.log_marginal(mode + step) < model.log_marginal(mode)


def test_a_missing_count_is_predicted():
    model = nl.Model([3, np.nan, 5, 4], ref.ones(4), family="poisson", beta_prior=Normal(0, 10))
    np.testing.assert_allclose(nl.fit(model).predict()["mean"], [3.9955] * 4, atol=1e-3)


def test_equal_counts_fit_a_negative_binomial():
    fit = nl.fit(nl.Model([4] * 20, ref.ones(20), family="negative_binomial"))
    # The default prior is centred at the pooled count, so only the spread tests the likelihood.
    eta, log_phi = np.meshgrid(np.linspace(0, 3, 301), np.linspace(-4, 13, 341))
    phi, mean = np.exp(log_phi), np.exp(eta)
    log_p = 20 * stats.nbinom.logpmf(4, phi, phi / (phi + mean)) + stats.norm.logpdf(
        log_phi, 1, 2.5
    )
    weights = special.softmax(log_p)
    sd = np.sqrt((weights * mean**2).sum() - (weights * mean).sum() ** 2)
    assert fit.predict()["sd"].iloc[0] == pytest.approx(sd, rel=0.03)


@pytest.mark.parametrize(
    "call",
    [
        lambda m: nl.fit(m, mode="inla"),
        lambda m: nl.fit(m, seed=-1),
        lambda m: nl.fit(m, control={"tol": 1e-3}),
        lambda m: nl.fit(m, {"y": [1]}),
        lambda m: nl.fit("y ~ 1"),
        lambda m: nl.nested_laplace(m, grid=0),
        lambda m: nl.nested_laplace(m, grid=2.5),
        lambda m: nl.nested_laplace(m, grid=np.zeros((4, 3))),
        lambda m: nl.nested_laplace(m, control=nl.Control(skew_idx=[999])),
        lambda m: nl.laplace(m, theta=[0.0, np.nan]),
        lambda m: nl.laplace(m).latent("other"),
        lambda m: nl.laplace(m).draws(10**9),
        lambda m: nl.laplace(m).predict(scale="log"),
        lambda m: nl.laplace(m).diagnostics(["other"]),
        lambda m: nl.Control(n_threads=0),
        lambda m: nl.Control(tol=0),
    ],
)
def test_bad_arguments_are_model_errors(call):
    with pytest.raises(nl.ModelError):
        call(ref.periodic_ar1())


def test_an_unknown_keyword_is_an_error():
    with pytest.raises(TypeError, match="gird"):
        nl.fit(ref.periodic_ar1(), gird=5)


def test_draws_have_the_skewness_of_the_posterior():
    y, b = np.array([1, 0, 2, 1, 3]), np.linspace(-6, 4, 2001)
    model = nl.Model(y, np.ones(5), family="poisson", beta_prior=nl.priors.Normal(0, 10))
    mass = np.cumsum(special.softmax(y.sum() * b - 5 * np.exp(b) - b**2 / 200))
    drawn = nl.nested_laplace(model).draws(100_000)[model.coef_names[0]]
    levels = [0.025, 0.5, 0.975]
    error = np.quantile(drawn, levels) - np.interp(levels, mass, b)
    assert np.abs(error).max() < 0.12 * drawn.std()


def test_a_derived_indicator_has_quantiles_of_zero_or_one():
    fit = nl.nested_laplace(ref.cbpp())
    found = fit.derived(lambda theta: theta[0] > fit.theta_mean[0] - fit.theta_sd[0]).iloc[0]
    assert 0.75 < found["mean"] < 0.95 and found.iloc[2:].tolist() == [0, 1, 1]
