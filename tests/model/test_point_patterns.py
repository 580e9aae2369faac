"""Point processes, against histograms and closed forms."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Fixed
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(0)
PIXELS = pd.DataFrame(2.0 * np.indices((10, 8)).reshape(2, -1).T + 1, columns=["x", "y"])
PIXELS["slope"] = PIXELS.x / 10 - 1
POINTS = pd.DataFrame({"y": 16 * RNG.random(400), "x": 20 * np.sqrt(RNG.random(400))})
FIELD = {"matern.sd": Fixed(0.5), "matern.range": Fixed(8)}


def histogram(points):
    return np.histogram2d(points.x, points.y, (10, 8), [(0, 20), (0, 16)])[0].ravel()


@pytest.mark.parametrize("formula", ["~ slope", "~ slope + matern(x, y)", "~ matern(y, x)"])
def test_points_are_counted_in_their_pixels(formula):
    model = nl.point_process(formula, POINTS, PIXELS, area=4)
    assert_array_equal(model.arms[0].response.y, histogram(POINTS))


def test_new_rows_get_the_intensity_and_their_total_is_the_abundance(tmp_path):
    pixels = PIXELS.assign(size=4.0, count=1)
    fit = nl.fit(
        nl.point_process("~ slope + matern(x, y)", POINTS, pixels, area="size", priors=FIELD)
    )
    fit.save(tmp_path / "fit")
    fit = nl.load(tmp_path / "fit")
    assert_allclose(4 * fit.predict(PIXELS)["mean"], fit.predict()["mean"])
    total = fit.predict(pixels, weights="size", total=True).iloc[0]
    assert total["mean"] == pytest.approx(400, abs=4) and total["sd"] == pytest.approx(20, rel=0.1)


def test_each_copy_of_a_field_counts_its_own_points():
    pixels = pd.concat([PIXELS.assign(year=year) for year in (2001, 2002)], ignore_index=True)
    points = POINTS.assign(year=np.where(np.arange(400) < 100, 2001, 2002))
    model = nl.point_process("~ replicate(matern(x, y), year)", points, pixels, area=4)
    counts = np.r_[histogram(points[:100]), histogram(points[100:])]
    assert_array_equal(model.arms[0].response.y, counts)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"formula": "n ~ matern(x, y)"}, "no left side"),
        ({"points": POINTS + 10}, "points are in no pixel"),
        ({"pixels": pd.concat([PIXELS, PIXELS], ignore_index=True)}, "one centre"),
        ({"area": 0}, "above 0"),
        ({"area": "size"}, "no column 'size'"),
        ({"formula": "~ slope", "points": POINTS.add_suffix("1")}, "share none"),
    ],
)
def test_bad_input_is_named(changes, message):
    given = {"formula": "~ matern(x, y)", "points": POINTS, "pixels": PIXELS, "area": 4}
    with pytest.raises(nl.ModelError, match=message):
        nl.point_process(**given | changes)
