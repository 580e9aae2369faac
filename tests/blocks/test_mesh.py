"""Meshes, and the Matern field on them."""

import pickle

import nestlap as nl
import numpy as np
import pytest
from dense_blocks import level_covariance
from numpy.testing import assert_allclose, assert_array_equal
from scipy import spatial, special

POINTS = np.random.default_rng(0).random((60, 2))
MANY = np.random.default_rng(0).random((3000, 2))
ELL = np.array([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]])


def sides_and_areas(mesh):
    corners = mesh.vertices[mesh.triangles]
    sides = corners - np.roll(corners, 1, axis=1)
    return np.linalg.norm(sides, axis=2), np.abs(np.linalg.det(sides[:, :2])) / 2


LAYOUTS = {
    "scattered": POINTS,
    "duplicates": np.vstack([POINTS, POINTS, POINTS + 1e-12]),
    "collinear": np.outer(POINTS[:, 0], [1, 2]),
    "level": np.outer(np.arange(9), [1, 0]),
    "two": POINTS[:2],
    "grid": np.indices((7, 7)).reshape(2, -1).T,
    "far cluster": np.vstack([POINTS, POINTS / 100 + 50]),
}


@pytest.mark.parametrize("buffer", [None, 0])
@pytest.mark.parametrize("cutoff", [None, 0, 0.02])
@pytest.mark.parametrize("points", LAYOUTS.values(), ids=LAYOUTS)
def test_a_mesh_covers_its_points_with_well_shaped_triangles(points, cutoff, buffer):
    mesh = nl.mesh(points, cutoff=cutoff, buffer=buffer)
    assert_allclose(mesh.interpolation(points) @ mesh.vertices, points, atol=1e-9)
    sides, areas = sides_and_areas(mesh)
    longer = np.sort(sides)[:, 1:]
    assert (2 * areas / longer.prod(axis=1)).min() > np.sin(np.radians(20))
    hull = spatial.ConvexHull(mesh.vertices).volume
    assert areas.sum() == pytest.approx(hull, rel=1e-6)


@pytest.mark.parametrize("cutoff", [None, 0.01])
@pytest.mark.parametrize("points", [POINTS, LAYOUTS["grid"]])
def test_units_and_row_order_change_nothing(points, cutoff):
    km = nl.mesh(points, cutoff=cutoff)
    metres = nl.mesh(1000 * points[::-1] + [4e5, 5e6], cutoff=cutoff and 1000 * cutoff)
    assert_array_equal(km.triangles, metres.triangles)
    assert_allclose(1000 * km.vertices + [4e5, 5e6], metres.vertices, atol=1e-6, rtol=0)


def test_max_edge_and_cutoff_hold():
    mesh = nl.mesh(POINTS, max_edge=0.1, cutoff=0.03)
    corners = mesh.vertices[mesh.locate(np.random.default_rng(1).uniform(0.2, 0.8, (999, 2)))[0]]
    assert np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max() <= 0.1
    assert spatial.KDTree(mesh.vertices).query(POINTS)[0].max() <= 0.03


def test_a_mesh_without_a_buffer_follows_the_boundary_and_its_holes():
    hole = np.array([[0.2, 0.2], [0.7, 0.2], [0.7, 0.7], [0.2, 0.7], [0.2, 0.2]])
    mesh = nl.mesh(boundary=[ELL, hole], buffer=0, max_edge=0.2)
    sides, areas = sides_and_areas(mesh)
    assert areas.sum() == pytest.approx(2.75) and sides.max() <= 0.2
    assert_allclose(mesh.interpolation(ELL).sum(axis=1), 1)
    with pytest.raises(nl.ModelError, match="2 of 2 points"):
        mesh.interpolation([[0.5, 0.5], [1.5, 1.5]])
    assert nl.mesh([[9, 9]], boundary=ELL).interpolation([[9, 9], [1.5, 1.5]]).nnz == 6


def test_adjoining_regions_make_one_boundary():
    geopandas, shapely = pytest.importorskip("geopandas"), pytest.importorskip("shapely")
    regions = geopandas.GeoSeries([shapely.box(0, 0, 1, 1), shapely.box(1, 0, 2, 1)])
    assert sides_and_areas(nl.mesh(boundary=regions, buffer=0))[1].sum() == pytest.approx(2)


def test_the_field_has_the_matern_covariance():
    points = POINTS[:15]
    block = nl.matern(points, nl.mesh(points, max_edge=0.09, buffer=1.5))
    A = block.design().toarray()
    found = A @ level_covariance(block, np.log([2, 0.8])) @ A.T
    d = np.sqrt(8) / 0.8 * spatial.distance.cdist(points, points) + 1e-12
    assert_allclose(found, 4 * d * special.k1(d), rtol=0.05, atol=0.01)


