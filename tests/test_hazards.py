"""Inputs that have broken tools of this kind, each taken all the way through `nl.fit`."""

import nestlap as nl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from nestlap.priors import Fixed, Normal, OnPrecision
from numpy.testing import assert_allclose
from scipy import integrate, sparse, stats

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
N = 48
D = pd.DataFrame({"x": rng.normal(size=N), "g": list("abcdef") * 8, "t": np.arange(N) // 4})
D["y"], D["count"] = D.x + rng.normal(size=N) + np.sin(D.t), rng.poisson(3, N)
D["f"], D["e"], D["r"] = list("uv") * 24, rng.uniform(1, 2, N), rng.permutation(N) % 8
UNIT_NOISE = nl.families.Gaussian(sigma_prior=Fixed(1))
CHAINS = {0: [2], 2: [0, 4], 4: [2, 6], 6: [4], 1: [5], 5: [1, 7], 7: [5], 3: []}


def fit(formula, data=D, family="gaussian", graph=None, **options):
    return nl.fit(formula, data, family=family, context={"graph": graph}, **options)


def assert_same(first, second, rtol=1e-3):
    assert_allclose(first.predict(), second.predict(), rtol=rtol, atol=1e-4)


@pytest.mark.parametrize(("n", "product"), [(4, 16), (5, 25)])
def test_a_ring_needs_its_null_space(n, product):
    ring = 2 * np.eye(n) - np.roll(np.eye(n), 1, 0) - np.roll(np.eye(n), -1, 0)
    y = np.cos(np.arange(n))

    def model(**options):
        Q = lambda theta: sparse.csc_array(np.exp(theta[0]) * ring)  # noqa: E731
        block = nl.tgmrf(Q, lambda theta: -(theta[0] ** 2) / 2, [0.0], **options)
        return nl.Model(y, None, block, family=UNIT_NOISE)

    with pytest.raises(nl.ModelError, match="null_space"):
        nl.fit(model())
    assert np.prod(np.linalg.eigvalsh(ring)[1:]) == pytest.approx(product)
    grid, inverse = np.linspace(-7, 7, 141), np.linalg.pinv(ring)
    densities = [
        stats.multivariate_normal(cov=np.eye(n) + inverse / np.exp(t)).pdf(y) for t in grid
    ]
    evidence = np.log(integrate.trapezoid(densities * np.exp(-(grid**2) / 2), grid))
    assert nl.fit(model(null_space=np.ones((n, 1)))).log_evidence == pytest.approx(
        evidence, abs=0.02
    )


def test_twelve_hyperparameters_of_a_closure():
    y = np.outer(np.linspace(1.5, 4, 12), np.tile([1, -1], 15)).ravel()
    Q = lambda theta: sparse.diags_array(np.exp(-2 * theta).repeat(30))  # noqa: E731
    block = nl.tgmrf(Q, lambda theta: -theta @ theta / 2, np.zeros(12))
    model, grid = nl.Model(y, None, block, family=UNIT_NOISE), np.linspace(-4, 4, 401)[:, None]
    logs = 30 * stats.norm.logpdf(y[::30], 0, np.sqrt(1 + np.exp(2 * grid))) - grid**2 / 2
    found = nl.nested_laplace(model)
    expected = (grid * np.exp(logs)).sum(axis=0) / np.exp(logs).sum(axis=0)
    assert (abs(found.theta_mean - expected) < 0.2 * found.theta_sd).all()
    with pytest.raises(nl.ModelError, match="244140625 cells"):
        nl.nested_laplace(model, grid=5)


@pytest.mark.parametrize("kind", ["icar", "bym2", "car"])
def test_relabelling_a_map_changes_nothing(kind):
    names = dict(zip(range(8), "hdbfcaeg", strict=True))
    renamed = {names[r]: [names[other] for other in CHAINS[r]] for r in reversed(CHAINS)}
    first = fit(f"y ~ {kind}(r, graph)", graph=CHAINS)
    second = fit(f"y ~ {kind}(r, graph)", D.assign(r=D.r.map(names)), graph=renamed)
    assert_same(first, second)
    assert_allclose(
        first.latent().rename(names).sort_index(), second.latent().sort_index(), atol=1e-4
    )
    if kind == "icar":
        means = first.latent()["mean"]
        assert_allclose([means.loc[[0, 2, 4, 6]].sum(), means.loc[[1, 5, 7]].sum()], 0, atol=1e-9)


@pytest.mark.parametrize("kind", ["icar", "bym2", "car"])
def test_a_map_of_islands_is_independent_effects(kind):
    islands = fit(f"y ~ {kind}(r, graph)", graph={r: [] for r in range(8)})
    assert_allclose(islands.predict(), fit("y ~ (1 | r)").predict(), atol=0.02)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ({f"{r:02}": [] for r in range(8)}, "8 labels are not in the graph"),
        ({r + 1: [] for r in range(8)}, "1 label is not in the graph: 0"),
        (np.eye(8, k=1), "0 has 1 as a neighbour, but 1 does not have 0"),
        ((1 - np.eye(8)) / 7, "row-standardised"),
        (np.ones((8, 8)), "its own neighbour"),
    ],
)
def test_maps_that_do_not_fit(graph, message):
    with pytest.raises(nl.ModelError, match=message):
        fit("y ~ bym2(r, graph)", graph=graph)


