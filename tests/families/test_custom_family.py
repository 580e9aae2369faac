"""Likelihoods written in Python."""

import pickle

import nestlap as nl
import numpy as np
import pytest
from closures import poisson
from nestlap import families as fam
from scipy import special, stats

COUNTS = np.array([0, 3, 1, 12, 0, 5.0])
ETA = np.linspace(-1, 2, 6)


def gaussian(y, eta, theta):
    precision = np.exp(-2 * theta[0])
    return stats.norm.logpdf(y, eta, np.exp(theta[0])), (y - eta) * precision, -precision


def standard_normal(theta):
    return stats.norm.logpdf(theta).sum()


def hurdle(y, eta, theta):
    """A hurdle Poisson on the total of the columns of y."""
    count, mu, zero = np.nansum(y, axis=1), np.exp(eta[:, 0]), special.expit(eta[:, 1])
    mean, positive = mu / -np.expm1(-mu), count > 0
    counted = np.log1p(-zero) + stats.poisson.logpmf(count, mu) + np.log(mean / mu)
    hessian = np.zeros((len(y), 2, 2))
    hessian[:, 0, 0], hessian[:, 1, 1] = positive * -mean * (1 + mu - mean), -zero * (1 - zero)
    gradient = np.column_stack([positive * (count - mean), ~positive - zero])
    return np.where(positive, counted, np.log(zero)), gradient, hessian


def build(family, y=COUNTS, **columns):
    response = family.observe(y, **columns)
    return family.with_defaults(response, None).build(response.take(~response.missing))


def assert_same(ours, built_in, theta, eta):
    np.testing.assert_allclose(ours.pointwise(theta, eta), built_in.pointwise(theta, eta))
    for got, expected in zip(ours.evaluate(theta, eta), built_in.evaluate(theta, eta), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-13)


def test_a_custom_poisson_equals_the_built_in_one():
    weights = [1, 2, 0, 0.5, 1, 3]
    family = pickle.loads(pickle.dumps(fam.custom(poisson)))
    ours, built_in = build(family, weights=weights), build(fam.Poisson(), weights=weights)
    assert_same(ours, built_in, [], ETA)
    assert ours.higher([], ETA) is None
    full = fam.custom(lambda y, eta, t: (*poisson(y, eta, t), -np.exp(eta), -np.exp(eta)))
    np.testing.assert_allclose(
        build(full, weights=weights).higher([], ETA), built_in.higher([], ETA)
    )


def test_hyperparameters_keep_their_names_walls_and_prior():
    family = fam.custom(gaussian, init={"log_sigma": 0.0}, prior=standard_normal, bounds=(-3, 0))
    likelihood = build(family)
    assert likelihood.axes() == [("log_sigma", 0.0, -3.0, 0.0)]
    assert likelihood.log_prior([-1.0]) == pytest.approx(stats.norm.logpdf(-1))
    assert_same(likelihood, build(fam.Gaussian()), [-0.4], ETA)


def test_a_coupled_unit_is_missing_only_when_all_its_columns_are():
    y = np.vstack([np.column_stack([COUNTS, np.full(6, np.nan)]), [np.nan, np.nan]])
    family, weights = fam.custom(hurdle, parts=["mean", "zero"]), np.arange(7.0)
    assert family.observe(y).missing.tolist() == [False] * 6 + [True]
    ours, built_in = (
        build(family, y, weights=weights),
        build(fam.HurdlePoisson(), weights=weights[:6]),
    )
    assert_same(ours, built_in, [], np.column_stack([ETA, -ETA]))


def altered(f, order, change):
    return lambda *given: [change(v) if k == order else v for k, v in enumerate(f(*given))]


def logistic_with_no_skew(y, eta, theta):
    p = special.expit(eta)
    return y * eta - np.logaddexp(0, eta), y - p, -p * (1 - p), 0, 0


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (altered(poisson, 1, lambda d: 1.002 * d), "first derivative is .* differences give"),
        (altered(poisson, 1, lambda d: d * np.nan), "first derivative is nan"),
        (altered(poisson, 2, np.negative), "second derivative"),
        (altered(poisson, 2, np.zeros_like), "second derivative is 0"),
        (logistic_with_no_skew, "third derivative is 0"),
        (altered(poisson, 0, np.sum), r"log-likelihood from f has shape \(\), not \(6,\)"),
        (altered(poisson, 1, lambda d: d[:, None]), r"shape \(6, 1\), not \(6,\)"),
        (altered(poisson, 0, lambda v: v + np.log(COUNTS)), "-inf in row 0"),
        (lambda y, eta, theta: poisson(y, eta, theta)[0], "three arrays"),
    ],
)
def test_wrong_derivatives_and_shapes_are_caught_before_any_fit(f, message):
    with pytest.raises(nl.ModelError, match=message):
        build(fam.custom(f))


