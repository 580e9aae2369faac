"""The convergence status rule, and its way in from weighted draws."""

import nestlap as nl
import numpy as np
import pytest

GOOD = {"ess_best": 250, "mce_p90": 0.05, "khat": 0.2, "flat": False}
BEHIND = {"ess_best": 140, "ess_all": 700, "ess_all_target": 1000, "n_draws": 50_000, "slope": 0.98}


def status(**changes):
    return nl.convergence_status(**GOOD | changes)


def below(x):
    return np.nextafter(x, -np.inf)


def above(x):
    return np.nextafter(x, np.inf)


def test_worked_example():
    result = status(**BEHIND, mce_p90=0.08, flat=None, ess_untempered_frac=2e-5)
    assert (result.status, result.label) == ("yellow", "Usable with caution")
    assert (round(result.n_draws_more), result.sims_projected_for_green) == (21_429, 81_429)
    assert result.reasons == [
        "the ESS is 140 against a target of 200: run about 21,429 more simulations"
    ]
    assert list(result.checks.check) == ["ess", "mce", "khat", "informativeness"]
    assert list(result.checks.threshold_green) == [200, 0.1, 0.5, 0.01]
    np.testing.assert_equal(list(result.checks.threshold_yellow), [100, 0.15, 0.7, np.nan])
    assert result.projection_reliable and not result.sampling_green and result.flat is False


EDGES = {
    "ess_best": ([200], [below(200), 100], [below(100), np.nan, None]),
    "mce_p90": ([0.1], [above(0.1), 0.15, np.nan], [above(0.15), np.inf]),
    "khat": ([below(0.5), -2], [0.5, below(0.7), np.nan], [0.7, np.inf]),
    "ess_untempered_frac": ([below(0.01)], [0.01, 1], []),
    "flat": ([False], [True, np.True_, None, np.nan], []),
}


@pytest.mark.parametrize("name", EDGES)
def test_band_edges(name):
    for colour, values in zip(("green", "yellow", "red"), EDGES[name], strict=True):
        for value in values:
            result = status(**{name: value})
            assert (result.status, len(result.reasons)) == (colour, colour != "green")
            assert result.sampling_green == (colour == "green" or name.startswith(("fl", "ess_u")))


def test_flat_needs_an_ess_of_twenty():
    assert status(ess_untempered_frac=0.1, n_draws=200).flat
    assert not status(ess_untempered_frac=0.1, n_draws=199, flat=True).flat


@pytest.mark.parametrize(
    ("cause", "tied", "colour"),
    [
        ("tied tail", None, "green"),
        ("too few draws", 10, "yellow"),
        ("too few distinct tail ratios", 9, "yellow"),
        ("too few distinct tail ratios", 10, "green"),
    ],
)
def test_undefined_khat(cause, tied, colour):
    result = status(khat=None, khat_cause=cause, n_tied_max=tied)
    assert result.status == colour
    assert ("plateau" in result.checks.reason[3]) == (tied == 10)


@pytest.mark.parametrize("n", [0, 1])
def test_failed_run(n):
    result = status(**BEHIND | {"n_draws": n}, n_attempted=500)
    assert result.status == "red" and "failed" in result.reasons[0] and result.flat is None
    assert result.checks.reason.str.contains("not assessed").all()
    assert np.isnan(result.sims_projected_for_green)
    assert status(n_draws=2).status == "green"


def test_projections():
    halved = status(mce_p90=0.2, n_draws=1000, n_attempted=2000)
    assert (halved.success_rate, halved.sims_projected_for_green) == (0.5, 10_000)
    assert "6,000 more simulations (an unreliable projection" in halved.reasons[0]
    assert status(**BEHIND, mce_p90=0.2, fixed_mode=True).sims_projected_for_green == 200_000
    assert status(ess_best=9, n_draws=10, n_draws_projected=40).sims_projected_for_green == 540
    assert np.isnan(status(khat=0.9, n_draws=1000).sims_projected_for_green)
    assert status(n_draws=50, n_draws_projected=40).n_draws_more == 0


