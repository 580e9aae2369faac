"""Densities and derivatives of the built-in families, against SciPy and high-precision algebra."""

import math

import mpmath as mp
import numpy as np
import pytest
from nestlap import families as fam
from nestlap.priors import Fixed
from scipy import special, stats


def expit(x):
    return 1 / (1 + mp.exp(-x))


def ln_choose(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1) if k else 0


def ln_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def gaussian(y, eta, sigma):
    return -(((y - eta) / sigma) ** 2) / 2 - mp.log(sigma * mp.sqrt(2 * mp.pi))


def lognormal(y, eta, sigma):
    return gaussian(mp.log(y), eta, sigma) - mp.log(y)


def student(y, eta, sigma, nu):
    kernel = -(nu + 1) / 2 * mp.log1p(((y - eta) / sigma) ** 2 / nu)
    return kernel - ln_beta(nu / 2, mp.mpf(0.5)) - mp.log(sigma * mp.sqrt(nu))


def poisson(y, eta):
    return y * eta - mp.exp(eta) - mp.loggamma(y + 1)


def negative_binomial(y, eta, phi):
    odds = mp.exp(eta) / phi
    return ln_choose(y + phi - 1, y) - y * mp.log1p(1 / odds) - phi * mp.log1p(odds)


def binomial(ln_p, ln_q):
    return lambda y, eta: ln_choose(TRIALS, y) + y * ln_p(eta) + (TRIALS - y) * ln_q(eta)


def beta_binomial(y, eta, phi):
    a, b = phi * expit(eta), phi * expit(-eta)
    return ln_choose(TRIALS, y) + ln_beta(a + y, b + (TRIALS - y)) - ln_beta(a, b)


def beta(y, eta, phi):
    a, b = phi * expit(eta), phi * expit(-eta)
    return (a - 1) * mp.log(y) + (b - 1) * mp.log1p(-y) - ln_beta(a, b)


def gamma(y, eta, shape):
    x = shape * y * mp.exp(-eta)
    return shape * mp.log(x) - x - mp.log(y) - mp.loggamma(shape)


def weibull(y, eta, shape):
    hazard = (y * mp.exp(-eta)) ** shape
    return mp.log(shape * hazard / y) - hazard


def loglogistic(y, eta, shape):
    odds = (y * mp.exp(-eta)) ** shape
    return mp.log(shape * odds / y) - 2 * mp.log1p(odds)


def ordered_beta(y, eta, phi, cut, gap):
    if y in (0, 1):
        return mp.log(expit(eta - cut - gap) if y else expit(cut - eta))
    between = expit(eta - cut) * expit(cut + gap - eta) * -mp.expm1(-gap)
    return mp.log(between) + beta(y, eta, phi)


def truncated(base):
    return lambda y, eta, *own: base(y, eta, *own) - ln_1m_exp(base(mp.mpf(0), eta, *own))


def ln_1m_exp(x):
    return mp.log(-mp.expm1(x)) if x > -1000 else mp.mpf(0)


def inflated(base):
    def density(y, eta, zeta, *parameters):
        counted = mp.log(expit(-zeta)) + base(y, eta, *parameters)
        return counted if y else mp.log(expit(zeta) + mp.exp(max(counted, -5000)))

    return density


def hurdle(base, truncated=True):
    def density(y, eta, zeta, *parameters):
        if not y:
            return mp.log(expit(zeta))
        lost = ln_1m_exp(base(mp.mpf(0), eta, *parameters)) if truncated else 0
        return mp.log(expit(-zeta)) + base(y, eta, *parameters) - lost

    return density


TRIALS = 9
COUNTS, SUCCESSES = [0, 1, 3, 250], [0, 1, 4, 9]
POSITIVE, SHARES = [1e-5, 0.7, 300.0], [1e-9, 0.3, 0.999]
ETAS = [-300.0, -35.0, -17.0, -4.1, -3.9, -1.7, -1.5, 0.0, 0.6, 2.5, 6.0, 33.0, 300.0]
LOGIT = binomial(lambda x: mp.log(expit(x)), lambda x: mp.log(expit(-x)))
PROBIT = binomial(lambda x: mp.log(mp.ncdf(x)), lambda x: mp.log(mp.ncdf(-x)))
CLOGLOG = binomial(lambda x: ln_1m_exp(-mp.exp(x)), lambda x: -mp.exp(x))