def test_ten_zero_counts():
    found = fit("y ~ 1", {"y": [0] * 10}, "poisson", beta_prior=Normal(0, 10))
    assert_allclose(found.summary().loc["Intercept", ["mean", "sd"]], [-9.802, 5.621], atol=0.45)


def test_complete_separation_matches_quadrature():
    x, grid = D.x.to_numpy(), np.linspace(-5, 60, 2001)
    found = fit("I(x > 0) ~ 0 + x", family="binomial", beta_prior=Normal(0, 10)).summary()
    weights = np.exp(-np.logaddexp(0, -np.outer(grid, abs(x))).sum(axis=1) - grid**2 / 200)
    assert abs(found["mean"]["x"] - np.average(grid, weights=weights)) < 0.1 * found["sd"]["x"]


def test_the_unit_of_an_exposure_changes_no_prediction():
    formula = "count ~ x + offset(log(e)) + (1 | g)"
    assert_same(fit(formula, D, "poisson"), fit(formula, D.assign(e=D.e / 1e5), "poisson"))


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_extreme_units_change_no_prediction(unit):
    formula = "y ~ x + iid(g, by=x)"
    moved = fit(formula, D.assign(y=D.y * unit, x=D.x / unit))
    assert_allclose(moved.predict() / unit, fit(formula).predict(), atol=1e-3)
    assert np.isfinite(moved.summary()).all(axis=None)


@pytest.mark.parametrize(
    ("formula", "column"),
    [("y ~ x", "y"), ("y ~ x", "x"), ("y ~ (x|g)", "x"), ("y ~ iid(g, by=x)", "x")],
)
@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("copies", [1, 250])
def test_sizes_past_floating_point_are_refused(formula, column, unit, copies):
    data = pd.concat([D.assign(**{column: D[column] * unit})] * copies)
    with pytest.raises(nl.ModelError, match="Change its units"):
        fit(formula, data)


@pytest.mark.parametrize(
    "family", ["gaussian", "student_t", "lognormal", "gamma", "weibull", "beta"]
)
def test_a_constant_response_is_refused(family):
    with pytest.raises(nl.ModelError, match="y is constant"):
        fit("y ~ x + (1 | g)", D.assign(y=0.3), family)


@pytest.mark.parametrize(
    ("y", "message"),
    [(2 * D.x + 1, "exact function of the fixed effects"), (D.t**2, "within any level of t")],
)
def test_an_exact_fit_needs_a_known_noise(y, message):
    formula, data = "y ~ x + (1 | t)", D.assign(y=y)
    with pytest.raises(nl.ModelError, match=message):
        fit(formula, data)
    known = fit(formula, data, priors={"sigma": OnPrecision(Fixed(1e4))})
    assert_allclose(known.predict()["mean"], y, atol=0.01)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial"])
def test_a_row_of_no_weight_or_no_response_is_a_row_left_out(family):
    formula, kept = "count ~ x + f + (1 | g)", D.x < 1
    expected = fit(formula, D[kept], family).predict(D)
    unweighted = fit(formula, D, family, weights=kept)
    missing = fit(formula, D.assign(count=D["count"].where(kept)), family)
    for found in (unweighted, missing):
        assert_allclose(found.predict(), expected, rtol=2e-3)


def test_a_level_with_no_weight_is_named():
    with pytest.warns(nl.ModelWarning, match=r"g\[T.b\]"):
        fit("y ~ g", weights=D.g != "b")


@pytest.mark.parametrize(
    ("terms", "names"), [("x + e + I(x + e)", "'x', 'e'"), ("t + rw2(t)", "'t'")]
)
def test_the_prior_decides_a_collinear_direction(terms, names):
    with pytest.warns(nl.ModelWarning, match=names):
        found = fit(f"y ~ {terms}")
    reduced = fit("y ~ " + {"x": "x + e", "t": "rw2(t)"}[terms[0]])
    assert_allclose(found.predict(), reduced.predict(), atol=0.02)


