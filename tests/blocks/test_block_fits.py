"""Fitted blocks against dense Gaussian algebra."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from dense_blocks import icar_covariance, pseudo_inverse, random_map, scaled, walk_structure
from nestlap.priors import Fixed, Normal
from numpy.testing import assert_allclose
from scipy import linalg, sparse, spatial, special, stats

N, NOISE = 14, 0.5
W = random_map([2, 1, 2, 3, 2, 2, 2])
CHAIN = np.eye(N, k=1) + np.eye(N, k=-1)
X = np.cumsum(1 + np.arange(N) % 3.0)
SD = Fixed(2)


def gaussian(y, block, noise=NOISE):
    family = nl.families.Gaussian(sigma_prior=Fixed(noise))
    return nl.Model(y, np.ones((len(y), 1)), block, family=family, beta_prior=Normal(0, 3))


def dense_evidence(y, covariance, flat=None):
    """log p(y), with a flat prior of unit density on the coefficients of the `flat` columns."""
    V = covariance + 9 + NOISE**2 * np.eye(len(y))
    value = stats.multivariate_normal(cov=V).logpdf(y)
    if flat is not None:
        solved = np.linalg.solve(V, flat)
        information, score = flat.T @ solved, solved.T @ y
        value += score @ np.linalg.solve(information, score) / 2
        value -= np.linalg.slogdet(information / (2 * np.pi))[1] / 2
    return value


def closure(index, order):
    D = sparse.csc_array(np.diff(np.eye(N), order, axis=0))
    options = {"null_space": np.vander(np.arange(N), order)} if order else {}
    options |= {"obs_idx": index, "mu": lambda t: t[0] * np.cos(np.arange(N))}
    return nl.tgmrf(lambda t: D.T @ D / 4, lambda t: 0.0, [0.0], **options)


def closure_covariance(order):
    D = np.diff(np.eye(N), order, axis=0)
    return pseudo_inverse(D.T @ D)[0]


FIELDS = {
    "iid": (lambda i: nl.iid(i, SD), np.eye(N)),
    "ar1": (lambda i: nl.ar1(X[i], SD, Fixed(-0.7)), (-0.7) ** np.abs(X - X[:, None])),
    "rw1": (lambda i: nl.rw1(X[i], sd_prior=SD), scaled(walk_structure(X, 1))),
    "rw2": (lambda i: nl.rw2(X[i], sd_prior=SD), scaled(walk_structure(X, 2))),
    "cycle": (lambda i: nl.rw2(X[i], sd_prior=SD, period=30), scaled(walk_structure(X, 2, 30))),
    "icar": (lambda i: nl.icar(i, CHAIN, SD), icar_covariance(CHAIN)),
    "islands": (lambda i: nl.icar(i, W, SD), icar_covariance(W)),
    "bym2": (lambda i: nl.bym2(i, W, SD, Fixed(0.6)), 0.6 * icar_covariance(W) + 0.4 * np.eye(N)),
    "car": (
        lambda i: nl.car(i, W, SD, Fixed(0.8)),
        np.linalg.inv(np.diag(W.sum(axis=1).clip(1)) - 0.8 * W),
    ),
    **{f"closure {k}": (lambda i, k=k: closure(i, k), closure_covariance(k)) for k in range(3)},
}
OTHERS = {
    "alone": (None, lambda m: np.eye(1)),
    "iid": (nl.iid, np.eye),
    "ar1": (lambda j: nl.ar1(j, None, Fixed(0.5)), lambda m: linalg.toeplitz(0.5 ** np.arange(m))),
    "rw1": (nl.rw1, lambda m: scaled(walk_structure(np.arange(m), 1))),
}


@pytest.mark.parametrize(
    ("other", "m"), [("alone", 1), *((other, m) for other in list(OTHERS)[1:] for m in (3, 34))]
)
@pytest.mark.parametrize("field", FIELDS)
def test_log_marginal_equals_the_dense_one(field, other, m):
    (make, first), (second, own) = FIELDS[field], OTHERS[other]
    rng = np.random.default_rng(0)
    rows = rng.permutation(N * m)
    (i, j), y = np.divmod(rows, m), rng.normal(size=N * m)
    block = make(i) if second is None else nl.kronecker(make(i), second(j))
    theta, mean, flat = np.full(block.theta_dim, 0.8), 0.0, None
    if field.startswith("closure"):
        free = np.kron(first @ np.linalg.pinv(first, 1e-9), own(m) @ np.linalg.pinv(own(m), 1e-9))
        mean = (free @ (0.8 * np.cos(np.arange(N))).repeat(m))[rows]
    if field == "rw2" and other != "rw1":  # The line has the prior of a fixed effect.
        line = (
            nl.priors.WIDTH * gaussian(y, block).arms[0].parts[0].spread * (X - X.mean()) / X.std()
        )
        first = first + np.outer(line, line) / 4
    elif field == "rw2":
        line = (X - X.mean()) / np.linalg.norm(X - X.mean())
        flat = np.kron(line[:, None], linalg.orth(own(m), 1e-9))[rows]
    expected = dense_evidence(y - mean, 4 * np.kron(first, own(m))[np.ix_(rows, rows)], flat)
    assert gaussian(y, block).log_marginal(theta) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", ["slopes", "s", "matern"])
def test_log_marginal_equals_that_of_the_blocks_own_matrices(kind):
    rng = np.random.default_rng(1)
    Z, y = rng.random((30, 3)), rng.normal(size=30)
    block = {
        "slopes": lambda: nl.slopes(np.arange(30) % 4, Z),
        "s": lambda: nl.s(Z[:, 0], nl.priors.Exponential(1), k=8, by=Z[:, 1]),
        "matern": lambda: nl.matern(Z[:, :2], nl.mesh(Z[:, :2], max_edge=0.3)),
    }[kind]()
    model = gaussian(y, block)
    block, theta = model.blocks[0], rng.normal(size=block.theta_dim) / 2
    starts, rows, values, _ = block.core.precision(theta)
    A = block.design().toarray()
    inverse = pseudo_inverse(sparse.csc_array((values, rows, starts)).toarray())[0]
    expected = dense_evidence(y, A @ inverse @ A.T) + block.core.log_prior(theta)
    assert model.log_marginal(theta) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("make", [nl.rw2, nl.s])
def test_a_long_curve_tends_to_its_straight_line(make):
    t = np.arange(3000)
    y = t / 1000 + np.random.default_rng(4).normal(size=len(t))
    model = gaussian(y, make(t, sd_prior=nl.priors.Exponential(1)))
    evidence = [model.log_marginal([log_sd]) - log_sd for log_sd in (-12, -16, -20)]
    assert np.ptp(evidence) < 1e-2


def matern_covariance(points, reach):
    distance = np.sqrt(8) / reach * spatial.distance.cdist(points, points) + 1e-12
    return distance * special.k1(distance)


@pytest.mark.parametrize(("reach", "noise"), [(0.4, 0.3), (0.2, 1), (0.6, 0.1), (3, 0.2), (0.2, 3)])
def test_kriging_by_default_is_that_of_a_gaussian_process(reach, noise):
    rng = np.random.default_rng(2)
    points = rng.random((600, 2))
    K = matern_covariance(points, reach) + 9
    V = K[:500, :500] + noise**2 * np.eye(500)
    y = np.linalg.cholesky(V) @ rng.normal(size=500)
    gain = np.linalg.solve(V, K[:500])
    mean, sd = gain.T @ y, np.sqrt(10 - (gain * K[:500]).sum(axis=0))
    fit = nl.laplace(gaussian(y, nl.matern(points[:500], None, Fixed(1), Fixed(reach)), noise))
    found = fit.predict({"matern": points})
    assert np.abs((found["mean"] - mean) / sd).max() < 0.08
    assert np.abs(found["sd"] / sd - 1).max() < 0.01


def test_space_time_kriging_is_that_of_a_gaussian_process():
    rng, times, n = np.random.default_rng(0), np.arange(5), 120 * 5
    points = rng.random((180, 2))
    K = np.kron(matern_covariance(points, 0.25), 0.7 ** abs(times - times[:, None]))
    V = K[:n, :n] + 0.25 * np.eye(n)
    y, gain = np.linalg.cholesky(V) @ rng.normal(size=n), np.linalg.solve(V, K[:n])
    mean, sd = gain.T @ y, np.sqrt(1 - (gain * K[:n]).sum(axis=0))
    xy, t = points.repeat(5, axis=0), np.tile(times, 180)
    series = nl.ar1(t[:n], rho_prior=Fixed(0.7))
    block = nl.kronecker(nl.matern(xy[:n], None, Fixed(1), Fixed(0.25)), series, name="s")
    model = nl.Model(y, None, block, family=nl.families.Gaussian(Fixed(0.5)))
    found = nl.laplace(model).predict({"s": (xy, t)})
    assert np.abs((found["mean"] - mean) / sd).max() < 0.08
    assert np.abs(found["sd"] / sd - 1).max() < 0.01


def test_range_and_sd_are_recovered_over_simulations():
    rng, errors = np.random.default_rng(5), []
    for _ in range(10):
        points = rng.random((250, 2))
        V = 4 * matern_covariance(points, 0.3) + NOISE**2 * np.eye(250)
        y = np.linalg.cholesky(V) @ rng.normal(size=250)
        fit = nl.laplace(gaussian(y, nl.matern(points, nl.mesh(points))))
        errors.append((fit.theta_mean - np.log([2, 0.3])) / fit.theta_sd)
    assert np.abs(np.mean(errors, axis=0)).max() < 3 / np.sqrt(10)
    assert np.abs(errors).max() < 3.5


def test_metres_and_kilometres_give_the_same_predictions():
    rng = np.random.default_rng(3)
    d = pd.DataFrame(rng.random((60, 2)), columns=["u", "v"])
    d["y"] = rng.poisson(np.exp(1 + np.sin(4 * d.u)))
    metres = d.assign(u=1000 * d.u + 4e5, v=1000 * d.v + 5e6)
    fits = [
        nl.fit("y ~ matern(u, v)", each, family="poisson", mode="laplace") for each in (d, metres)
    ]
    assert_allclose(fits[0].predict(d[:9]), fits[1].predict(metres[:9]), rtol=1e-3)
