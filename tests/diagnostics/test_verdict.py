"""Every regime, band and declined reason, provoked by a real fit."""

import nestlap as nl
import numpy as np
import pytest
import reference_models as ref
from closures import NOISE, prior_only
from nestlap.diagnostics.reliability import BIAS_BANDS, K_BANDS, SKEW_BANDS, band
from nestlap.priors import Exponential, Normal
from scipy import stats


def report(model, grid="auto", **control):
    return nl.nested_laplace(model, grid=grid, control=nl.Control(**control)).diagnostics()


def counts(y, prior_sd=10):
    return nl.Model(y, ref.ones(len(y)), family="poisson", beta_prior=Normal(0, prior_sd))


def normal(sd, centre=0.0, **options):
    return prior_only(lambda t: -0.5 * ((t[0] - centre) / sd) ** 2, {"a": 0.0}, **options)


@pytest.mark.parametrize(
    ("limits", "edges"), [(K_BANDS, (0.5, 0.7)), (SKEW_BANDS, (0.5, 1)), (BIAS_BANDS, (0.1, 0.25))]
)
def test_band_edges(limits, edges):
    values = [
        np.nextafter(edges[0], 0),
        edges[0],
        np.nextafter(edges[1], 0),
        edges[1],
        np.inf,
        np.nan,
    ]
    assert [band(v, limits) for v in values] == [
        "good",
        "ok",
        "ok",
        "unreliable",
        "unreliable",
        None,
    ]


def test_a_good_fit():
    fit = nl.nested_laplace(ref.epil())
    found = fit.diagnostics()
    assert (found.reliability, found.outer_regime) == ("reliable", "spread")
    assert (found.grid_placement, found.grid_recentred_axes) == ("recentred", fit.theta_names)
    assert found.ess_grid == pytest.approx(1 / np.sum(fit.weights**2))
    assert found.inner_skew_probed == found.inner_skew_scored == 5
    assert list(found.table.parameter) == list(fit.summary().index)
    draws = fit.draws(found.n_draws, fit.seed)
    np.testing.assert_allclose(
        [draws[name].std() for name in found.table.index], found.table.sd, 0.1
    )
    assert list(fit.diagnostics(["trt"]).table.index) == ["trt"]
    assert found.summary.loc[0, "pareto_k"] == fit.pareto_k
    assert fit.convergence_status().status == "green"
    assert nl.check_diagnostics(fit)


def test_toenail_is_caught_by_its_bias():
    fit = nl.nested_laplace(ref.toenail())
    found = fit.diagnostics()
    assert (found.inner_skew_band, found.laplace_bias_band) == ("good", "unreliable")
    assert found.laplace_bias == pytest.approx(ref.errors(fit, "toenail")["mean"], rel=0.25)
    assert found.reliability == "unreliable: the inner layer is unreliable"
    assert 'mode="exact"' in str(found) and not found.corrected
    assert fit.convergence_status().status == "red"
    assert not nl.check_diagnostics(fit)


def test_a_moderate_bias_is_measured():
    y = np.random.default_rng(1).poisson(np.exp(np.linspace(-1, 1.5, 200)))
    model = nl.Model(y, None, nl.iid(range(200), sd_prior=Exponential(1)), family="poisson")
    plain, corrected = (nl.nested_laplace(model, control=nl.Control(correct=c)) for c in (0, 1))
    shift = abs(plain.theta_mean - corrected.theta_mean) / corrected.theta_sd
    assert plain.diagnostics().laplace_bias == pytest.approx(shift[0], abs=0.08)


def test_each_band_of_the_bias_occurs():
    def bias(n):
        y = np.random.default_rng(0).binomial(4, np.linspace(0.1, 0.9, n))
        block = nl.iid(range(n), sd_prior=Exponential(1))
        return report(nl.Model(y, None, block, family="binomial", n_trials=4), correct=False)

    bands = {bias(n).laplace_bias_band for n in (4, 8, 16, 32, 64, 1000)}
    assert bands == {"good", "ok", "unreliable"}


@pytest.mark.parametrize(("total", "expected"), [(400, "good"), (2, "ok"), (0, "unreliable")])
def test_inner_skewness(total, expected):
    found = report(counts([total] + [0] * 9))
    assert found.inner_skew_band == expected
    assert (found.reliability == "reliable") == (expected == "good")
    assert found.inner_pareto_k_uniform == (expected == "good")
    assert found.pareto_k_declined == "no_varying_axis"
    if total:
        assert found.inner_skew[0] == pytest.approx(-(total**-0.5), rel=0.02)


def test_each_band_of_the_inner_k_occurs():
    models = counts([400]), counts([1]), counts([0] * 10, prior_sd=100)
    assert [report(model).inner_pareto_k_band for model in models] == ["good", "ok", "unreliable"]