SINGLE = [
    (fam.Gaussian(), gaussian, [-3.0, 0.2], [0.4]),
    (fam.LogNormal(), lognormal, POSITIVE, [1.7]),
    *[(fam.StudentT(), student, [-3.0, 0.2], [0.6, nu]) for nu in (0.8, 5.0, 1e12)],
    (fam.Poisson(), poisson, COUNTS, []),
    *[(fam.NegativeBinomial(), negative_binomial, COUNTS, [phi]) for phi in (1e-6, 2.5, 1e15)],
    (fam.Binomial(), LOGIT, SUCCESSES, []),
    (fam.Binomial("probit"), PROBIT, SUCCESSES, []),
    (fam.Binomial("cloglog"), CLOGLOG, SUCCESSES, []),
    *[(fam.BetaBinomial(), beta_binomial, SUCCESSES, [phi]) for phi in (1e-3, 30.0, 1e13)],
    *[(fam.Beta(), beta, SHARES, [phi]) for phi in (0.01, 8.0, 1e4)],
    *[(fam.Gamma(), gamma, POSITIVE, [shape]) for shape in (0.3, 40.0)],
    (fam.Weibull(), weibull, POSITIVE, [1.6]),
    (fam.Exponential(), lambda y, eta: weibull(y, eta, 1), POSITIVE, []),
    (fam.LogLogistic(), loglogistic, POSITIVE, [1.6]),
    (fam.TruncatedPoisson(), truncated(poisson), COUNTS[1:], []),
    (fam.TruncatedNegativeBinomial(), truncated(negative_binomial), COUNTS[1:], [0.7]),
    (
        fam.OrderedBeta(None, Fixed(-1), Fixed(2.5)),
        lambda y, eta, phi: ordered_beta(y, eta, phi, -1, mp.mpf(2.5)),
        [0.0, 0.3, 1.0],
        [8.0],
    ),
]
COUPLED = [
    (fam.ZeroInflatedPoisson(), inflated(poisson), COUNTS, []),
    (fam.ZeroInflatedNegativeBinomial(), inflated(negative_binomial), COUNTS, [1.3]),
    (fam.HurdlePoisson(), hurdle(poisson), COUNTS, []),
    (fam.HurdleNegativeBinomial(), hurdle(negative_binomial), COUNTS, [0.2]),
    (fam.HurdleNegativeBinomial(), hurdle(negative_binomial), COUNTS, [1e12]),
    (fam.HurdleBeta(), hurdle(beta, truncated=False), [0.0, *SHARES], [8.0]),
    (fam.HurdleGamma(), hurdle(gamma, truncated=False), [0.0, 0.7], [2.0]),
    (fam.HurdleLogNormal(), hurdle(lognormal, truncated=False), [0.0, 0.7], [2.0]),
    (fam.Occupancy(), lambda y, psi, p: inflated(LOGIT)(y, p, -psi), [0, 4], []),
]


def build(family, y, **columns):
    if isinstance(family, fam.Binomial | fam.BetaBinomial | fam.Occupancy):
        columns.setdefault("n_trials", TRIALS)
    return family.build(family.observe(y, **columns))


def describe(value):
    return getattr(value, "name", "")


@pytest.mark.parametrize(("family", "density", "ys", "parameters"), SINGLE, ids=describe)
def test_four_derivatives_hold_into_the_far_tails(family, density, ys, parameters):
    y, eta = (grid.ravel() for grid in np.meshgrid(ys, ETAS))
    likelihood, theta = build(family, y), np.log(parameters)
    _, slope, curvature = likelihood.evaluate(theta, eta)
    ours = [likelihood.pointwise(theta, eta), slope, -curvature, *likelihood.higher(theta, eta)]
    with mp.workdps(25):
        exact = [mp.mpf(p) for p in parameters]
        expected = [
            list(mp.diffs(lambda x, y=y: density(mp.mpf(y), x, *exact), mp.mpf(x), 4))
            for y, x in zip(y.tolist(), eta.tolist(), strict=True)
        ]
    with mp.workdps(60):
        for row, y_i, x in zip(expected, y.tolist(), eta.tolist(), strict=True):
            row[0] = density(mp.mpf(y_i), mp.mpf(x), *exact)
    np.testing.assert_allclose(np.transpose(ours), np.array(expected, float), 1e-9, 1e-10)


