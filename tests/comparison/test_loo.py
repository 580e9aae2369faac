"""Leave-out scores against refits, closed forms and quadrature."""

import warnings

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Fixed, Normal
from scipy import signal, special, stats

pytestmark = pytest.mark.filterwarnings("error")
QUICK = nl.Control(diagnose_k=False, diagnose_skew=False, n_threads=1)


def cbpp(data=None, **options):
    return nl.fit(
        "incidence ~ C(period) + (1 | herd)",
        nl.datasets.cbpp().data if data is None else data,
        family="binomial",
        n_trials="size",
        beta_prior=Normal(0, 3),
        priors={"herd.sd": nl.priors.Exponential(1)},
        **options,
    )


def sids(data=None, **options):
    return nl.fit(
        "deaths ~ nonwhite + offset(log(expected)) + bym2(county, graph=graph)",
        nl.datasets.nc_sids().data if data is None else data,
        family="poisson",
        context={"graph": nl.datasets.nc_sids().graph},
        beta_prior=Normal(0, 3),
        priors={"county.sd": nl.priors.Exponential(1)},
        **options,
    )


def refitted(fitter, data, response, groups, log_pmf, draws=2000):
    """Fits without each group, and averages its likelihood over that fit's draws."""
    terms = []
    for group in pd.unique(groups):
        out = np.asarray(groups == group)
        rest = data.assign(**{response: data[response].mask(out)})
        fit = fitter(rest, mode="nested_laplace", control=QUICK)
        parts = fit.model.arms[0].family.parts
        eta = [fit.predict_draws(draws, data[out], "link", part=part, seed=0) for part in parts]
        logs = log_pmf(data[out], np.stack(eta, -1) if len(eta) > 1 else eta[0]).sum(axis=1)
        terms.append(special.logsumexp(logs) - np.log(draws))
    return np.array(terms)


def binomial(rows, eta):
    return stats.binom.logpmf(rows["incidence"], rows["size"], special.expit(eta))


def poisson(rows, eta):
    return stats.poisson.logpmf(rows["deaths"], np.exp(eta))


@pytest.fixture(scope="module")
def cbpp_terms():
    data = nl.datasets.cbpp().data
    return refitted(cbpp, data, "incidence", data.index, binomial)


@pytest.fixture(scope="module")
def sids_terms():
    data = nl.datasets.nc_sids().data
    return refitted(sids, data, "deaths", data.index, poisson, 1000)


MODES = ["nested_laplace", "exact"]


@pytest.mark.parametrize("mode", [*MODES, "imh", "smc"])
def test_cbpp_matches_refits(cbpp_terms, mode):
    found = cbpp(mode=mode).loo()
    assert abs(found.elpd - cbpp_terms.sum()) < 1
    assert np.abs(found.pointwise.elpd - cbpp_terms).max() < 0.4
    assert found.se == pytest.approx(np.sqrt(56) * cbpp_terms.std(ddof=1), rel=0.05)


@pytest.mark.parametrize("mode", MODES)
def test_sids_matches_refits_where_importance_sampling_fails(sids_terms, mode):
    found = sids(mode=mode).loo()
    assert abs(found.elpd - sids_terms.sum()) < 1
    assert (found.pareto_k > 0.5).any() and "psis" not in set(found.pointwise.method)


@pytest.mark.parametrize("mode", MODES)
def test_whole_herds_match_refits(mode):
    data = nl.datasets.cbpp().data
    expected = refitted(cbpp, data, "incidence", data.herd, binomial, 8000)
    fit = cbpp(mode=mode)
    found = fit.loo(data.herd)
    assert list(found.pointwise.index) == list(data.herd.unique())
    assert abs(found.elpd - expected.sum()) < 0.6
    assert fit.loo("herd").elpd == found.elpd


