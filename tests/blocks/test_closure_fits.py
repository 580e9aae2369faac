"""Users' blocks inside models, against the Gaussian's closed form."""

import itertools

import nestlap as nl
import numpy as np
import pytest
from closures import FORMS, ar1, flat, ring
from numpy.testing import assert_allclose
from scipy import sparse, stats

Y = np.array([1, 2, 1.5, -0.5, -1])


def model(block):
    return nl.Model(Y, None, block, family=nl.families.Gaussian(sigma_prior=nl.priors.Fixed(1)))


def bounded(precision, init):
    return model(nl.tgmrf(precision, flat, {"rho": init}, bounds=(-0.9, 0.9)))


@pytest.mark.parametrize("form", FORMS)
def test_a_start_where_entries_vanish(form):
    found = bounded(lambda theta: form(ar1(theta)), 0.0).log_marginal([0.6])
    assert found == pytest.approx(-8.035492, abs=1e-6)


@pytest.mark.parametrize("threads", [1, 4])
def test_a_fit_survives_a_growing_pattern(threads):
    fit = nl.nested_laplace(bounded(ar1, 0.0), control=nl.Control(n_threads=threads))
    rhos = np.linspace(-0.9, 0.9, 201)[1::2]
    covariances = [np.linalg.inv(ar1([rho]).toarray()) + np.eye(5) for rho in rhos]
    weights = [stats.multivariate_normal.pdf(Y, cov=cov) for cov in covariances]
    assert_allclose(fit.theta_mean, np.average(rhos, weights=weights), atol=0.02)


def test_a_start_where_entries_underflow():
    block = nl.tgmrf(lambda theta: ar1(np.exp(-np.exp(theta))), flat, [8.0])
    assert model(block).log_marginal([np.log(-np.log(0.6))]) == pytest.approx(-8.035492, abs=1e-6)


def test_an_intrinsic_field_with_a_mean_and_an_index():
    slots, mean = [3, 0, 0, 2, 1], np.array([1.0, -2, 0.5, 0.5])
    block = nl.tgmrf(
        lambda theta: np.exp(theta[0]) * ring(4),
        lambda theta: -theta[0],
        [0.0],
        mu=lambda theta: theta[0] * mean,
        obs_idx=slots,
        null_space=np.ones(4),
    )
    covariance = np.linalg.pinv(np.exp(0.7) * ring(4).toarray())[np.ix_(slots, slots)] + np.eye(5)
    expected = stats.multivariate_normal.logpdf(Y, 0.7 * mean[slots], covariance) - 0.7
    assert model(block).log_marginal([0.7]) == pytest.approx(expected, abs=1e-9)


def test_an_exception_arrives_as_itself_and_the_next_fit_works():
    calls = itertools.count(1)

    def fragile(theta):
        if next(calls) == 10:
            raise ZeroDivisionError("tenth")
        return ar1(theta)

    fragile_model = bounded(fragile, 0.3)
    with pytest.raises(ZeroDivisionError, match="tenth") as caught:
        nl.nested_laplace(fragile_model)
    assert caught.traceback[-1].name == "fragile"
    expected = nl.nested_laplace(bounded(ar1, 0.3)).theta_mean
    assert_allclose(nl.nested_laplace(fragile_model).theta_mean, expected)


@pytest.mark.filterwarnings("error")
def test_a_theta_at_which_q_is_not_finite_has_no_mass():
    block = nl.tgmrf(lambda theta: np.sqrt(theta[0]) * sparse.eye_array(5), flat, [1.0])
    assert model(block).log_marginal([-1.0]) == -np.inf