@pytest.mark.parametrize(("family", "density", "ys", "parameters"), COUPLED, ids=describe)
def test_coupled_gradients_and_hessians_hold_into_the_far_tails(family, density, ys, parameters):
    grids = np.meshgrid(ys, [-300.0, -19.0, -1.0, 2.0, 300.0], [-40.0, 0.4, 40.0])
    y, *predictors = (grid.ravel() for grid in grids)
    eta, likelihood, theta = np.column_stack(predictors), build(family, y), np.log(parameters)
    _, slope, curvature = likelihood.evaluate(theta, eta)
    ours = [likelihood.pointwise(theta, eta), slope.reshape(-1, 2), -curvature.reshape(-1, 4)]
    orders = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]
    with mp.workdps(160):
        exact = [mp.mpf(p) for p in parameters]
        expected = [
            [mp.diff(lambda a, b, y=y: density(mp.mpf(y), a, b, *exact), x, k) for k in orders]
            for y, x in zip(y.tolist(), eta.tolist(), strict=True)
        ]
    np.testing.assert_allclose(np.column_stack(ours), np.array(expected, float), 1e-9, 1e-10)
    assert likelihood.higher(theta, eta) is None


def scipy_twins(eta):
    mu, p = np.exp(eta), special.expit(eta)
    return [
        (fam.Gaussian(), [0.7], stats.norm(eta, 0.7)),
        (fam.StudentT(), [0.7, 6.0], stats.t(6, eta, 0.7)),
        (fam.LogNormal(), [0.7], stats.lognorm(0.7, scale=mu)),
        (fam.Gamma(), [2.5], stats.gamma(2.5, scale=mu / 2.5)),
        (fam.Weibull(), [1.4], stats.weibull_min(1.4, scale=mu)),
        (fam.Exponential(), [], stats.expon(scale=mu)),
        (fam.LogLogistic(), [7.0], stats.fisk(7, scale=mu)),
        (fam.Poisson(), [], stats.poisson(mu)),
        (fam.NegativeBinomial(), [2.5], stats.nbinom(2.5, 2.5 / (2.5 + mu))),
        (fam.Binomial(), [], stats.binom(TRIALS, p)),
        (fam.Binomial("probit"), [], stats.binom(TRIALS, stats.norm.cdf(eta))),
        (fam.Binomial("cloglog"), [], stats.binom(TRIALS, 1 - np.exp(-mu))),
        (fam.BetaBinomial(), [4.0], stats.betabinom(TRIALS, 4 * p, 4 * (1 - p))),
        (fam.Beta(), [6.0], stats.beta(6 * p, 6 * (1 - p))),
    ]


ETA = np.linspace(-1.5, 1.5, 131)


@pytest.mark.parametrize(("family", "parameters", "twin"), scipy_twins(ETA), ids=describe)
def test_density_mean_cdf_and_draws_match_scipy(family, parameters, twin):
    rng, theta = np.random.default_rng(1), np.log(parameters)
    trials = np.full(len(ETA), 9.0) if "binomial" in family.name and family.link != "log" else None
    y = family.sample(rng, ETA, theta, trials)
    response = family.observe(y, n_trials=trials)
    expected = twin.logpmf(y) if family.discrete else twin.logpdf(y)
    np.testing.assert_allclose(family.build(response).pointwise(theta, ETA), expected, 1e-10)
    np.testing.assert_allclose(family.cdf(response, ETA, theta), twin.cdf(y), 1e-9)
    below = fam.Response(y - 1, trials)
    if family.discrete:
        np.testing.assert_allclose(family.cdf(below, ETA, theta), twin.cdf(y - 1), 1e-9)
    per_trial = twin.mean() / (1 if trials is None else trials)
    np.testing.assert_allclose(family.mean(ETA, theta), per_trial, 1e-10, 1e-14)
    draws = family.sample(rng, np.tile(ETA, (200, 1)), theta, trials)
    standard = (draws - twin.mean()) / twin.std()
    for centred in (standard, standard**2 - 1):
        assert abs(centred.mean()) < 4.5 * centred.std() / np.sqrt(centred.size)


@pytest.mark.parametrize(("family", "density", "ys", "parameters"), COUPLED[:5], ids=describe)
def test_coupled_counts_agree_with_their_own_probabilities(family, density, ys, parameters):
    y, theta, pair = np.arange(600.0), np.log(parameters), [0.4, -0.8]
    eta = np.tile(pair, (len(y), 1))
    mass = np.exp(build(family, y).pointwise(theta, eta))
    np.testing.assert_allclose(family.cdf(fam.Response(y), eta, theta), mass.cumsum(), 1e-9)
    np.testing.assert_allclose(family.mean(eta, theta), mass @ y, 1e-9)
    draws = family.sample(np.random.default_rng(2), np.tile(pair, (40, 1000, 1)), theta)
    shares = np.bincount(draws.astype(int).ravel())[:6] / draws.size
    assert np.all(abs(shares - mass[:6]) < 4.5 * np.sqrt(mass[:6] / draws.size))


