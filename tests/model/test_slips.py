"""Columns that are not what the model takes them for."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
N = 84
D = pd.DataFrame({"y": rng.normal(size=N), "days": rng.uniform(20, 400, N)})
D["k"], D["years"] = rng.poisson(0.05 * D.days), D.days / 50
MONTHS = pd.date_range("2015-01-01", periods=N, freq="MS")


def model(formula, data=D, **options):
    return nl.Model.from_formula(formula, data, **{"family": "gaussian", **options})


@pytest.mark.parametrize("style", ["%Y%m", "%Y%m%d", "%Y%j", "%G%V"])
@pytest.mark.parametrize("term", ["ar1(t)", "rw2(t)"])
def test_numbers_that_spell_dates_are_refused(term, style):
    with pytest.raises(nl.ModelError, match="seems to spell dates"):
        model(f"y ~ {term}", D.assign(t=MONTHS.strftime(style).astype(int)))


@pytest.mark.parametrize("first", [1950, 19_000, 201_500, 2_000_001])
def test_numbers_that_count_are_not(first):
    assert len(model("y ~ ar1(t)", D.assign(t=first + np.arange(N))).blocks[0].levels) == N


def test_a_cycle_seen_in_part_is_questioned():
    with pytest.warns(nl.ModelWarning, match="from 121 to 204.*period of 84"):
        model("y ~ rw2(t, cyclic=True)", D.assign(t=121 + np.arange(N)))
    with pytest.warns(nl.ModelWarning, match="span 84 days"):
        model("y ~ rw2(t, cyclic=True)", D.assign(t=pd.date_range("2024-05-01", periods=N)))
    model("y ~ rw2(t, cyclic=True)", D.assign(t=MONTHS[:12].repeat(7)))
    model("y ~ rw2(t, period=365)", D.assign(t=121 + np.arange(N)))
    for whole in (np.arange(N) % 12 + 1, np.arange(N) % 12 * 30 - 180, np.arange(N) % 12 / 2):
        model("y ~ rw2(t, cyclic=True)", D.assign(t=whole))


def test_an_exposure_without_its_log_is_questioned():
    with pytest.raises(nl.ModelError, match=r"give log\(days\)"):
        model("k ~ offset(days)", family="poisson")
    with pytest.warns(nl.ModelWarning, match=r"give log\(years\)"):
        model("k ~ offset(years)", family="poisson")
    nl.Model(D.k, np.ones(N), family="poisson", offset=np.log(D.days))


def test_a_straight_line_leaves_a_smooth_no_noise():
    with pytest.raises(nl.ModelError, match="no noise"):
        model("y ~ s(days)", D.assign(y=2 * D.days + 1))


def test_a_failed_fit_points_to_ties():
    def fail(core):
        raise nl.FitError("It failed.")

    with pytest.raises(nl.FitError, match="same value, 4, in 80 of 100 rows"):
        model("y ~ 1", {"y": np.repeat([3.0, 4, 5], [10, 80, 10])}, family="student_t").run(fail)


def test_too_many_columns_are_refused():
    with pytest.raises(nl.ModelError, match="30,000 columns"):
        nl.Model(np.arange(50), np.ones((50, 30_000)), family="gaussian")


def test_an_unknown_keyword_is_named_with_those_that_exist():
    with pytest.raises(TypeError, match=r"'na_action'.*missing, mode"):
        nl.fit("y ~ days", D, family="gaussian", na_action="omit")


def test_masked_ratios_are_not_smoothed():
    with pytest.raises(nl.ModelError, match="masked"):
        nl.psis(np.ma.masked_greater(D.y.to_numpy(), 1))


def test_diagnostics_is_a_function_too():
    fit = nl.fit("y ~ days", D, family="gaussian")
    assert str(nl.diagnostics(fit)) == str(fit.diagnostics())