def gaussian_case(seed, n=40, levels=8, noise=0.5):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=n), rng.integers(levels, size=n) if levels < n else np.arange(n)
    X = np.column_stack([np.ones(n), x])
    covariance = 4 * X @ X.T + 1.5**2 * (g[:, None] == g) + noise**2 * np.eye(n)
    y = rng.multivariate_normal(np.zeros(n), covariance)
    family = nl.families.Gaussian(Fixed(noise))
    block = nl.iid(g, sd_prior=Fixed(1.5), name="g")
    return nl.Model(y, X, block, family=family, beta_prior=Normal(0, 2)), y, covariance, g


def conditional(y, covariance, groups):
    def log_density(kept):
        return stats.multivariate_normal.logpdf(y[kept], cov=covariance[np.ix_(kept, kept)])

    return [log_density(groups == groups) - log_density(groups != g) for g in pd.unique(groups)]


@pytest.mark.parametrize(("levels", "noise"), [(8, 0.5), (40, 0.5), (40, 0.05)])
def test_gaussian_closed_forms(levels, noise):
    model, y, covariance, g = gaussian_case(levels, levels=levels, noise=noise)
    fit = nl.fit(model)
    for groups in (np.arange(40), g, np.arange(40) % 3):
        found = fit.loo(groups).pointwise.elpd
        np.testing.assert_allclose(found, conditional(y, covariance, groups), atol=1e-5)
    expected = conditional(y, covariance, np.arange(40))
    np.testing.assert_allclose(fit.loo().pointwise.elpd, expected, atol=1e-5)
    precision = np.linalg.inv(covariance)
    scores = precision @ y / np.sqrt(np.diag(precision))
    np.testing.assert_allclose(fit.pit(), special.ndtr(scores), atol=2e-3)
    np.testing.assert_allclose(fit.residuals(), scores, atol=0.02)


def test_groups_of_high_rank_are_refitted():
    model, y, covariance, _ = gaussian_case(1, n=400, levels=400)
    fit, folds = nl.fit(model), np.arange(400) % 2
    found = fit.loo(folds).pointwise
    assert set(found.method) == {"refit"}
    np.testing.assert_allclose(found.elpd, conditional(y, covariance, folds), atol=1e-5)
    with pytest.warns(nl.ReliabilityWarning, match="raise max_refits"):
        assert fit.loo(folds, max_refits=0).n_unreliable == 2


def test_waic_closed_form():
    model, y, covariance, _ = gaussian_case(3, n=60, levels=2)
    signal = covariance - 0.25 * np.eye(60)
    gain = signal @ np.linalg.inv(covariance)
    residual, variance = y - gain @ y, np.diag(signal - gain @ signal)
    p = (variance**2 / 2 + residual**2 * variance) / 0.25**2
    fitted = stats.norm.logpdf(residual, scale=np.sqrt(0.25 + variance))
    with warnings.catch_warnings(action="ignore", category=nl.ReliabilityWarning):
        found = nl.fit(model).waic()
    assert found.p == pytest.approx(p.sum(), rel=0.01)
    assert found.elpd == pytest.approx((fitted - p).sum(), abs=0.03)


def test_waic_warns_when_each_row_has_its_own_effect():
    with pytest.warns(nl.ReliabilityWarning, match="use loo"):
        sids().waic()


def test_the_score_of_an_unreliable_fit_says_so():
    data = nl.datasets.toenail().data
    fit = nl.fit("severe ~ time + (1 | patient)", data, family="binomial", mode="nested_laplace")
    with pytest.warns(nl.ReliabilityWarning, match="the fit itself is unreliable"):
        fit.loo()


def marginal_terms(fit, eta, y, groups, left_out):
    """Leave-out scores from draws of the rest, with each group's effect summed on a fine grid."""
    z, draws = np.linspace(-7, 7, 141), fit.draws(500)
    sums, inverse = (np.arange(groups.max() + 1)[:, None] == groups), []
    for own, sd in zip(eta(draws), draws["g.sd"], strict=True):
        logs = -np.logaddexp(0, (1 - 2 * y)[:, None] * (own[:, None] + sd * z))
        whole = sums @ logs - z**2 / 2
        rest = -(z[None] ** 2) / 2 if left_out == "groups" else whole[groups] - logs
        whole = whole if left_out == "groups" else whole[groups]
        inverse.append(special.logsumexp(rest, axis=1) - special.logsumexp(whole, axis=1))
    return np.log(len(inverse)) - special.logsumexp(inverse, axis=0)


