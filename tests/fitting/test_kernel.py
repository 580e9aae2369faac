"""The inner solve against dense algebra."""

import nestlap as nl
import numpy as np
import pytest
from nestlap.priors import Fixed, Normal
from reference_models import normal_prior, ones
from scipy import linalg, optimize, sparse, stats

NOISE = nl.families.Gaussian(sigma_prior=Fixed(0.7))


def random_precision(rng, n, density, components):
    """A proper precision, or the Laplacian of a graph with its null space."""
    group = np.arange(n) % max(components, 1)
    W = np.triu(rng.random((n, n)) * (rng.random((n, n)) < density), 1) + np.eye(
        n, k=components or 1
    )
    W = (W + W.T) * (group[:, None] == group)
    Q = np.diag(W.sum(axis=1) + (0 if components else 0.3)) - W
    return Q, np.eye(components)[group] if components else None


class Problem:
    def __init__(self, seed, n, density, components, p):
        rng = np.random.default_rng(seed)
        self.rows, self.p = 2 * n, p
        self.X = rng.normal(size=(self.rows, p)) + 1
        self.offset, self.weights = rng.normal(size=self.rows), rng.uniform(0.5, 2, self.rows)
        self.blocks, covariances, means, designs = [], [4 * np.eye(p)], [np.full(p, 0.5)], [self.X]
        self.theta = rng.normal(0, 0.5, 2)
        for k, (size, parts) in enumerate([(n, components), (7, 0)]):
            Q, null = random_precision(rng, size, density, parts)
            index = rng.integers(size - 2, size=self.rows)
            mu = np.zeros(size) if parts else rng.normal(size=size)
            self.blocks.append(
                nl.tgmrf(
                    lambda t, Q=Q: sparse.csc_array(np.exp(t[0]) * Q),
                    normal_prior,
                    [0.0],
                    mu=lambda t, mu=mu: t[0] * mu,
                    obs_idx=index,
                    null_space=null,
                    name=f"z{k}",
                )
            )
            covariances.append(np.exp(-self.theta[k]) * np.linalg.pinv(Q, 1e-10, hermitian=True))
            means.append(self.theta[k] * mu)
            designs.append(np.eye(size)[index])
        self.K, self.mean = linalg.block_diag(*covariances), np.concatenate(means)
        self.A, self.rng = np.hstack(designs), rng

    def model(self, y, family, **options):
        X = self.X if self.p else None
        options |= {"offset": self.offset, "beta_prior": Normal(0.5, 2)}
        return nl.Model(y, X, self.blocks, family=family, **options)


def table(fit, p):
    return np.vstack([fit.summary().values[:p], fit.latent("z0").values, fit.latent("z1").values])


# A sparse pattern is factorised column by column, and a dense one in supernodal panels.
@pytest.mark.parametrize(("n", "density"), [(30, 0.02), (150, 0.3)])
@pytest.mark.parametrize("components", [0, 1, 3])
@pytest.mark.parametrize("p", [0, 2, 12])
def test_gaussian_fit_is_dense_algebra(n, density, components, p):
    d = Problem(n + components + p, n, density, components, p)
    y = d.rng.normal(size=d.rows)
    y[::9] = np.nan
    seen = ~np.isnan(y)
    A = d.A[seen]
    marginal = A @ d.K @ A.T + 0.49 * np.eye(seen.sum())
    residual = y[seen] - d.offset[seen] - A @ d.mean
    gain = np.linalg.solve(marginal, A @ d.K).T
    mean, covariance = d.mean + gain @ residual, d.K - gain @ A @ d.K

    model = d.model(y, NOISE)
    want = stats.multivariate_normal(cov=marginal).logpdf(residual) + normal_prior(d.theta)
    assert model.log_marginal(d.theta) == pytest.approx(want, abs=1e-8)
    fit = nl.laplace(model, theta=d.theta)
    got, predicted = table(fit, p), fit.predict(scale="link")
    np.testing.assert_allclose(got[:, 0], mean, atol=1e-8)
    np.testing.assert_allclose(got[:, 1] ** 2, np.diag(covariance), atol=1e-8)
    np.testing.assert_allclose(got[:, 4], mean + stats.norm.ppf(0.975) * got[:, 1], atol=1e-8)
    np.testing.assert_allclose(predicted["mean"], d.offset + d.A @ mean, atol=1e-8)
    np.testing.assert_allclose(predicted["sd"] ** 2, np.diag(d.A @ covariance @ d.A.T), atol=1e-8)

    draws = fit.draws(4000, seed=1)
    x = np.hstack([draws.beta, draws["z0"], draws["z1"]])
    scale = np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    assert np.abs((np.cov(x.T) - covariance) / scale).max() < 6 * np.sqrt(2 / 4000)
    if components:
        assert np.abs(draws["z0"][:, ::components].sum(axis=1)).max() < 1e-9


