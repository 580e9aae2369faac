"""What the plots draw, and the notebook view."""

import sys
from functools import cache
from html.parser import HTMLParser

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
import saved_fits
from scipy import stats

pytest.importorskip("matplotlib").use("Agg")
pyplot = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


@cache
def fitted(name):
    return saved_fits.FITS[name]()


def test_marginals_draw_the_priors_and_posteriors():
    priors = {"herd.sd": nl.priors.Exponential(2), "Intercept": nl.priors.Normal(-1, 0.5)}
    options = {"family": "binomial", "n_trials": "size", "priors": priors}
    fit = nl.fit("incidence ~ (1 | herd)", nl.datasets.cbpp().data, **options)
    laws = [stats.norm(-1, 0.5), stats.expon(scale=0.5)]
    for ax, law in zip(fit.plot.marginals().axes, laws, strict=True):
        (x, y), (at, prior) = (line.get_data() for line in ax.lines)
        shown = (at > x[0]) & (at < x[-1])
        np.testing.assert_allclose(prior[shown], law.pdf(at[shown]), rtol=0.01)
        row = fit.summary().loc[ax.get_title()]
        assert y.sum() * (x[1] - x[0]) == pytest.approx(1, abs=0.01)
        assert np.average(x, weights=y) == pytest.approx(row["mean"], abs=0.05 * row["sd"])
        assert np.sqrt(np.cov(x, aweights=y, bias=True)) == pytest.approx(row["sd"], rel=0.05)


def test_the_prior_of_a_parameter_of_several_axes_is_its_marginal():
    """With no response observed, the posterior is the prior."""
    x = np.arange(12.0) % 4
    block = nl.slopes(np.arange(12) // 4, np.column_stack([np.ones(12), x]), name="g")
    fit = nl.nested_laplace(nl.Model(np.full(12, np.nan), None, block, family="poisson"))
    (x, y), (at, prior) = (line.get_data() for line in fit.plot.marginals("g.sd[0]").axes[0].lines)
    np.testing.assert_allclose(prior[1:], np.interp(at, x, y)[1:], atol=0.15 * y.max())


def test_effects():
    fit = fitted("fields")
    table, ax = fit.latent("t"), fit.plot.effect("t")
    np.testing.assert_array_equal(ax.lines[-1].get_data(), [table.index, table["mean"]])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (table["q2.5"].min(), table["q97.5"].max())
    legend = fitted("products").plot.effect().get_legend()
    assert [text.get_text() for text in legend.texts] == sorted(set(saved_fits.table().site))
    ranked = fitted("areal").latent().sort_values("mean").index
    assert [t.get_text() for t in fitted("areal").plot.effect().get_yticklabels()] == list(ranked)


def test_a_map_matches_by_label():
    geopandas, shapely = map(pytest.importorskip, ("geopandas", "shapely"))
    fit, names = fitted("areal"), list("fbdaec")
    shapes = [shapely.box(k, 0, k + 1, 1) for k in range(6)]
    regions = geopandas.GeoDataFrame({"region": names}, geometry=shapes)
    colours = fit.plot.map(regions).collections[0].get_array()
    np.testing.assert_array_equal(colours, fit.latent().loc[names, "mean"])
    colours = fit.plot.map(regions.set_index("region")[:3], column="sd").collections[0].get_array()
    np.testing.assert_array_equal(colours, fit.latent().loc[names[:3], "sd"])
    partial = fit.plot.map(regions, pd.Series({"a": 1.0, "b": 2.0}), on="region")
    assert list(partial.collections[0].get_array()) == [2, 1]
    with pytest.raises(nl.ModelError, match="no shape: 'a'"):
        fit.plot.map(regions.replace({"a": "A"}))


def test_the_grid_and_the_traces():
    fit = fitted("areal")
    dots = fit.plot.grid().axes[0].collections[0]
    np.testing.assert_array_equal(dots.get_array(), np.sort(fit.weights))
    np.testing.assert_array_equal(dots.get_offsets()[-1], fit.theta_grid[fit.weights.argmax()])
    names, chains = fitted("exact").chains()
    lines = fitted("exact").plot.trace(names[1]).axes[0].lines
    np.testing.assert_array_equal([line.get_ydata() for line in lines], chains[..., 1])
    for call in (fit.plot.trace, fitted("exact").plot.grid, lambda: fit.plot.marginals(["no"])):
        with pytest.raises(nl.ModelError):
            call()


@pytest.mark.parametrize("name", ["areal", "exact", "times", "scaled"])
def test_checks_show_the_data_and_the_verdict(name):
    fit = fitted(name)
    figure = fit.plot.predictive(20, arm=fit.model.arms[-1].name)
    assert figure.axes[0].lines[0].get_ydata().sum() == saved_fits.N
    title = fit.plot.diagnostics().get_title("left")
    assert title.replace("\n", " ") == f"Verdict: {fit.diagnostics().reliability}"
    assert [ax.get_title() for ax in fit.plot.marginals().axes] == list(fit.summary().index)


def test_labels_stay_text():
    odd = "<script>$\\oops$ & </table>"
    block = nl.iid(np.array([odd, "b"] * 5), name=odd + "g")
    fit = nl.fit(nl.Model(np.arange(10), pd.DataFrame({odd: np.ones(10)}), block, family="poisson"))
    fit.plot.marginals().canvas.draw()
    fit.plot.effect().figure.canvas.draw()
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(fit._repr_html_())
    assert "script" not in tags
    assert texts.count(odd) == 2
    assert f"Verdict: {fit.diagnostics().reliability}" in texts


def test_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    for plot in (fitted("areal").plot.marginals, fitted("areal").plot.grid):
        with pytest.raises(ImportError, match=r"nestlap\[plot\]"):
            plot()
