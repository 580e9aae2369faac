"""What the plots of effects, residuals and fields draw, against the numbers behind them."""

from functools import cache

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

pytest.importorskip("matplotlib").use("Agg")
pyplot = pytest.importorskip("matplotlib.pyplot")

rng = np.random.default_rng(0)
N = 96
D = pd.DataFrame(
    {"x": rng.uniform(0, 2, N), "f": ["a", "$\\oops$"] * 48, "e": rng.uniform(1, 3, N)}
)
D["r"], D["t"] = np.arange(N) % 8, np.arange(N) // 32
D["east"], D["north"] = (rng.uniform(size=32)[np.arange(N) % 32] for _ in range(2))
D["y"] = rng.poisson(D.e * np.exp(0.5 * D.x + (D.f == "a")))
D["v"] = np.sin(4 * D.east) + D.t * D.north + rng.normal(0, 0.2, N)


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


@cache
def counts():
    return nl.fit("y ~ x + f + offset(log(e))", D, family="poisson")


def test_a_response_curve_is_the_predicted_rate_over_the_observed_ones():
    ax = counts().plot.response("x", by="f")
    ax.figure.canvas.draw()
    at = next(k for k, line in enumerate(ax.lines) if line.get_label() == "a")
    (x, mean), (_, rates) = ax.lines[at].get_data(), ax.lines[at + 1].get_data()
    assert_allclose(mean, counts().predict({"x": x, "f": "a", "e": 1.0})["mean"], rtol=0.01)
    assert_allclose(rates, (D.y / D.e)[D.f == "a"])
    assert (
        "per unit of exposure" in ax.get_ylabel() and ax.get_legend().get_title().get_text() == "f"
    )
    with pytest.raises(nl.ModelError, match="must be two of the columns"):
        counts().plot.response("z")


def test_a_forest_of_ratios():
    ax = counts().plot.forest(ratio=True)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends, np.exp(counts().summary()[["q2.5", "q97.5"]][1:]))
    table = counts().contrast("f", level=0.8)
    ax = counts().plot.forest(table)
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[1].get_xdata(), table.q50)
    assert "80% interval" in ax.get_xlabel()


def test_a_rootogram_hangs_the_counts_from_their_expected_frequencies():
    ax = counts().plot.rootogram(2000)
    heights = np.array([bar.get_height() for bar in ax.patches])
    assert_allclose(heights[:10] ** 2, np.bincount(D.y)[:10])
    assert (heights**2).sum() == pytest.approx(N)
    expected = stats.poisson.pmf(np.arange(10)[:, None], counts().predict()["mean"]).sum(axis=1)
    assert_allclose(ax.lines[0].get_ydata()[:10], np.sqrt(expected), atol=0.06)


def test_residuals_and_sensitivities():
    ax = counts().plot.residuals("x", seed=1).axes[1]
    assert_allclose(ax.lines[0].get_data(), [D.x, counts().residuals(seed=1)])
    label = counts().plot.sensitivity("x").axes[0].get_xlabel()
    assert f"likelihood {counts().sensitivity().likelihood['x']:.2f}" in label


@pytest.mark.parametrize("column", ["mean", "sd"])
def test_small_maps_show_the_kriged_field(column):
    fit = nl.fit(
        "v ~ 0 + kronecker(matern(east, north), ar1(t))", D, family="gaussian", mode="laplace"
    )
    *axes, _ = fit.plot.field(column=column, levels=[2, 0]).axes
    assert [ax.get_title() for ax in axes] == ["t 2", "t 0"]
    image = axes[0].images[0]
    left, right, bottom, top = image.get_extent()
    height, width = image.get_array().shape
    east, north = left + 20.5 * (right - left) / width, bottom + 30.5 * (top - bottom) / height
    expected = fit.predict({"east": [east], "north": [north], "t": [2]})[column].item()
    assert image.get_array()[30, 20] == pytest.approx(expected, abs=1e-6)
    assert image.get_clim() == axes[1].images[0].get_clim()


def test_small_maps_on_a_mesh():
    context = {"mesh": nl.mesh(D[["east", "north"]], max_edge=0.4)}
    formula = "v ~ replicate(matern(east, north, mesh), t)"
    fit = nl.fit(formula, D, family="gaussian", mode="laplace", context=context)
    shown = fit.plot.effect().axes[1].collections[0].get_array()
    assert_allclose(shown, fit.latent()["mean"].xs(1, level="t"))


def test_small_choropleths():
    geopandas, shapely = map(pytest.importorskip, ("geopandas", "shapely"))
    context = {"ring": {k: [(k - 1) % 8, (k + 1) % 8] for k in range(8)}}
    fit = nl.fit("y ~ replicate(icar(r, ring), t)", D, family="poisson", context=context)
    shapes = [shapely.box(k, 0, k + 1, 1) for k in range(8)]
    regions = geopandas.GeoDataFrame({"r": range(7, -1, -1)}, geometry=shapes)
    shown = fit.plot.map(regions).axes[2].collections[0].get_array()
    assert_allclose(shown, fit.latent()["mean"].xs(2, level="t")[::-1])
