"""The DataTree that ArviZ reads."""

import sys
from functools import cache

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
import saved_fits
from scipy import special, stats

pytest.importorskip("xarray")
MODES = {"nested_laplace": {}, "exact": {"n_iter": 600}, "nuts": {"n_iter": 600}}


@cache
def cbpp(mode):
    data = nl.datasets.cbpp().data.rename(index="row {}".format)
    data.loc["row 3", "incidence"] = np.nan
    options = {"family": "binomial", "n_trials": "size", "mode": mode, **MODES[mode]}
    return data.dropna(), nl.fit("incidence ~ C(period) + (1 | herd)", data, **options)


@pytest.mark.parametrize("mode", MODES)
def test_the_groups_are_labelled_and_come_from_the_same_draws(mode):
    data, fit = cbpp(mode)
    tree = fit.to_datatree()
    posterior = tree["posterior"]
    assert list(posterior["herd_level"]) == list(fit.latent().index)
    assert list(tree["observed_data"]["incidence_row"]) == list(data.index)
    assert list(tree["observed_data"]["incidence"]) == list(data.incidence)
    eta = posterior["herd"].sel(herd_level=data.herd.to_numpy()) + posterior["Intercept"]
    eta = eta.to_numpy()
    for name, period in zip(fit.model.coef_names[1:], (2, 3, 4), strict=True):
        eta = eta + posterior[name].to_numpy()[..., None] * (data.period == period).to_numpy()
    expected = stats.binom.logpmf(data.incidence, data["size"], special.expit(eta))
    np.testing.assert_allclose(tree["log_likelihood"]["incidence"], expected, atol=1e-9)
    new = tree["posterior_predictive"]["incidence"]
    means = fit.predict().loc[data.index, "mean"] * data["size"]
    np.testing.assert_allclose(new.mean(["chain", "draw"]), means, atol=0.5)
    if hasattr(fit, "chains"):
        names, chains = fit.chains()
        np.testing.assert_allclose(posterior["herd.sd"], chains[..., names.index("herd.sd")])
        assert tree["sample_stats"]["acceptance_rate"].shape == chains.shape[:2]
        if mode == "nuts":
            assert tree["sample_stats"]["diverging"].sum() == fit.n_divergent
            np.testing.assert_array_equal(tree["sample_stats"]["tree_depth"], fit.tree_depth)
        assert fit.to_datatree(100)["posterior"].sizes["draw"] == 100 // len(chains)


@pytest.mark.filterwarnings("ignore:Estimated shape")
@pytest.mark.parametrize("mode", MODES)
def test_arviz(mode):
    arviz = pytest.importorskip("arviz", minversion="1.0")
    fit = cbpp(mode)[1]
    tree, ours = fit.to_datatree(), fit.summary()
    theirs = arviz.summary(tree, round_to="none").loc[ours.index]
    assert ((theirs["mean"] - ours["mean"]).abs() < 0.2 * ours["sd"]).all()
    assert arviz.loo(tree).elpd == pytest.approx(fit.loo().elpd, abs=3)


@pytest.mark.parametrize("name", saved_fits.FITS)
def test_every_kind_of_model(name):
    fit = saved_fits.FITS[name]()
    tree = fit.to_datatree(20)
    assert list(tree["log_likelihood"]) == [arm.name for arm in fit.model.arms]
    assert len(tree["posterior"].data_vars) == len(fit.summary()) + len(fit.model.blocks)
    assert all(np.isfinite(values).all() for values in tree["log_likelihood"].data_vars.values())


def test_names_that_xarray_reserves():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"draw": rng.normal(size=30), "chain": np.arange(30) % 3})
    data["y"] = rng.normal(size=30)
    tree = nl.fit("y ~ draw + I(1 / draw) + (1 | chain)", data, family="gaussian").to_datatree(10)
    assert {"draw_", "chain_"} < set(tree["posterior"].data_vars)


def test_refusals(monkeypatch):
    fit = cbpp("nested_laplace")[1]
    with pytest.raises(nl.ModelError, match="or fewer"):
        fit.to_datatree(10**8)
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(ImportError, match=r"nestlap\[xarray\]"):
        fit.to_datatree()


def test_a_grid_fit_gives_four_chains_that_agree():
    draws = cbpp("nested_laplace")[1].to_datatree()["posterior"]["herd.sd"].to_numpy()
    assert draws.shape == (4, 250)
    assert stats.f_oneway(*draws).pvalue > 1e-3


@pytest.mark.parametrize(
    ("labels", "first"),
    [
        (pd.date_range("2024-01-01", periods=5, tz="Asia/Tokyo"), "2024-01-01T00:00:00+09:00"),
        (pd.period_range("2024-01", periods=5, freq="M"), "2024-01"),
        (pd.interval_range(0, 5), "(0, 1]"),
    ],
)
def test_labels_survive_netcdf(labels, first, tmp_path):
    pytest.importorskip("netCDF4")
    data = pd.DataFrame({"y": np.arange(15) % 4, "g": labels.repeat(3)}, labels.repeat(3))
    nl.fit("y ~ (1 | g)", data, family="poisson").to_datatree(8).to_netcdf(tmp_path / "fit.nc")
    with sys.modules["xarray"].open_datatree(tmp_path / "fit.nc") as tree:
        assert tree["posterior"]["g_level"][0] == tree["observed_data"]["y_row"][0] == first