@pytest.mark.parametrize("left_out", ["rows", "groups"])
def test_binary_pairs_under_a_wide_effect_match_integration(left_out):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(100), 2)
    x = rng.normal(size=200)
    y = rng.binomial(1, special.expit(x + 3 * rng.normal(size=100)[g]))
    fit = nl.fit(
        "y ~ x + (1 | g)", pd.DataFrame({"y": y, "x": x, "g": g}), family="binomial", mode="exact"
    )
    expected = marginal_terms(
        fit, lambda d: d["Intercept"][:, None] + d["x"][:, None] * x, y, g, left_out
    )
    found = fit.loo("g" if left_out == "groups" else None)
    assert np.abs(found.pointwise.elpd - expected).max() < 0.06
    assert abs(found.elpd - expected.sum()) < 0.5


@pytest.mark.parametrize(
    ("family", "groups", "each", "intercept", "sd"),
    [("bernoulli", 300, 10, 0, 1), ("poisson", 600, 5, -2, 1.2), ("bernoulli", 1000, 3, -1, 2.5)],
)
def test_three_thousand_rows_in_groups_match_quadrature(family, groups, each, intercept, sd):
    rng, g, z = (
        np.random.default_rng(0),
        np.repeat(np.arange(groups), each),
        np.linspace(-8, 8, 161),
    )
    known = intercept + 0.5 * rng.normal(size=len(g))
    eta, nodes = known + sd * rng.normal(size=groups)[g], known[:, None] + sd * z
    if family == "poisson":
        y = rng.poisson(np.exp(eta))
        rows = stats.poisson.logpmf(y[:, None], np.exp(nodes))
    else:
        y = rng.binomial(1, special.expit(eta))
        rows = special.log_expit((2 * y[:, None] - 1) * nodes)
    by_group = rows.reshape(groups, each, -1).sum(1) + special.log_softmax(-(z**2) / 2)
    whole, data = by_group[g], {"y": y, "g": g, "known": known}
    options = {"family": family, "priors": {"g.sd": Fixed(sd)}, "mode": "laplace"}
    fit, evidence = (
        nl.fit("y ~ 0 + offset(known) + (1 | g)", data, **options),
        special.logsumexp(whole, 1),
    )
    with warnings.catch_warnings(action="ignore", category=nl.ReliabilityWarning):
        alone, together, folds = fit.loo(), fit.loo("g"), fit.loo(g % 50)
    assert folds.elpd == pytest.approx(special.logsumexp(by_group, 1).sum(), abs=0.1)
    assert alone.elpd == pytest.approx(
        (evidence - special.logsumexp(whole - rows, 1)).sum(), abs=0.1
    )
    assert together.elpd == pytest.approx(special.logsumexp(by_group, 1).sum(), abs=0.1)
    fitted = special.logsumexp(whole + rows, 1) - evidence
    assert alone.elpd + alone.p == pytest.approx(fitted.sum(), abs=0.1)
    mean = np.exp(nodes) if family == "poisson" else special.expit(nodes)
    expected = (special.softmax(whole - rows, 1) * mean).sum(1)
    assert (np.abs(alone.predictions["mean"] - expected) < 0.1 * alone.predictions.sd).all()


