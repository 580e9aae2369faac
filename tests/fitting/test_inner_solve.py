"""The search for the latent mode where the likelihood is not log-concave, and lost precision."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Fixed, Normal
from scipy import optimize, special

PRIOR_SD = 1000.0


def location_scale(y, eta, theta):
    r, w = y - eta[:, 0], np.exp(-2 * eta[:, 1])
    hessian = np.stack([-w, -2 * r * w, -2 * r * w, -2 * r * r * w], 1).reshape(-1, 2, 2)
    return -eta[:, 1] - r * r * w / 2, np.column_stack([r * w, r * r * w - 1]), hessian


def occupancy(y, eta, theta):
    visits, seen = y.shape[1], y.sum(axis=1)
    psi, p = special.expit(eta).T
    (log_psi, log_p), (log_empty, log_miss) = special.log_expit(eta).T, special.log_expit(-eta).T
    if_occupied = log_psi + seen * log_p + (visits - seen) * log_miss
    value = np.where(seen > 0, if_occupied, np.logaddexp(if_occupied, log_empty))
    z, score = np.exp(if_occupied - value), seen - visits * p
    doubt = z * (1 - z)
    cells = [doubt - psi * (1 - psi), doubt * score, doubt * score]
    cells.append(doubt * score**2 - z * visits * p * (1 - p))
    return value, np.column_stack([z - psi, z * score]), np.stack(cells, 1).reshape(-1, 2, 2)


def compare_with_bfgs(density, y, X, start):
    """Both parts read `X`. BFGS starts from the truth, and the inner solve from zero."""

    def loss(beta):
        value, slope, _ = density(y, X @ beta.reshape(2, -1).T, None)
        gradient = (slope.T @ X).ravel() - beta / PRIOR_SD**2
        return beta @ beta / (2 * PRIOR_SD**2) - value.sum(), -gradient

    want = optimize.minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-8}).x
    family = nl.families.custom(density, parts=("first", "second"))
    model = nl.Model(y, X, family=family, parts={"second": X}, beta_prior=Normal(0, PRIOR_SD))
    got = nl.laplace(model, control=nl.Control(correct=False)).summary()
    assert (abs(got["mean"] - want) < 0.01 * got["sd"]).all()


@pytest.mark.parametrize("unit", [1e-3, 1.0, 300.0])
def test_a_location_and_a_scale_are_found_in_any_unit(unit):
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 200)
    X = np.column_stack([np.ones(200), x, np.sin(4 * x)])
    mean, log_sd = unit * np.array([2, 1, 3]), np.array([np.log(unit) - 3, 2, 0])
    y = X @ mean + np.exp(X @ log_sd) * rng.normal(size=200)
    compare_with_bfgs(location_scale, y, X, np.r_[mean, log_sd])


@pytest.mark.parametrize("seed", range(6))
def test_an_occupancy_model_of_six_coefficients(seed):
    rng, truth = np.random.default_rng(seed), np.array([-0.5, 1, -0.7, -1, 0.6, 0.5])
    X = np.column_stack([np.ones(600), rng.normal(size=(600, 2))])
    psi, p = special.expit(truth.reshape(2, 3) @ X.T)
    y = 1.0 * ((rng.random(600) < psi)[:, None] & (rng.random((600, 4)) < p[:, None]))
    compare_with_bfgs(occupancy, y, X, truth)


@pytest.mark.parametrize("sigma", [1.0, 0.1, 0.01])
def test_student_t_with_many_outliers_reaches_a_mode(sigma):
    rng, t = np.random.default_rng(1), np.arange(1500)
    y = 5 * np.sin(t / 40) + 0.1 * rng.normal(size=1500)
    y += (rng.random(1500) < 0.3) * rng.normal(0, 10, 1500)
    priors = {"sigma": Fixed(sigma), "nu": Fixed(2.5)}
    data = pd.DataFrame({"t": t, "y": y})
    model = nl.Model.from_formula("y ~ rw1(t)", data, family="student_t", priors=priors)
    assert all(np.isfinite(model.log_marginal([log_sd])) for log_sd in range(-3, 5))


def groups(noise):
    rng, g = np.random.default_rng(0), np.arange(400) % 20
    x, effects = rng.normal(size=400), rng.normal(size=20)
    return pd.DataFrame({"x": x, "g": g, "y": x + effects[g] + noise * rng.normal(size=400)})


@pytest.mark.parametrize("mode", ["auto", "laplace", "exact"])
def test_precision_lost_to_rounding_is_an_error(mode):
    with pytest.raises(nl.ModelError, match=r"rounding.*almost no noise"):
        nl.fit("y ~ x + (1 | g)", groups(1e-8), family="gaussian", mode=mode)


def test_little_noise_keeps_its_digits():
    got = nl.fit("y ~ x + (1 | g)", groups(1e-5), family="gaussian").summary()
    assert got.loc["Intercept", "sd"] == pytest.approx(got.loc["g.sd", "mean"] / 20**0.5, rel=0.05)