def test_a_gaussian_likelihood_has_an_exact_inner_layer():
    found = report(ref.sleepstudy())
    assert (found.inner_skew_max, found.laplace_bias, found.inner_pareto_k_band) == (0, 0, "good")
    assert found.inner_pareto_k_declined == "not_applicable"


def test_regimes_and_edges():
    interior, edge, spread = (
        report(normal(0.3), 5),
        report(normal(0.3, 3), 5),
        report(normal(2, 4), 9),
    )
    assert (interior.outer_regime, interior.grid_edge_axes) == ("collapsed_interior", [])
    assert interior.reliability.split(": ")[1].startswith("the outer layer")
    assert (edge.outer_regime, edge.grid_edge_axes) == ("collapsed_edge", ["a"])
    assert (edge.grid_edge_sides, edge.grid_railed_axes) == (["upper"], ["a:upper"])
    assert edge.reliability.startswith("unreliable: the outer layer")
    assert (spread.outer_regime, spread.grid_edge_mass_axes) == ("spread", ["a:upper"])
    assert spread.grid_placement_declined == "user_grid"
    assert spread.reliability != "reliable"
    assert report(normal(0.5), 9).reliability == "reliable"


def test_mass_at_a_wall_is_reported_and_is_no_fault():
    found = report(normal(1, -1, bounds=([0], [50])))
    assert found.grid_edge_mass_axes == found.grid_railed_axes == ["a:lower"]
    assert found.reliability == "reliable"


def test_the_skew_normal_rescue():
    def skewed(shape):
        return report(prior_only(lambda t: shape * np.sum(t - np.exp(t)), np.zeros(3)))

    found = skewed(5)
    assert "skew-normal" in found.scope and found.pareto_k_band == "good"
    assert found.outer_skew_max == pytest.approx(-stats.loggamma(5).stats("s"), rel=0.15)
    assert np.isnan(report(normal(1)).outer_skew_max)
    assert any("reports" in skewed(shape).scope for shape in (0.7, 1, 1.5))


def test_heavy_tails_beyond_a_fixed_grid_are_caught():
    model = prior_only(lambda t: -np.log1p(t[0] ** 2), [0.0])
    grids = [np.linspace(-end, end, 21) for end in np.geomspace(0.2, 6, 12)]
    assert {report(model, grid).pareto_k_band for grid in grids} >= {"ok", "unreliable"}


@pytest.mark.parametrize(
    ("reason", "arguments"),
    [
        ("not_requested", {"diagnose_k": False}),
        ("draws_too_few", {"k_samples": 10}),
        ("grid_too_small", {"grid": 2}),
        ("no_varying_axis", {"grid": [0.0, 0.0]}),
        ("degenerate_proposal", {"grid": [-9.0, 0.0, 9.0]}),
    ],
)
def test_a_declined_k_is_never_good(reason, arguments):
    found = report(normal(1), **arguments)
    assert (found.pareto_k_declined, found.pareto_k_band) == (reason, None)
    assert np.isnan(found.pareto_k) and found.pareto_k_declined_note
    assert not found.reliability.startswith("reliable")


def test_one_theta_leaves_the_outer_layer_unassessed():
    fit = nl.laplace(ref.epil())
    assert fit.diagnostics().pareto_k_declined == "not_applicable"
    assert fit.diagnostics().reliability.startswith("not assessed")
    assert fit.convergence_status().status == "yellow"


@pytest.mark.parametrize(
    ("reason", "arguments"),
    [("not_requested", {"diagnose_skew": False}), ("no_probe_indices", {"skew_idx": []})],
)
def test_a_declined_inner_score_is_never_good(reason, arguments):
    found = report(ref.cbpp(), **arguments)
    assert (found.inner_skew_declined, found.inner_skew_band) == (reason, None)
    assert found.reliability == "not assessed: the inner layer is not assessed"


def test_a_likelihood_with_no_third_derivative_declines_with_its_arm():
    def f(y, eta, theta):
        return y * eta - np.exp(eta), y - np.exp(eta), -np.exp(eta), eta * np.nan, eta * np.nan

    def g(y, eta, theta):
        return (
            *f(y, eta, theta)[:3],
            *(f(y, eta, theta)[3:] if abs(eta[0] - 5.2) < 0.2 else [-np.exp(eta)] * 2),
        )

    found = report(nl.Model([180] * 4, ref.ones(4), family=nl.families.custom(g)))
    assert (found.inner_skew_declined, found.inner_skew_arms_declined) == (
        "curvature3_unavailable",
        [0],
    )
    assert np.isnan(found.inner_skew_max) and found.inner_pareto_k_band == "good"


def test_chosen_effects_are_probed_and_a_large_field_has_no_table():
    assert report(ref.cbpp(), skew_idx=[0, 4, 5]).inner_skew_probed == 3
    y = np.random.default_rng(0).normal(0, 2, 30_000)
    found = nl.laplace(nl.Model(y, None, nl.iid(range(len(y))), family=NOISE)).diagnostics()
    assert found.table.empty and np.isnan(found.n_draws) and found.param_table_declined