def test_sparse_counts_on_an_autoregression_match_the_forward_and_backward_sums():
    """Without the skewness of its neighbours, an event's score is off by up to 0.3."""
    rng, n, z = np.random.default_rng(0), 1000, np.linspace(-6, 6, 61)
    field = signal.lfilter([0.8], [1, -0.6], rng.normal(size=n))
    y = rng.poisson(np.exp(1.5 * field - 2))
    rows, step = (
        stats.poisson.pmf(y[:, None], np.exp(1.5 * z - 2)),
        stats.norm.pdf(z, 0.6 * z[:, None], 0.8),
    )
    before, after = np.tile(stats.norm.pdf(z), (n, 1)), np.ones_like(rows)
    for t in range(1, n):
        before[t] = before[t - 1] * rows[t - 1] @ step / (before[t - 1] @ rows[t - 1])
        after[-t - 1] = step @ (after[-t] * rows[-t]) / (after[-t] @ rows[-t])
    expected = np.log((before * after * rows).sum(1) / (before * after).sum(1))
    priors = {"Intercept": Fixed(-2), "t.sd": Fixed(1.5), "t.rho": Fixed(0.6)}
    fit = nl.fit("y ~ ar1(t)", {"y": y, "t": range(n)}, family="poisson", priors=priors, mode="ep")
    errors = fit.loo().pointwise.elpd - expected
    assert errors.abs().max() < 0.08 and abs(errors.sum()) < 0.6


@pytest.mark.parametrize(("n", "levels", "folds"), [(40, 8, 8), (400, 400, 2)])
def test_held_out_predictions_match_closed_forms(n, levels, folds):
    model, y, covariance, g = gaussian_case(2, n, levels)
    found, prior = nl.fit(model).loo(g % folds).predictions, covariance - 0.25 * np.eye(n)
    for out in g % folds == np.arange(2)[:, None]:
        gain = np.linalg.solve(covariance[np.ix_(~out, ~out)], prior[~out][:, out]).T
        sd = np.sqrt(np.diag(prior[out][:, out] - gain @ prior[~out][:, out]))
        np.testing.assert_allclose(found[out][["mean", "sd"]].T, [gain @ y[~out], sd], atol=1e-5)


def test_counts_with_their_own_effects_match_quadrature():
    y = np.array([0, 0, 1, 2, 5, 40, np.nan])
    block = nl.iid(np.arange(7), sd_prior=Fixed(1.5))
    fit = nl.fit(nl.Model(y, None, block, family="poisson"), mode="nested_laplace")
    z = np.linspace(-9, 9, 4001)
    weights, rate = stats.norm.pdf(z) * (z[1] - z[0]), np.exp(1.5 * z)
    mass, top = (f(y[:6, None], rate) @ weights for f in (stats.poisson.pmf, stats.poisson.cdf))
    np.testing.assert_allclose(fit.loo().pointwise.elpd, np.log(mass), atol=3e-3)
    draws = np.array([fit.pit(seed=seed) for seed in range(30)])
    assert ((draws > top - mass - 2e-3) & (draws < top + 2e-3)).all()
    np.testing.assert_allclose(draws.mean(axis=0), top - mass / 2, atol=0.06)


def test_a_joint_model_with_a_scale_matches_dense_algebra():
    rng = np.random.default_rng(5)
    g, u = np.arange(30) % 10, rng.normal(size=10)
    y = np.concatenate([u[g], -2 * u[g]]) + rng.normal(size=60)
    family = nl.families.Gaussian(Fixed(1))
    arms = {
        name: nl.Model(own, None, nl.iid(g, sd_prior=Fixed(1), name="g"), family=family)
        for name, own in (("a", y[:30]), ("b", y[30:]))
    }
    fit = nl.fit(nl.joint(arms, scales={"b": {"g": Normal(-2, 0.5)}}))
    both, scales = np.tile(g, 2), np.linspace(-4.5, 0.5, 41)

    def evidence(kept):
        logs = []
        for scale in scales:
            load = np.repeat([1, scale], 30)
            cov = np.outer(load, load) * (both[:, None] == both) + np.eye(60)
            logs.append(stats.multivariate_normal.logpdf(y[kept], cov=cov[np.ix_(kept, kept)]))
        return special.logsumexp(logs + stats.norm.logpdf(scales, -2, 0.5))

    whole = evidence(both >= 0)
    expected = [whole - evidence(both != level) for level in range(10)]
    np.testing.assert_allclose(fit.loo("g").pointwise.elpd, expected, atol=0.03)
    assert fit.loo({"a": g, "b": g}).elpd == fit.loo("g").elpd
    terms = fit.loo().pointwise.elpd
    assert terms["b", 4] == pytest.approx(whole - evidence(np.arange(60) != 34), abs=0.01)
    np.testing.assert_allclose(fit.loo(arm="b").pointwise.elpd, terms["b"])