@pytest.mark.parametrize(
    ("changes", "family", "message"),
    [
        ({"count": D["count"].mask(D.index == 5, -1)}, "poisson", "-1 in row 5"),
        ({"count": D["count"].astype(float).mask(D.index == 5, 0.5)}, "poisson", "0.5 in row 5"),
        ({"count": np.where(D.index == 5, 2, 0)}, "binomial", "2 in row 5"),
        ({"x": D.x.mask(D.index == 5, np.inf)}, "poisson", "x is infinite in row 5"),
        ({"x": D.x.mask(D.index == 5)}, "poisson", "x is missing in row 5"),
        ({"g": D.g.mask(D.index == 5)}, "poisson", "missing in row 5"),
    ],
)
def test_the_first_offender_is_named(changes, family, message):
    with pytest.raises(nl.ModelError, match=message):
        fit("count ~ x + (1 | g)", D.assign(**changes), family)


@pytest.mark.parametrize(
    "tidy",
    [
        lambda d: d.astype({"count": "Int64", "x": "Float64", "g": "category", "f": "string"}),
        lambda d: d.assign(f=d.f == "v", t=pd.to_datetime(d.t, unit="D")),
        lambda d: d.set_index(["g", "t"], drop=False),
        lambda d: pl.DataFrame(d.to_dict("list")).cast({"g": pl.Categorical}),
    ],
)
def test_any_frame_gives_the_clean_fit(tidy):
    formula = "count ~ x * f + ar1(t) + (1 | g)"
    found = fit(formula, tidy(D), "poisson", mode="laplace")
    clean = fit(formula, D, "poisson", mode="laplace")
    assert_allclose(found.predict(tidy(D)), clean.predict(), rtol=1e-6)


def test_points_outside_the_mesh():
    found = fit("y ~ matern(x, e)", mode="laplace")
    with pytest.raises(nl.ModelError, match=r"48 .*outside"):
        found.predict(D.assign(e=D.e * 1000))
    with pytest.raises(nl.ModelError, match="missing in row 0"):
        found.predict(D.assign(e=np.nan))


@pytest.mark.parametrize("twin", ["San\N{NO-BREAK SPACE}José", "San  José", "San Jose\u0301"])
def test_labels_that_look_alike_are_not_separate_levels(twin):
    data = D.assign(g=D.g.replace("a", "San José"))
    for formula in ("y ~ g", "y ~ (1 | g)"):
        with pytest.raises(nl.ModelError, match="would be separate levels"):
            fit(formula, data.assign(g=data.g.mask(D.index == 0, twin)))
    with pytest.raises(nl.ModelError, match="is not the fitted level"):
        fit("y ~ (1 | g)", data).predict({"g": [twin]})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_row_of_totals_is_not_an_observation(frame):
    with pytest.raises(nl.ModelError, match="total of the others"):
        fit("y ~ g", frame({"g": ["a", "b", "Total"], "y": [2, 3, 5]}), "poisson")
    assert len(fit("y ~ g", frame({"g": list("abc"), "y": [2, 3, 5]}), "poisson").predict()) == 3


@pytest.mark.parametrize("term", ["rw2(t)", "s(t)"])
def test_a_curve_through_separated_outcomes_has_a_posterior(term):
    found = fit(f"I(t > 5) ~ {term}", family="binomial", mode="nested_laplace").predict(
        scale="link"
    )
    assert (np.sign(found["mean"]) == np.sign(D.t - 5.5)).all()
    assert (found["sd"] < 5).all()


@pytest.mark.parametrize("term", ["rw2(t)", "s(t)"])
def test_a_curves_line_has_the_prior_of_a_fixed_effect(term):
    curve = nl.Model.from_formula(f"count ~ {term}", D, family="poisson")
    line = nl.Model.from_formula("count ~ t", D, family="poisson")
    straight = curve.log_marginal([-7.0]) - curve.blocks[0].core.log_prior([-7.0])
    assert straight == pytest.approx(line.log_marginal([]), abs=1e-3)


def test_age_period_and_cohort():
    formula = "count ~ rw2(r) + rw2(t) + rw2(t - r, name='cohort')"
    with pytest.warns(nl.ModelWarning, match="'cohort' has its own linear trend.*'r', 't'"):
        found = fit(formula, family="poisson", mode="laplace")
    assert (found.predict(scale="link")["sd"] < 1).all()