def test_hurdle_beta_mixes_a_zero_with_a_beta():
    family, theta, eta = fam.HurdleBeta(Fixed(6)), np.empty(0), np.zeros((20_000, 2))
    draws = family.sample(np.random.default_rng(3), eta, theta)
    assert abs((draws == 0).mean() - 0.5) < 0.016
    assert stats.kstest(draws[draws > 0], stats.beta(3, 3).cdf).pvalue > 1e-3
    expected = 0.5 + 0.5 * stats.beta(3, 3).cdf(draws)
    np.testing.assert_allclose(family.cdf(family.observe(draws), eta, theta), expected)
    np.testing.assert_allclose(family.mean(eta, theta), 0.25)


@pytest.mark.parametrize(("family", "_", "ys", "parameters"), SINGLE + COUPLED, ids=describe)
def test_weights_multiply_and_totals_add_up(family, _, ys, parameters):
    rng, theta, n = np.random.default_rng(4), np.log(parameters), 131
    y, eta = rng.choice(ys, n), rng.normal(size=(n, family.width))
    weights = rng.choice([0, 0.5, 3], n)
    plain, weighted = build(family, y), build(family, y, weights=weights)
    expected = weights * plain.pointwise(theta, eta)
    derivatives = plain.evaluate(theta, eta)[1:]
    eta[weights == 0] = 1e6
    total, *ours = weighted.evaluate(theta, eta)
    np.testing.assert_allclose(weighted.pointwise(theta, eta), expected, 1e-10, 1e-12)
    assert total == pytest.approx(expected.sum(), rel=1e-11)
    for got, unweighted in zip(ours, derivatives, strict=True):
        np.testing.assert_allclose(got.reshape(n, -1), weights[:, None] * unweighted.reshape(n, -1))


@pytest.mark.parametrize(("family", "_", "ys", "parameters"), SINGLE + COUPLED, ids=describe)
def test_wild_predictors_never_look_likely(family, _, ys, parameters):
    likelihood, theta = build(family, ys), np.log(parameters)
    shape = (len(ys), family.width)
    assert np.isnan(likelihood.evaluate(theta, np.full(shape, np.nan))[0])
    for wild in (-np.inf, -1e300, -1e4, 1e4, 1e300, np.inf):
        assert not likelihood.evaluate(theta, np.full(shape, wild))[0] > 0
    for wild in (-800.0, 800.0, np.nan):
        assert likelihood.evaluate(np.full(len(theta), wild), np.zeros(shape))[0] != np.inf


def test_a_censored_time_contributes_its_survival():
    y, event, eta = np.array([0.5, 2.0, 7.0]), np.array([1, 0, 0]), np.array([0.1, 0.3, 1.0])
    twin, theta = stats.weibull_min(1.4, scale=np.exp(eta)), np.log([1.4])
    likelihood = build(fam.Weibull(), y, event=event)
    expected = np.where(event, twin.logpdf(y), twin.logsf(y))
    np.testing.assert_allclose(likelihood.pointwise(theta, eta), expected)
    step = likelihood.pointwise(theta, eta + 1e-6) - likelihood.pointwise(theta, eta - 1e-6)
    np.testing.assert_allclose(likelihood.evaluate(theta, eta)[1], step / 2e-6, 1e-7)


def test_a_huge_phi_gives_the_poisson_density():
    likelihood = build(fam.NegativeBinomial(Fixed(1e15)), [3])
    assert likelihood.pointwise([], np.log([2.0]))[0] == pytest.approx(-1.712318, abs=1e-6)


def test_a_million_large_counts_keep_the_digits_of_their_total():
    rng = np.random.default_rng(5)
    y, eta = rng.poisson(1e6, 1000), np.log(1e6) + 1e-3 * rng.normal(size=1000)
    likelihood = build(fam.Poisson(), np.tile(y, 1000))
    total = likelihood.evaluate([], np.tile(eta, 1000))[0]
    assert abs(total - math.fsum(likelihood.pointwise([], np.tile(eta, 1000)))) < 1e-8
    with mp.workdps(40):
        exact = mp.fsum(poisson(int(k), mp.mpf(x)) for k, x in zip(y, eta, strict=True))
    assert abs(total / 1000 - float(exact)) < 1e-7
