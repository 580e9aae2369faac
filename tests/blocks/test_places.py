"""Coordinates mean the same whatever their CRS, names or order."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Fixed
from numpy.testing import assert_allclose

geopandas, shapely = pytest.importorskip("geopandas"), pytest.importorskip("shapely")

E, N = np.random.default_rng(3).uniform(0, 1000, (2, 40))
MAP = geopandas.GeoDataFrame(
    {"X": E, "Y": N, "y": np.sin(E / 150) + N / 500},
    geometry=geopandas.points_from_xy(5e5 + E, 5.5e6 + N),
    crs=32632,
)
GLOBE = MAP.to_crs(4326).assign(lon=lambda g: g.geometry.x, lat=lambda g: g.geometry.y)


def fit(term, data, reach):
    priors = {"matern.range": Fixed(reach), "matern.sd": Fixed(1), "sigma": Fixed(0.2)}
    return nl.fit(f"y ~ {term}", data, family="gaussian", priors=priors)


def means(fitted, newdata=None):
    return fitted.predict(newdata)["mean"]


@pytest.mark.parametrize("term", ["matern(geometry)", "matern(geometry.x, geometry.y)"])
def test_new_rows_are_brought_into_the_fitted_crs(term):
    fitted = fit(term, MAP, 400)
    for crs in (32632, 23032, 4326):
        assert_allclose(means(fitted, MAP.to_crs(crs)), means(fitted), atol=1e-3)


def test_a_geodataframe_gets_one_back():
    fitted, new = fit("matern(geometry)", MAP, 400), GLOBE[::-3]
    found = fitted.predict(new)
    assert found.crs == new.crs and found.geometry.geom_equals(new.geometry).all()
    assert type(fitted.predict(new, total=True)) is pd.DataFrame


def test_spatial_cross_validation_predicts_each_patch_from_the_others():
    fitted = fit("0 + matern(X, Y)", MAP, 400)
    labels, held_out = fitted.spatial_patches(4), fitted.spatial_cv(4).predictions
    assert np.bincount(labels).tolist() == [10] * 4
    assert (MAP.groupby(labels)[["X", "Y"]].std() < 220).all(axis=None)
    for patch in range(4):
        refit, rows = fit("0 + matern(X, Y)", MAP[labels != patch], 400), labels == patch
        assert_allclose(held_out["mean"][rows], means(refit, MAP[rows]), atol=0.05)
    with pytest.raises(nl.ModelError, match="matern term"):
        nl.fit("y ~ X", MAP, family="gaussian").spatial_cv()


def test_a_block_from_arrays_keeps_its_crs_and_names():
    shapes, named = nl.matern(MAP.geometry), nl.matern(MAP[["X", "Y"]])
    theta = np.log([1, 400])
    moved = shapes.project(GLOBE.geometry).design(theta)
    assert_allclose(moved.toarray(), shapes.design().toarray(), atol=1e-3)
    assert (named.project(MAP[["Y", "X"]]).matrix != named.design()).nnz == 0
    with pytest.raises(nl.ModelError, match="degrees"):
        named.project(GLOBE.geometry)


@pytest.mark.parametrize(
    "term",
    ["matern(geometry)", "matern(lon, lat, sphere=True)", "matern(lat, lon, sphere=True)"],
)
def test_degrees_are_on_the_sphere_in_km(term):
    fitted = fit(term, GLOBE, 0.4)
    assert_allclose(means(fitted, GLOBE), means(fit("matern(X, Y)", MAP, 400)), atol=0.005)
    assert "km" in str(fitted)


def test_points_are_brought_into_the_crs_of_their_pixels():
    model = nl.point_process("~ matern(geometry)", GLOBE[["geometry"]][::2], MAP, area=1)
    assert model.arms[0].response.y.tolist() == [1, 0] * 20


def test_degrees_are_never_a_plane():
    assert nl.matern(GLOBE[["lat", "lon"]]).coordinates.sphere
    assert not nl.matern(GLOBE[["lat", "lon"]], sphere=False).coordinates.sphere
    assert not nl.matern(pd.DataFrame({"lon": E, "lat": N})).coordinates.sphere
    for make in (nl.mesh, lambda points: nl.matern(points, sphere=False)):
        with pytest.raises(nl.ModelError, match=r"degrees.*Project"):
            make(GLOBE.geometry)


def test_polygons_may_come_in_a_list_or_in_another_crs():
    halves = [shapely.box(5e5 + x, 5.5e6, 5e5 + x + 500, 5.5e6 + 1000) for x in (0, 500)]
    elsewhere = geopandas.GeoSeries(halves, crs=32632).to_crs(4326)
    for boundary in (halves, np.array(halves), elsewhere):
        mesh = nl.mesh(MAP.geometry, boundary=boundary, buffer=0, max_edge=200)
        assert_allclose(np.ptp(mesh.vertices, axis=0), 1000, rtol=1e-4)
    with pytest.raises(nl.ModelError, match="polygons"):
        nl.mesh(boundary=list(MAP.geometry))