@pytest.mark.parametrize("components", [0, 2])
def test_poisson_mode_evidence_and_corrections_are_dense_algebra(components):
    d = Problem(3, 12, 0.2, components, 2)
    y = d.rng.poisson(3, d.rows)
    values, vectors = np.linalg.eigh(d.K)
    root = (vectors * np.sqrt(np.abs(values)))[:, values > 1e-9]
    B, base = d.A @ root, d.offset + d.A @ d.mean
    u = optimize.root(
        lambda u: B.T @ (d.weights * (y - np.exp(base + B @ u))) - u, 0 * B[0], tol=1e-13
    ).x
    rate = np.exp(base + B @ u)
    w = d.weights * rate
    H = np.eye(len(u)) + B.T * w @ B
    want = d.weights @ stats.poisson.logpmf(y, rate) - 0.5 * (u @ u + np.linalg.slogdet(H)[1])
    model = d.model(y, "poisson", weights=d.weights)
    assert model.log_marginal(d.theta) == pytest.approx(want + normal_prior(d.theta), abs=1e-7)

    cross = root @ np.linalg.solve(H, B.T)
    C = d.A @ cross
    v = np.diag(C)
    plain = nl.laplace(model, theta=d.theta, control=nl.Control(correct=False))
    corrected = nl.laplace(model, theta=d.theta)
    np.testing.assert_allclose(table(plain, 2)[:, 0], d.mean + root @ u, atol=1e-6)
    shift = table(corrected, 2)[:, 0] - table(plain, 2)[:, 0]
    np.testing.assert_allclose(shift, -0.5 * cross @ (w * v), atol=1e-6)
    skew = -((cross[:2] / table(plain, 2)[:2, 1:2]) ** 3) @ w
    np.testing.assert_allclose(corrected.diagnostics().inner_skew, skew, atol=1e-6)

    double = w @ C**3 @ w / 12
    second = -(w @ v**2) / 8 + (w * v) @ C @ (w * v) / 8 + double
    cell = nl.nested_laplace(model, grid=[d.theta])
    assert cell.log_evidence - cell.log_marginal[0] == pytest.approx(second, abs=0.5 * double)


def test_new_combinations_of_crossed_levels_have_their_exact_variance():
    rng = np.random.default_rng(0)
    a, b = np.arange(120) // 2, (np.arange(120) + 1) // 2 % 60
    blocks = [nl.iid(a, sd_prior=Fixed(1), name="a"), nl.iid(b, sd_prior=Fixed(2), name="b")]
    model = nl.Model(rng.normal(size=120), ones(120), blocks, family=NOISE, beta_prior=Normal(0, 3))
    new_a, new_b = rng.integers(60, size=(2, 200))
    got = nl.fit(model).predict({"X": ones(200), "a": new_a, "b": new_b})

    def design(a, b):
        return np.hstack([np.ones((len(a), 1)), np.eye(60)[a], np.eye(60)[b]])

    H = np.diag([1 / 9] + [1] * 60 + [1 / 4] * 60) + design(a, b).T @ design(a, b) / 0.49
    want = np.diag(design(new_a, new_b) @ np.linalg.solve(H, design(new_a, new_b).T))
    np.testing.assert_allclose(got["sd"] ** 2, want, rtol=1e-9)


def test_newton_leaves_a_saddle():
    family = nl.families.StudentT(sigma_prior=Fixed(1), nu_prior=Fixed(4))
    model = nl.Model([-5, 5], ones(2), family=family, beta_prior=Normal(0, 100))
    mode = nl.laplace(model, control=nl.Control(correct=False)).summary()["mean"].item()
    assert abs(mode) == pytest.approx(np.sqrt(25 - 4), abs=0.01)


@pytest.mark.parametrize("level", [1e-3, 1, 1e9])
@pytest.mark.parametrize("offset", [-40, 0, 60])
def test_newton_reaches_the_mode_from_far_away(level, offset):
    y = np.random.default_rng(0).poisson(level, 20_000)
    model = nl.Model(y, ones(len(y)), family="poisson", offset=offset, beta_prior=Normal(0, 1e4))
    fit = nl.laplace(model, control=nl.Control(correct=False))
    assert fit.summary()["mean"].item() + offset == pytest.approx(np.log(y.mean()), abs=1e-5)