@pytest.mark.parametrize("reach", [0.7, 3, 100])
def test_a_range_longer_than_the_mesh_keeps_the_matern_covariance(reach):
    block = nl.matern(POINTS, nl.mesh(POINTS, max_edge=0.1))
    A = block.design().toarray()
    found = A @ level_covariance(block, np.log([1, reach])) @ A.T
    d = np.sqrt(8) / reach * spatial.distance.cdist(POINTS, POINTS) + 1e-12
    assert_allclose(found, d * special.k1(d), atol=0.06)


def test_a_mesh_without_a_buffer_reflects_the_field():
    mesh = nl.mesh(boundary=SQUARE, buffer=0, max_edge=0.05)
    block = nl.matern([[0.5, 0.5], [0.5, 0]], mesh)
    A = block.design().toarray()
    found = A @ level_covariance(block, np.log([1, 0.35])) @ A.T
    assert_allclose(found.diagonal(), [1, 2], rtol=0.1)


def test_a_users_own_triangles_work_and_pickle():
    vertices = np.indices((5, 5)).reshape(2, -1).T / 4
    mesh = nl.mesh(vertices=vertices, triangles=spatial.Delaunay(vertices).simplices)
    block = pickle.loads(pickle.dumps(nl.matern(POINTS, mesh, name="s")))
    assert_allclose(block.design() @ vertices, POINTS)
    assert block.refined({"s.sd": 1, "s.range": 0.3}) is None
    assert "too coarse" in block.concerns({"s.sd": 1, "s.range": 0.3})[0]
    assert not block.concerns({"s.sd": 1, "s.range": 3})


def test_our_own_mesh_is_refined_to_the_range():
    block, estimates = nl.matern(MANY, name="s"), {"s.sd": 1, "s.range": 0.5, "noise": 2.5}
    finer = block.refined(estimates)
    assert finer.n_latent > 1.3 * block.n_latent and finer.mesh is not None
    assert finer.refined(estimates) is None and not finer.concerns(estimates)
    assert block.refined(estimates | {"s.range": 2}) is None
    assert block.refined(estimates | {"s.range": 2, "noise": 0.05}) is not None
    assert block.refined(estimates | {"s.range.q97.5": 20}) is None


def test_a_space_time_field_starts_coarse_and_is_refined_or_flagged():
    block = nl.kronecker(nl.matern(MANY), nl.ar1(np.arange(3000) % 20), name="s")
    assert block.n_latent < 20 * 1000
    long, short, tiny = (
        {"s.sd": 1, "noise": 2, "s.range": share * np.sqrt(2)} for share in (0.5, 0.2, 0.05)
    )
    assert block.refined(long) is None and not block.concerns(long)
    assert block.concerns(short) and not block.refined(short).concerns(short)
    assert block.refined(tiny).n_latent < 100_000 and block.refined(tiny).concerns(tiny)


def test_a_mesh_can_be_plotted():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    assert nl.mesh(POINTS).plot(figure.subplots()).lines


SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nl.matern(1000 * POINTS, nl.mesh(POINTS)), "60 of 60 points .* spans x from"),
        (lambda: nl.matern(POINTS).project([[0.5, np.nan]]), "missing in row 0"),
        (lambda: nl.matern(POINTS[:, 0], POINTS[:, 1]), "x and y together"),
        (lambda: nl.mesh(np.ones((5, 2))), "one place"),
        (lambda: nl.mesh(np.ones((5, 3))), "shape"),
        (lambda: nl.mesh(POINTS, max_edge=1e-5), "over 1000000 nodes"),
        (lambda: nl.mesh(POINTS, max_edge=[0.1, 0.5]), "one length"),
        (lambda: nl.mesh(boundary=[[0, 0], [2, 2], [2, 0], [0, 1]], buffer=0), "crosses itself"),
        (lambda: nl.mesh(vertices=SQUARE, triangles=[[1, 2, 3], [1, 3, 4]]), "numbered 0 to 3"),
        (lambda: nl.mesh(vertices=SQUARE, triangles=[[0, 1, 2]]), "vertex 3"),
        (lambda: nl.mesh(vertices=SQUARE, triangles=[[0, 1, 2], [0, 1, 3]]), "overlap"),
        (lambda: nl.mesh(vertices=SQUARE, triangles=[[0, 1, 1]]), "no area"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(nl.ModelError, match=message):
        make()