def test_khat_trend():
    falling = {"khat": 0.7, "khat_trend": "falling", "khat_trend_slope": -0.1, "n_draws": 1000}
    assert "4,000 simulations in all, within" in status(**falling, max_simulations=5e3).reasons[0]
    assert "beyond the budget" in status(**falling, max_simulations=3e3).reasons[0]
    assert "too slowly" in status(**falling | {"khat": np.inf}).reasons[0]
    for trend in ("uncertain", "not falling"):
        assert trend in status(khat=0.6, khat_trend=trend).reasons[0]


def test_flags_leave_the_colour():
    result = status(
        budget_exhausted=True, slope=below(0.8), size_bound="min_members", fixed_mode=True
    )
    names = ["budget_cap_reached", "ess_growth_stalled", "ensemble_size_bound", "fixed_budget"]
    assert (result.status, result.flags, len(result.flag_text)) == ("green", names, 4)
    assert not result.projection_reliable
    plain = status(slope=0.8, size_bound="ratio")
    assert plain.projection_reliable and not plain.flags


def test_thresholds_can_be_overridden():
    result = status(thresholds={"khat_green": 0.1})
    assert (result.status, result.thresholds["khat_green"]) == ("yellow", 0.1)
    assert status().thresholds["khat_green"] == 0.5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"thresholds": {"khat": 1}}, "unknown threshold"),
        ({"thresholds": {"mce_green": 0.2}}, "at most mce_yellow"),
        ({"thresholds": {"khat_yellow": 0.4}}, "at most khat_yellow"),
        ({"thresholds": {"ess_yellow_frac": 2}}, "between 0 and 1"),
        ({"ess_best": [1, 2]}, "one number"),
        ({"mce_p90": -1}, "at least 0"),
        ({"khat_trend": "down"}, "one of"),
        ({"n_draws": 10, "n_attempted": 5}, "cannot exceed"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(nl.ModelError, match=message):
        status(**changes)


def prior_draws(n, seed=0):
    draws = np.random.default_rng(seed).normal(size=(n, 2))
    return -0.5 * np.square(draws / 0.06).sum(axis=1), draws


def test_weighted_draws_turn_green_where_projected():
    early = nl.weighted_status(*prior_draws(12_000))
    assert early.status != "green" and early.flat is False
    # The ESS is a share s^2 (2 + s^2) / (1 + s^2)^2 of the draws.
    assert early.n_draws_projected == pytest.approx(200 / 0.00716, rel=0.25)
    assert nl.weighted_status(*prior_draws(200_000)).status == "green"


@pytest.mark.parametrize("batches", [None, np.arange(4000) // 40])
def test_monte_carlo_error_is_that_of_reruns(batches):
    draws = np.random.default_rng(1).normal(size=(200, 4000))
    weights = np.exp(-1.5 * draws**2)
    spread = np.std((weights * draws).sum(axis=1) / weights.sum(axis=1)) / 0.5
    result = nl.weighted_status(np.log(weights[0]), draws[0], batches=batches, flat=False)
    assert result.checks.value[1] == pytest.approx(spread, rel=0.2)
    assert result.status == "green"


def test_failed_simulations_and_flat_weights():
    log_weights, draws = np.zeros(1000), prior_draws(1000)[1]
    log_weights[:100], log_weights[100:200], draws[:200] = np.nan, -np.inf, np.nan
    result = nl.weighted_status(log_weights, draws)
    assert result.success_rate == 0.8 and result.flat and result.sampling_green
    assert "failed" in nl.weighted_status(log_weights[:200], draws[:200]).reasons[0]
    with pytest.raises(nl.ModelError, match="row 0"):
        nl.weighted_status(np.zeros(1000), draws)
    with pytest.raises(nl.ModelError, match="each row"):
        nl.weighted_status(log_weights, draws.T)