def test_a_coupled_family_matches_refits_and_is_calibrated():
    rng = np.random.default_rng(2)
    g, x = np.arange(240) % 12, rng.normal(size=240)
    y = rng.poisson(np.exp(1 + 0.3 * x + 0.5 * rng.normal(size=12)[g])) * (rng.random(240) > 0.3)
    data = pd.DataFrame({"y": y, "x": x, "g": g})

    def fitter(data, **options):
        family, priors = nl.families.ZeroInflatedPoisson(), {"g.sd": nl.priors.Exponential(1)}
        options |= {"family": family, "beta_prior": Normal(0, 2), "priors": priors}
        return nl.fit("y ~ x + (1 | g)", data, **options)

    def log_pmf(rows, eta):
        zero, y = special.expit(eta[..., 1]), rows.y.to_numpy()
        return np.log(zero * (y == 0) + (1 - zero) * stats.poisson.pmf(y, np.exp(eta[..., 0])))

    fit = fitter(data)
    expected = refitted(fitter, data, "y", data.g, log_pmf, 4000)
    np.testing.assert_allclose(fit.loo("g").pointwise.elpd, expected, atol=0.2)
    alone = fit.loo()
    np.testing.assert_allclose(fit.loo(data.index).pointwise.elpd, alone.pointwise.elpd, atol=0.01)
    assert stats.kstest(fit.pit(), "uniform").pvalue > 0.05


def test_pit_of_censored_times_is_uniform_and_a_wrong_family_is_not():
    rng = np.random.default_rng(4)
    time, limit = rng.weibull(2, 400), rng.uniform(0.2, 2, 400)
    ones = np.ones((400, 1))
    model = nl.Model(np.minimum(time, limit), ones, family="weibull", event=time < limit)
    assert stats.kstest(nl.fit(model).pit(), "uniform").pvalue > 0.05
    wrong = nl.Model(rng.negative_binomial(1, 0.1, 400), ones, family="poisson")
    assert stats.kstest(nl.fit(wrong).pit(), "uniform").pvalue < 1e-6


def test_compare_ranks_and_pairs():
    data = nl.datasets.cbpp().data
    flat = nl.fit("incidence ~ 1", data, family="binomial", n_trials="size")
    full = cbpp()
    table = nl.compare({"flat": flat, "full": full})
    gaps = flat.loo().pointwise.elpd - full.loo().pointwise.elpd
    assert list(table.index) == ["full", "flat"]
    assert list(table.elpd_diff) == pytest.approx([0, gaps.sum()])
    assert list(table.se_diff) == pytest.approx([0, np.sqrt(56 * gaps.var())])
    assert list(nl.compare([flat.loo(), full]).index) == [1, 0]
    assert nl.compare([flat, full], groups=data.herd).elpd[1] == full.loo("herd").elpd


def test_refusals():
    data, fit = nl.datasets.cbpp().data, cbpp()
    for other in (data[1:], data[::-1], data.assign(incidence=data.incidence // 2)):
        with pytest.raises(nl.ModelError, match="not fitted to the same data"):
            nl.compare([fit, cbpp(other)])
    for call, message in [
        (lambda: nl.compare([fit.loo(), fit.loo("herd")]), "one criterion"),
        (lambda: nl.compare(fit), "a list or a mapping"),
        (lambda: fit.loo("farm"), "pass the column"),
        (lambda: fit.loo([1, 2]), "2 labels"),
        (lambda: fit.loo(data.herd.mask(data.index == 3)), "groups"),
        (lambda: fit.loo(data.herd[::-1]), "indexes"),
    ]:
        with pytest.raises(nl.ModelError, match=message):
            call()