def test_a_wrong_cross_derivative_names_its_parts():
    family = fam.custom(altered(hurdle, 2, lambda h: h + np.eye(2, k=1)), parts=("size", "zero"))
    with pytest.raises(nl.ModelError, match="second derivative in 'size' and 'zero'"):
        build(family, COUNTS[:, None])


def test_a_factor_that_is_one_at_the_start_is_still_missed():
    family = fam.custom(altered(gaussian, 2, lambda _: -1.0), init=[0.0], prior=standard_normal)
    with pytest.raises(nl.ModelError, match="second derivative"):
        build(family)


@pytest.mark.parametrize("link", [None, "identity"])
@pytest.mark.parametrize(("centre", "unit"), [(0, 1e-6), (0, 1), (5e6, 1), (0, 1e7)])
def test_right_derivatives_pass_in_any_units(link, centre, unit):
    def student(y, eta, theta):
        z = (y - eta) / unit
        w = 1 / (4 + z**2)
        return 2.5 * np.log(w), 5 * z * w / unit, -5 * (4 - z**2) * (w / unit) ** 2

    def huber(y, eta, theta):
        z = (y - eta) / unit
        return -special.huber(1, z), np.clip(z, -1, 1) / unit, (abs(z) < 1) / -(unit**2)

    y = centre + unit * np.random.default_rng(0).standard_t(4, 20_000)
    for f in (student, huber):
        assert np.isfinite(build(fam.custom(f, link=link), y).evaluate([], y)[0])


def test_an_exception_in_a_fit_arrives_as_itself():
    def fragile(y, eta, theta):
        if eta[0] == 77:
            raise ZeroDivisionError("mine")
        return poisson(y, eta, theta)

    likelihood = build(fam.custom(fragile))
    with pytest.raises(ZeroDivisionError, match="mine") as caught:
        likelihood.evaluate([], np.full(6, 77.0))
    assert caught.traceback[-1].name == "fragile"
    assert np.isfinite(likelihood.evaluate([], ETA)[0])
    assert not np.isfinite(likelihood.evaluate([], ETA + 1000)[0])


def test_optional_functions_serve_every_draw_or_say_what_is_missing():
    response, rng, eta = fam.Response(COUNTS), np.random.default_rng(0), np.tile(ETA, (2, 3, 1))
    bare = fam.custom(poisson)
    for argument, call in {
        "link": lambda: bare.mean(eta, []),
        "sample": lambda: bare.sample(rng, eta, []),
        "cdf": lambda: bare.cdf(response, eta, []),
        "mean": lambda: fam.custom(hurdle, parts=("a", "b")).mean(eta[..., :2], []),
    }.items():
        with pytest.raises(nl.ModelError, match=f"{argument}="):
            call()
    full = fam.custom(
        poisson,
        link="log",
        discrete=True,
        sample=lambda rng, eta, theta: rng.poisson(np.exp(eta), len(eta)),
        cdf=lambda y, eta, theta: stats.poisson.cdf(y, np.exp(eta)),
    )
    built_in = fam.Poisson()
    assert full.predictor_scale(response, ETA) == built_in.predictor_scale(response, ETA)
    np.testing.assert_allclose(full.mean(eta, []), np.exp(eta))
    np.testing.assert_allclose(full.cdf(response, eta, []), built_in.cdf(response, eta, []))
    draws = full.sample(np.random.default_rng(1), eta, [])
    np.testing.assert_array_equal(draws, np.random.default_rng(1).poisson(np.exp(eta)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"init": [0.0]}, "both init= and prior="),
        ({"init": [0.0], "prior": nl.priors.Normal()}, "prior must be a function"),
        ({"init": [0.0, 1.0], "prior": lambda theta: theta}, "one number"),
        ({"init": [0.0], "prior": lambda theta: -np.inf}, "not finite"),
        ({"init": [0.0], "prior": standard_normal, "bounds": (1, 2)}, "bounds"),
        ({"parts": "mean"}, "distinct names"),
        ({"link": "sqrt"}, "link must be one of"),
        ({"mean": np.exp}, "link="),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(nl.ModelError, match=message):
        fam.custom(poisson, **arguments)
