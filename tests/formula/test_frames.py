"""Frames of every library, with their zones, places, orders, labels and gaps."""

import geopandas
import nestlap as nl
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
N = 48
D = pd.DataFrame({"y": rng.normal(size=N), "x": rng.normal(size=N), "w": rng.uniform(1, 2, N)})
D["t"] = pd.date_range("2024-01-01", periods=N, freq="h", tz="Asia/Tokyo")
D["site"], D["dose"] = np.repeat(["North", "South", "East", "West"], 12), [0.3, 0.1, 0.2] * 16
D["size"] = pd.Categorical(["small", "medium", "large"] * 16, ["small", "medium", "large"])
LIBRARIES = {
    "polars": lambda d: pl.from_pandas(d).cast({"size": pl.Enum(list(D["size"].cat.categories))}),
    "lazy": lambda d: LIBRARIES["polars"](d).lazy(),
    "arrow": pa.Table.from_pandas,
    "mapping": lambda d: LIBRARIES["polars"](d).to_dict(),
}


def model(formula, data=D, **options):
    return nl.Model.from_formula(formula, data, **{"family": "gaussian", **options})


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_design_of_pandas(library):
    formula, frame = "y ~ x + size + site + I(t.dt.hour >= 9)", LIBRARIES[library](D)
    expected, fitted = model(formula), model(formula, frame)
    assert fitted.coef_names == expected.coef_names
    assert_array_equal(fitted.rows().X[:, -1], np.arange(N) % 24 >= 9)
    assert_array_equal(fitted.rows().X, expected.rows().X)
    assert_array_equal(expected.rows(frame).X, expected.rows().X)


def test_an_enum_keeps_its_order():
    levels = model("y ~ rw1(size)", LIBRARIES["polars"](D)).blocks[0].levels
    assert list(levels) == ["small", "medium", "large"]


def test_new_rows_are_read_in_the_fitted_zone(tmp_path):
    nl.laplace(model("y ~ I(t.dt.hour >= 12)")).save(tmp_path / "fit")
    fit = nl.load(tmp_path / "fit")
    assert_allclose(fit.predict(D.assign(t=D.t.dt.tz_convert("UTC"))), fit.predict())
    with pytest.raises(nl.ModelError, match="Asia/Tokyo, but has none"):
        fit.predict(D.assign(t=D.t.dt.tz_localize(None)))


def test_new_rows_are_brought_into_the_fitted_crs(tmp_path):
    places = geopandas.points_from_xy(5e5 + 300 * D.x, 5.5e6 + 900 * D.w)
    data = geopandas.GeoDataFrame(D, geometry=places, crs=32632)
    nl.laplace(model("y ~ geometry.x + I(geometry.y / 1000)", data)).save(tmp_path / "fit")
    fit = nl.load(tmp_path / "fit")
    assert_allclose(fit.predict(data.to_crs(4326))["mean"], fit.predict()["mean"], atol=1e-6)


def test_degrees_are_not_scaled_into_a_plane():
    data = geopandas.GeoDataFrame(
        D[["y", "x"]], geometry=geopandas.points_from_xy(D.x, D.w), crs=4326
    )
    with pytest.raises(nl.ModelError, match="in degrees"):
        model("y ~ matern(geometry.x / 1000, geometry.y / 1000)", data)
    assert model("y ~ .", data).coef_names == ["Intercept", "x"]


DAYS = pd.date_range("2023-01-02", periods=N, freq="7D")


@pytest.mark.parametrize(
    "values",
    [
        [f"{v:,.0f}".replace(",", " ") for v in 9000 * D.w],
        [f"{v:.0f} kg" for v in 60 * D.w],
        [f"CHF {v:.2f}" for v in D.w],
        DAYS.strftime("%d-%b-%y"),
        DAYS[:4].repeat(12).strftime("%B %d, %Y"),
        [f"{k // 4}:{15 * (k % 4):02}" for k in range(N)],
    ],
)
def test_text_of_numbers_or_dates_is_not_a_factor_unasked(values):
    with pytest.raises(nl.ModelError, match=r"[Ww]rite C\(v\)"):
        model("y ~ v", D.assign(v=values))


@pytest.mark.parametrize(
    "levels", [[f"{a}-{a + 4}" for a in range(0, 60, 5)], [f"p{k}" for k in range(24)]]
)
def test_bands_and_names_with_digits_are_factors(levels):
    assert len(model("y ~ v", D.assign(v=levels * (N // len(levels)))).coef_names) == len(levels)


@pytest.mark.parametrize("term", ["{}", "(1 | {})", "(1 | size:{})"])
def test_labels_that_nearly_match_are_questioned(term):
    first, site, dose = D.index == 0, term.format("site"), term.format("C(dose)")
    with pytest.warns(nl.ModelWarning, match="north' and '.*North'"):
        model(f"y ~ {site}", D.assign(site=D.site.mask(first, "north")))
    with pytest.warns(nl.ModelWarning, match="only by rounding"):
        model(f"y ~ {dose}", D.assign(dose=D.dose.mask(first, 0.1 + 0.2)))
    for twin in ("\N{FULLWIDTH LATIN CAPITAL LETTER N}orth", "North\N{ZERO WIDTH SPACE}"):
        with pytest.raises(nl.ModelError, match="would be separate levels"):
            model(f"y ~ {site}", D.assign(site=D.site.mask(first, twin)))
    with pytest.raises(nl.ModelError, match="'NORTH' is not the fitted level 'North'"):
        model(f"y ~ {site}").rows(D.assign(site="NORTH"))


@pytest.mark.parametrize(("dtype", "dose"), [("float64", 0.1 + 0.2), ("float32", 0.3)])
@pytest.mark.parametrize("term", ["C(dose)", "(1 | dose)"])
def test_a_new_number_is_the_level_that_it_rounds_to(term, dtype, dose):
    fit = nl.laplace(model(f"y ~ {term}", D.astype({"dose": dtype})))
    assert_allclose(fit.predict({"dose": [dose]}), fit.predict()[:1])


GAPS = D.assign(
    x=D.x.mask(D.index % 7 == 0),
    site=D.site.mask(D.index == 3).mask(D.index == 4, " "),
    w=D.w.round().mask(D.index == 5),
    dose=D.dose.astype(str).mask(D.index == 6, "NA"),
    y=D.y.mask(D.index == 8),
    unused=np.nan,
)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("weights", ["w", GAPS.w.to_numpy()])
def test_incomplete_rows_are_dropped_on_request(frame, weights, tmp_path):
    formula, kept = (
        "y ~ scale(x) + dose + (1 | site)",
        (D.index % 7 > 0) & ~D.index.isin([3, 4, 5, 6]),
    )
    nl.laplace(model(formula, frame(GAPS), weights=weights, missing="drop")).save(tmp_path / "fit")
    fit = nl.load(tmp_path / "fit")
    expected = nl.laplace(model(formula, GAPS[kept], weights="w"))
    pd.testing.assert_frame_equal(fit.predict(), expected.predict())
    assert "11 rows dropped" in str(fit)
    with pytest.raises(nl.ModelError, match='missing="drop"'):
        model(formula, frame(GAPS))


def test_a_gap_that_the_formula_fills_drops_no_row():
    assert len(model("y ~ I(x.fillna(0))", GAPS, missing="drop").rows()) == N


def test_a_row_with_neither_response_nor_covariate_is_left_out():
    data = D.assign(x=D.x.mask(D.index == 3), y=D.y.mask(D.index.isin([3, 4])))
    assert list(model("y ~ x", data).rows().labels) == [0, 1, 2, *range(4, N)]
