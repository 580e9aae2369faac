"""The Matern field against the exact Gaussian process."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Fixed, Uniform
from numpy.testing import assert_allclose
from scipy import linalg, special
from scipy.spatial.distance import cdist


def correlation(a, b, reach, nu=1):
    x = np.sqrt(8 * nu) / reach * cdist(a, b) + 1e-12
    if nu == 1:
        return x * special.k1(x)
    return {0.5: 1, 1.5: 1 + x, 2.5: 1 + x + x**2 / 3}[nu] * np.exp(-x)


def stretched(points, ratio=3, angle=30):
    c, s = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    return points @ np.array([[c, -s], [s, c]]) * [ratio**-0.5, ratio**0.5]


def in_space(degrees):
    lon, lat = np.radians(degrees.T)
    return 6371.0088 * np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]


def simulated(K, noise):
    root = np.linalg.cholesky(K + noise**2 * np.eye(len(K)))
    return root @ np.random.default_rng(0).normal(size=len(K)), root


def known(y, block, noise):
    return nl.laplace(nl.Model(y, None, block, family=nl.families.Gaussian(Fixed(noise))))


def assert_kriges(points, new, reach, noise=0.2, into=np.asarray, **options):
    """Means within 0.15 sd and sds within 6%, at new places and at some of the fitted ones."""
    new, nu = np.concatenate([new, points[:50]]), options.get("nu", 1)
    y, root = simulated(correlation(into(points), into(points), reach, nu), noise)
    c = correlation(into(points), into(new), reach, nu)
    half = linalg.solve_triangular(root, np.c_[y, c], lower=True)
    mean, sd = half[:, 0] @ half[:, 1:], np.sqrt(1 - (half[:, 1:] ** 2).sum(axis=0))
    block = nl.matern(points, sd_prior=Fixed(1), range_prior=Fixed(reach), **options)
    fit = known(y, block, noise)
    found = fit.predict({"matern": new})
    errors = np.abs((found["mean"] - mean) / sd).max(), np.abs(found["sd"] / sd - 1).max()
    assert errors[0] < 0.15 and errors[1] < 0.06
    return fit.model.blocks[0]


def square(n, seed=0):
    return np.random.default_rng(seed).random((n, 2))


AROUND = 2.2 * square(150, 1) - 0.6


@pytest.mark.parametrize("nu", [0.5, 1, 1.5, 2.5])
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_few_sites_have_the_exact_covariance(nu, dimension):
    points = np.random.default_rng(0).random((30, dimension)).repeat(2, axis=0)
    block = nl.matern(points, nu=nu)
    A = block.design().toarray()
    found = A @ np.linalg.inv(dense_precision(block, np.log([2, 0.4]))) @ A.T
    assert block.n_latent == 30
    assert_allclose(found, 4 * correlation(points, points, 0.4, nu), atol=1e-6)
    assert_allclose(A @ block.nodes, points)


def dense_precision(block, theta):
    starts, rows, values, log_det = block.core.precision(theta)
    Q = np.zeros((block.n_latent, block.n_latent))
    Q[rows, np.repeat(np.arange(len(Q)), np.diff(starts))] = values
    assert log_det == pytest.approx(np.linalg.slogdet(Q)[1], abs=1e-4)
    return Q


def test_many_sites_nearly_have_it():
    block = nl.matern(square(600))
    found = np.linalg.inv(dense_precision(block, np.log([1, 0.3])))
    assert_allclose(found, correlation(block.nodes, block.nodes, 0.3), atol=0.02)


@pytest.mark.parametrize("n", [100, 900])
@pytest.mark.parametrize("nu", [0.5, 1, 1.5, 2.5])
def test_kriging_inside_and_beyond_the_data(nu, n):
    assert_kriges(square(n), AROUND, 0.15 if n == 100 else 0.3, nu=nu)


def test_two_distant_sites():
    points = 10 * square(150) + np.outer(np.arange(150) >= 75, [500, 0])
    assert_kriges(points, points[::5] + 0.3, 5)
    assert "PCRange" in (prior := nl.matern(points).priors()["matern.range"])
    assert prior != nl.matern(points[[0, -1]]).priors()["matern.range"]


def test_a_mesh_of_ours_follows_clusters_and_is_kriged_beyond_them():
    points = square(2700)
    points = points[np.hypot(*(points - 0.5).T) > 0.1]
    points[::2, 0] += 40
    block = assert_kriges(points, np.r_[AROUND, [[0.5, 0.5], [20, 0.5]]], 1, noise=1.5)
    assert block.mesh is not None and len(block.mesh) < 8000


@pytest.mark.parametrize(("reach", "noise"), [(0.2, 1.5), (0.38, 1.01), (0.09, 0.1)])
def test_a_mesh_gives_way_to_sites_that_cost_less(reach, noise):
    points = np.indices((52, 50)).reshape(2, -1).T / [52, 50]
    assert assert_kriges(points, AROUND, reach, noise).mesh is None


@pytest.mark.parametrize(("reach", "noise", "few"), [(0.45, 1.1, True), (0.45, 0.2, False)])
def test_neighbours_grow_when_the_data_are_sharp(reach, noise, few):
    assert (assert_kriges(square(1200), AROUND, reach, noise).neighbours < 20) == few


def test_one_far_point_does_not_coarsen_the_rest():
    assert nl.matern(np.r_[square(2600), [[1e4, 1e4]]]).n_latent > 2000


def test_a_users_mesh_is_kriged_beyond_its_fine_part():
    assert_kriges(square(100), AROUND, 0.4, 0.5, mesh=nl.mesh(square(100), max_edge=0.025))


@pytest.mark.parametrize("n", [200, 900])
def test_the_sphere_has_no_seam(n):
    u = square(n + 100)
    points = np.c_[360 * u[:, 0] - 180, np.degrees(np.arcsin(2 * u[:, 1] - 1))]
    new = np.r_[points[n:], [[180, 10], [-180, 10], [0, 90], [77, 90], [0, -90], [200, 5]]]
    assert_kriges(points[:n], new, 4000, into=in_space, sphere=True)


@pytest.mark.parametrize("n", [200, 900])
def test_anisotropic_kriging(n):
    priors = {"ratio_prior": Fixed(3), "angle_prior": Fixed(30)}
    assert_kriges(square(n), AROUND, 0.3, into=stretched, anisotropy=True, **priors)


@pytest.mark.parametrize("angle", [2, 120])
def test_a_direction_is_recovered_even_where_angles_wrap(angle):
    points = square(150)
    y = simulated(correlation(*[stretched(points, 4, angle)] * 2, 0.4), 0.1)[0]
    block = nl.matern(points, sd_prior=Fixed(1), anisotropy=True)
    table = known(y, block, 0.1).summary().loc[["matern.range", "matern.ratio", "matern.angle"]]
    errors = table["mean"] - [0.4, 4, angle]
    errors["matern.angle"] = (errors["matern.angle"] + 90) % 180 - 90
    assert (errors.abs() < 3 * table["sd"]).all() and table["sd"]["matern.angle"] < 5


def test_draws_at_new_places_are_jointly_right():
    points, new = square(60), 0.8 + 0.5 * square(40, 1)
    projection = nl.matern(points).project(new)
    theta = np.log([2, 0.5])
    root = projection.reading(theta) @ projection.spread(theta, np.eye(projection.n_shocks))
    c = correlation(new, points, 0.5)
    left = correlation(new, new, 0.5) - c @ np.linalg.solve(correlation(points, points, 0.5), c.T)
    assert_allclose(root @ root.T, 4 * left, atol=0.08)
    assert_allclose(projection.variance(theta), 4 * left.diagonal(), rtol=0.01)


def test_kriging_at_many_ranges_is_that_at_each():
    block, new = nl.matern(square(60), nu=1.5), AROUND[:40]
    shared = block.project(new)
    for theta in np.log([[1, reach] for reach in (0.3, 0.05, 0.25, 0.51, 4)]):
        alone = block.project(new)
        assert_allclose(shared.variance(theta), alone.variance(theta), rtol=0.01)
        assert_allclose(shared.design(theta).data, alone.design(theta).data, 0.02, 0.01)


@pytest.mark.parametrize("ragged", [True, False])
def test_copies_are_independent_fields(ragged, tmp_path):
    points = square(90) if ragged else square(30).repeat(3, axis=0)
    d = pd.DataFrame(np.r_[points, AROUND[:20]], columns=["e", "n"])
    d["g"] = list("abc" * 30 + "abcz" * 5)
    K = correlation(d[["e", "n"]], d[["e", "n"]], 0.5) * np.equal.outer(*[pd.factorize(d.g)[0]] * 2)
    y, root = simulated(K[:90, :90], 0.3)
    gain = linalg.cho_solve((root, True), K[:90])
    priors = {"matern.sd": Fixed(1), "matern.range": Fixed(0.5), "sigma": Fixed(0.3)}
    fit = nl.fit(
        "y ~ 0 + replicate(matern(e, n), g)", d[:90].assign(y=y), family="gaussian", priors=priors
    )
    assert len(fit.latent()) == 90
    fit.save(tmp_path / "fit")
    for each in (fit, nl.load(tmp_path / "fit")):
        found = each.predict(d)
        assert_allclose(found["mean"], gain.T @ y, atol=0.05)
        assert_allclose(found["sd"] ** 2, 1 - (gain * K[:90]).sum(axis=0), atol=0.005)


def test_correlation_goes_round_a_peninsula():
    shapely = pytest.importorskip("shapely")
    bays = np.array(
        [[0.45, 0.2], [0.55, 0.2], [0.35, 0.2], [0.45, 0.95], [0.55, 0.95], [0, 0], [1, 1]]
    )
    for width in (0.06, 0.01):
        land = shapely.box(0.5 - width / 2, -5, 0.5 + width / 2, 0.7)
        block = nl.matern(bays, barrier=land)
        A = block.design().toarray()
        C = A @ np.linalg.solve(dense_precision(block, np.log([1, 0.3])), A.T)
        R = C / np.sqrt(np.outer(C.diagonal(), C.diagonal()))
        open_water = correlation(bays[3:4], bays[4:5], 0.3).item()
        assert R[0, 1] < (0.02 if width > 0.05 else 0.1) and R[0, 2] > open_water
        assert R[3, 4] == pytest.approx(open_water, abs=0.05)
    with pytest.raises(nl.ModelError, match=r"1 of 2 points are on land.*row 1"):
        block.project([[0.1, 0.1], [0.5, 0.1]])
    with pytest.raises(nl.ModelError, match="on land"):
        nl.matern([[0.1, 0.1], [0.5, 0.1]], barrier=[land])


@pytest.mark.parametrize(
    "options",
    [
        {"nu": 2.5},
        {"sphere": True},
        {"anisotropy": True},
        {"anisotropy": True, "ratio_prior": Uniform(1, 3), "angle_prior": Fixed(10)},
        {"barrier": [[2, 2], [2, 3], [-1, 3], [-1, 1.01], [2, 1.01]]},
    ],
)
def test_every_kind_of_field_saves(options, tmp_path):
    points = square(30)
    fit = known(np.sin(2 * points[:, 0]), nl.matern(points, **options), 0.5)
    fit.save(tmp_path / "fit")
    loaded, new = nl.load(tmp_path / "fit"), {"matern": square(9, 1) - [0.4, 0]}
    assert_allclose(loaded.predict(new), fit.predict(new), rtol=1e-9)
    assert str(loaded) == str(fit)


DEGREES = pd.DataFrame(square(9), columns=["lon", "lat"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nl.matern(square(9), nu=2), "nu must be"),
        (lambda: nl.matern(np.ones((5, 2))), "one place"),
        (lambda: nl.matern(np.eye(4)), "one to three"),
        (lambda: nl.matern(np.eye(3), anisotropy=True), "two coordinates"),
        (lambda: nl.matern(square(9), nl.mesh(square(9)), nu=1.5), "nu is 1"),
        (lambda: nl.matern(square(9), ratio_prior=Fixed(2)), "anisotropy=True"),
        (lambda: nl.matern(square(9), anisotropy=True, ratio_prior=Fixed(0.5)), "at least 1"),
        (lambda: nl.matern(100 * square(9), sphere=True), "latitudes between"),
        (lambda: nl.matern(DEGREES, anisotropy=True), "degrees.*Project"),
        (lambda: nl.matern(DEGREES, range_prior=Fixed(0.3)), "look like degrees"),
        (lambda: nl.matern(square(9)).project(1000 * square(9)), "far outside.*units"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(nl.ModelError, match=message):
        make()
