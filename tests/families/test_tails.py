"""Tails, censored terms, predictors of parameters and the Tweedie series, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from nestlap import families as fam
from nestlap.priors import Fixed
from scipy import integrate, special, stats

NONE = np.empty(0)


def expit(x):
    return 1 / (1 + mp.exp(-x))


def incomplete_beta(a, b, x, rest):
    return mp.betainc(a, b, 0, x, regularized=True), mp.betainc(b, a, 0, rest, regularized=True)


def incomplete_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, mp.inf, regularized=True)


def gaussian(y, eta, sigma=0.5):
    return mp.ncdf(y, eta, sigma), mp.ncdf(-y, -eta, sigma)


def student(y, eta, sigma=0.5, nu=3):
    far = mp.betainc(nu / 2, 0.5, 0, nu / (nu + ((y - eta) / sigma) ** 2), regularized=True) / 2
    return (far, 1 - far) if y < eta else (1 - far, far)


def gamma(y, eta, shape=2.5):
    return incomplete_gamma(shape, shape * y * mp.exp(-eta))


def weibull(y, eta, shape=1.5):
    hazard = (y * mp.exp(-eta)) ** shape
    return -mp.expm1(-hazard), mp.exp(-hazard)


def loglogistic(y, eta):
    return expit(1.5 * (mp.log(y) - eta)), expit(1.5 * (eta - mp.log(y)))


def beta(y, eta):
    return incomplete_beta(8 * expit(eta), 8 * expit(-eta), y, 1 - y)


CONTINUOUS = [
    (fam.Gaussian(Fixed(0.5)), gaussian),
    (fam.LogNormal(Fixed(0.5)), lambda y, eta: gaussian(mp.log(y), eta)),
    (fam.StudentT(Fixed(0.5), Fixed(3)), student),
    (fam.Gamma(Fixed(2.5)), gamma),
    (fam.Weibull(Fixed(1.5)), weibull),
    (fam.LogLogistic(Fixed(1.5)), loglogistic),
    (fam.Beta(Fixed(8)), beta),
]


def between(tails, low, high, eta):
    (below, above), (under, over) = tails(mp.mpf(low), eta), tails(mp.mpf(high), eta)
    return under - below if under < above else above - over


def name(value):
    return getattr(value, "name", "")


@pytest.mark.parametrize(("family", "tails"), CONTINUOUS, ids=name)
def test_censored_and_late_terms_have_four_derivatives_far_into_the_tails(family, tails):
    low, high, entry = 0.25, 0.625, 0.125
    cases = [
        ({"y": low, "event": 0}, lambda x: tails(mp.mpf(low), x)[1]),
        ({"y": np.nan, "upper": high}, lambda x: tails(mp.mpf(high), x)[0]),
        (
            {"y": low, "upper": high, "entry": entry},
            lambda x: between(tails, low, high, x) / tails(mp.mpf(entry), x)[1],
        ),
    ]
    eta = np.array([-14.0, -1.25, 0.0, 30.0])
    for columns, probability in cases:
        given = {key: np.full(len(eta), value) for key, value in columns.items()}
        likelihood = family.build(family.observe(**given))
        _, slope, curvature = likelihood.evaluate(NONE, eta)
        ours = [likelihood.pointwise(NONE, eta), slope, -curvature, *likelihood.higher(NONE, eta)]
        with mp.workdps(20):
            exact = [list(mp.diffs(lambda x, p=probability: mp.log(p(x)), x, 4)) for x in eta]
        np.testing.assert_allclose(np.transpose(ours), np.array(exact, float), 1e-7, 1e-7)


def negative_binomial(phi):
    return lambda y, eta: incomplete_beta(
        phi, y + 1, expit(mp.log(phi) - eta), expit(eta - mp.log(phi))
    )


def poisson(y, eta):
    return incomplete_gamma(y + 1, mp.exp(eta))[::-1]


def truncated_poisson(y, eta):
    (below, above), kept = poisson(y, eta), -mp.expm1(-mp.exp(eta))
    return (below - mp.exp(-mp.exp(eta))) / kept, above / kept


@pytest.mark.parametrize(
    ("family", "tails", "ys"),
    [
        *[(*each, [1e-6, 0.3, 0.99]) for each in CONTINUOUS],
        (fam.Poisson(), poisson, [0, 3, 400]),
        (fam.TruncatedPoisson(), truncated_poisson, [1, 3, 400]),
        *[(fam.NegativeBinomial(Fixed(p)), negative_binomial(p), [0, 3, 400]) for p in (0.01, 40)],
        (
            fam.Binomial(),
            lambda y, x: incomplete_beta(50 - y, y + 1, expit(-x), expit(x)),
            [0, 20, 49],
        ),
    ],
    ids=name,
)
def test_both_tails_keep_their_digits(family, tails, ys):
    lowest = -12.0 if family.name == "beta" else -30.0  # Where one of its shapes is 5e-5.
    y, eta = (grid.ravel() for grid in np.meshgrid(ys, [lowest, -1.0, 1.0, 6.0, 12.0]))
    trials = np.full(len(y), 50.0) if family.name == "binomial" else None
    with mp.workdps(40):
        exact = [
            [mp.log(p) for p in tails(mp.mpf(a), mp.mpf(b))] for a, b in np.c_[y, eta].tolist()
        ]
    np.testing.assert_allclose(
        family.log_tails(y, eta, NONE, trials).T, np.array(exact, float), 1e-9, 1e-13
    )


@pytest.mark.parametrize("mean", [3.0, 1e4, 1e9])
def test_huge_shapes_give_the_poisson_tails(mean):
    y, eta = np.round(mean + mean**0.5 * np.array([-1.5, 0, 3])), np.full(3, np.log(mean))
    for family in (fam.Poisson(), fam.NegativeBinomial(Fixed(1e18))):
        np.testing.assert_allclose(
            family.cdf(fam.Response(y), eta, NONE), stats.poisson.cdf(y, mean), 2e-5
        )


def tweedie(y, mu, phi, power):
    """The log of the sum over the number of gamma pieces."""
    rate, shape = mu ** (2 - power) / (phi * (2 - power)), (2 - power) / (power - 1)
    scale, peak = phi * (power - 1) * mu ** (power - 1), y ** (2 - power) / (phi * (2 - power))
    reach = 10 * mp.sqrt(peak * (power - 1)) + 20
    pieces = range(max(1, int(peak - reach)), int(peak + reach))
    logs = [
        j * (mp.log(rate) + shape * mp.log(y / scale)) - mp.loggamma(j + 1) - mp.loggamma(j * shape)
        for j in pieces
    ]
    return mp.log(mp.fsum(map(mp.exp, logs))) - rate - y / scale - mp.log(y)


@pytest.mark.parametrize("power", [1.001, 1.05, 1.3, 1.6, 1.9, 1.999])
def test_the_tweedie_density_holds_over_its_range_of_powers(power):
    y, eta = np.array([1e-8, 0.02, 1.0, 37.0, 900.0]), np.array([2.0, -9.0, 0.1, 12.0, 6.0])
    for phi in (0.4, 30.0):
        family = fam.Tweedie(Fixed(phi), Fixed(power))
        with mp.workdps(30):
            exact = [
                tweedie(mp.mpf(a), mp.exp(b), mp.mpf(phi), mp.mpf(power))
                for a, b in np.c_[y, eta].tolist()
            ]
        ours = family.build(family.observe(y)).pointwise(NONE, eta)
        np.testing.assert_allclose(ours, np.array(exact, float), 1e-10, 1e-10)


@pytest.mark.parametrize(
    ("family", "top"),
    [
        (fam.Tweedie(Fixed(2), Fixed(1.3)), 200),
        (fam.Tweedie(Fixed(0.01), Fixed(1.45)), 4),
        (fam.OrderedBeta(Fixed(7), Fixed(-1), Fixed(3)), 1),
        (fam.HurdleGamma(Fixed(2)), 200),
    ],
    ids=name,
)
def test_mixed_families_integrate_to_their_cdf_mean_and_draws(family, top):
    def eta(n):
        return np.full((n, family.width), 0.5).squeeze(axis=1 if family.width == 1 else ())

    def density(y):
        return np.exp(family.build(family.observe([y])).pointwise(NONE, eta(1))[0])

    ends, at = [0.0, 1.0] if top == 1 else [0.0], np.array([0.0, 0.35, 0.5]) * min(top, 4)
    expected = [density(0) + (y and integrate.quad(density, 0, y)[0]) for y in at]
    np.testing.assert_allclose(family.cdf(fam.Response(at), eta(3), NONE), expected, 1e-6)
    mean = integrate.quad(lambda y: y * density(y), 0, top, points=at[1:])[0] + sum(
        y * density(y) for y in ends
    )
    assert family.mean(eta(1), NONE)[0] == pytest.approx(mean, rel=1e-6)
    rng = np.random.default_rng(0)
    draws = family.sample(rng, eta(5000), NONE)
    low, high = family.span(family.observe(draws), eta(5000), NONE)
    assert stats.kstest(rng.uniform(low, high), "uniform").pvalue > 1e-3


def test_a_rarely_positive_count_is_drawn_from_its_truncated_distribution():
    family, eta = fam.TruncatedNegativeBinomial(Fixed(0.01)), np.full(5000, -1.0)
    rng = np.random.default_rng(1)
    draws = family.sample(rng, eta, NONE)
    assert (
        stats.kstest(rng.uniform(*family.span(family.observe(draws), eta, NONE)), "uniform").pvalue
        > 1e-3
    )
    assert abs(draws.mean() - family.mean(eta, NONE)[0]) < 4.5 * draws.std() / 5000**0.5


def test_the_log_link_is_exact_below_its_knee_and_a_probability_beyond():
    family, eta = fam.Binomial("log"), np.array([-30, -1, -0.02, 0, 0.05, 4])
    likelihood = family.build(family.observe(np.full(6, 2), n_trials=5))
    values = likelihood.pointwise(NONE, eta)
    np.testing.assert_allclose(values[:3], stats.binom.logpmf(2, 5, np.exp(eta[:3])))
    np.testing.assert_allclose(values[:5], stats.binom.logpmf(2, 5, family.mean(eta[:5], NONE)))
    step = likelihood.pointwise(NONE, eta + 1e-7) - likelihood.pointwise(NONE, eta - 1e-7)
    np.testing.assert_allclose(likelihood.evaluate(NONE, eta)[1], step / 2e-7, 1e-5)


def ln_student(y, eta, log_sigma, log_nu):
    nu, z = mp.exp(log_nu), (y - eta) * mp.exp(-log_sigma)
    return (
        -(nu + 1) / 2 * mp.log1p(z * z / nu) - mp.log(mp.beta(nu / 2, 0.5)) - log_sigma - log_nu / 2
    )


def ln_inflated(y, eta, zeta, log_phi):
    phi, p = mp.exp(log_phi), expit(eta - log_phi)
    return mp.log(
        expit(zeta) * (y == 0) + expit(-zeta) * mp.binomial(y + phi - 1, y) * p**y * (1 - p) ** phi
    )


@pytest.mark.parametrize(
    ("family", "columns", "density"),
    [
        (fam.Gaussian(), {"precision": 4}, lambda y, x, s: mp.log(mp.npdf(y, x, mp.exp(s) / 2))),
        (fam.Gaussian(), {"event": 0}, lambda y, x, s: mp.log(gaussian(y, x, mp.exp(s))[1])),
        (fam.StudentT(), {}, ln_student),
        (fam.NegativeBinomial(), {}, lambda y, eta, log_phi: ln_inflated(y, eta, -200, log_phi)),
        (fam.ZeroInflatedNegativeBinomial(), {}, ln_inflated),
    ],
    ids=name,
)
def test_any_positive_parameter_can_have_a_predictor(family, columns, density):
    family = family.with_parts(family.optional_parts)
    y, m = np.array([0.0, 3.0, 40.0]), family.width
    eta = np.random.default_rng(2).normal(size=(3, m))
    likelihood = family.build(family.observe(y, **columns))
    _, slope, curvature = likelihood.evaluate(NONE, eta)
    ours = np.c_[likelihood.pointwise(NONE, eta), slope.reshape(3, m), -curvature.reshape(3, -1)]
    units = np.eye(m, dtype=int)
    orders = [0 * units[0], *units, *(a + b for a in units for b in units)]
    exact = [
        [mp.diff(lambda *x, y=one: density(y, *x), at, k.tolist()) for k in orders]
        for one, at in zip(y.tolist(), eta.tolist(), strict=True)
    ]
    np.testing.assert_allclose(ours, np.array(exact, float), 1e-7, 1e-8)


@pytest.mark.parametrize(
    ("link", "cdf"),
    [("logit", expit), ("probit", mp.ncdf), ("cloglog", lambda z: -mp.expm1(-mp.exp(z)))],
)
def test_an_ordinal_response_has_its_derivatives_at_any_gap(link, cdf):
    family = fam.Ordinal(link).with_categories("abc")
    y, x, gap = (g.ravel() for g in np.meshgrid([0, 1, 2], [-4, 0.3, 9], [1e-3, 2]))
    response = family.observe(y)
    likelihood, eta = family.for_columns(response, x[:, None], x).build(response), np.c_[x, gap]
    _, slope, curvature = likelihood.evaluate(NONE, eta)
    ours = np.c_[likelihood.pointwise(NONE, eta), slope.reshape(-1, 2), -curvature.reshape(-1, 4)]
    terms = [lambda x, g: cdf(-x), lambda x, g: cdf(-x) - cdf(-x - g), lambda x, g: 1 - cdf(-x)]
    orders = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]
    with mp.workdps(50):
        exact = [
            [mp.diff(lambda *p, k=k: mp.log(terms[k](*p)), at, order) for order in orders]
            for k, at in zip(y.astype(int), eta.tolist(), strict=True)
        ]
    np.testing.assert_allclose(ours, np.array(exact, float), 1e-7, 1e-8)


def test_a_categorical_response_is_a_softmax():
    family = fam.Categorical().with_categories("abc")
    y, eta = np.array([0, 1, 2]), np.array([[0.3, -1], [-800, 2], [900, 899]])
    likelihood = family.build(family.observe(y, weights=2))
    logs = special.log_softmax(np.c_[np.zeros(3), eta], axis=1)
    np.testing.assert_allclose(likelihood.pointwise(NONE, eta), 2 * logs[y, y])
    p, (_, slope, curvature) = np.exp(logs[:, 1:]), likelihood.evaluate(NONE, eta)
    np.testing.assert_allclose(slope, 2 * (np.eye(3)[:, 1:] - p).ravel())
    np.testing.assert_allclose(curvature, 2 * (p[:, None] * (np.eye(2) - p[..., None])).ravel())


@pytest.mark.parametrize("power", [1.1, 1.2001, 1.5, 1.99])
def test_the_tweedie_total_at_a_few_nodes_is_that_over_all_rows(power):
    rng, family = np.random.default_rng(3), fam.Tweedie(Fixed(0.7), Fixed(power))
    eta = rng.normal(size=3000)
    response = family.observe(family.sample(rng, eta, NONE), weights=rng.integers(3, size=3000))
    likelihood = family.build(response)
    total = likelihood.pointwise(NONE, eta).sum()
    assert likelihood.evaluate(NONE, eta)[0] == pytest.approx(total, abs=1e-7)
