"""Names, input checks and data-based defaults of the built-in families."""

import pickle

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap import families as fam

ALL = [
    getattr(fam, name)()
    for name in fam.__all__
    if name[0].isupper() and name not in ("Family", "Response", "Categorical", "Cox", "Ordinal")
]
every_family = pytest.mark.parametrize("family", ALL, ids=lambda family: family.name)


def simulate(family, n=200):
    rng = np.random.default_rng(0)
    eta = rng.normal(0.5, 0.5, (n, 2) if family.width == 2 else n)
    return family.sample(rng, eta, np.ones(len(family.priors())))


def choices(family, response, offset=None):
    """Every number that the data decide: scales, starting values and priors."""
    chosen = family.with_defaults(response, offset)
    likelihood = chosen.build(response.take(~response.missing))
    start = [init for _, init, *_ in likelihood.axes()]
    scales = np.ravel(family.predictor_scale(response, offset))
    return np.array([*scales, *start, likelihood.log_prior(start)])


@every_family
def test_names_resolve_however_they_are_spelled(family):
    for spelling in (family.name, type(family).__name__, family.name.replace("_", " ").upper()):
        assert fam.resolve(spelling) == family
    assert fam.resolve(family) is family


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fam.resolve("poison"), "unknown family 'poison'.*poisson"),
        (lambda: fam.resolve(None), "unknown family None"),
        (lambda: fam.resolve(fam.Poisson), r"nl.families.Poisson\(\)"),
        (lambda: fam.Binomial(link="sqrt"), "'logit', 'probit', 'cloglog' or 'log'"),
        (lambda: fam.Tweedie(power_prior=nl.priors.Uniform(1, 3)), "between 1 and 2"),
        (lambda: fam.Gaussian(sigma_prior=1.0), "sigma_prior.*Fixed"),
        (lambda: fam.Gaussian(nl.priors.Fixed(-1)).build(fam.Response(np.ones(2))), "sigma"),
        (lambda: fam.Poisson().build(fam.Response(np.array([1, np.nan]))), "row 1"),
        (lambda: fam.Poisson().build(fam.Response(np.ones(2))).pointwise([], [0]), "needs 2"),
    ],
)
def test_misuse_is_refused(make, message):
    with pytest.raises(nl.ModelError, match=message):
        make()


@pytest.mark.parametrize(
    ("name", "y", "columns", "message"),
    [
        ("poisson", [1, -2, -3], {}, r"response is -2 in row 1 \(and 1 more row\)"),
        ("poisson", [1, 2.00001], {"labels": pd.Index(["a", "b"])}, "2.00001 in row 'b'"),
        ("hurdle_poisson", [0, 0.5], {"labels": np.array([7, 9])}, "0.5 in row 9;"),
        ("gaussian", [1, np.inf], {}, "inf in row 1"),
        ("gaussian", [], {}, "no rows"),
        ("gaussian", ["a"], {}, "must hold numbers"),
        ("gaussian", [[1, 2]], {}, "one column"),
        ("gaussian", [1, 2], {"weights": [1, -1]}, "weights is -1 in row 1"),
        ("gaussian", [1, 2], {"weights": [np.nan, 1]}, "weights is nan in row 0"),
        ("gaussian", [1, 2], {"weights": [1]}, r"shape \(1,\).*2 rows"),
        ("poisson", [1], {"n_trials": [2]}, "takes no n_trials"),
        ("poisson", [1], {"event": [1]}, "takes no event"),
        ("bernoulli", [1, 2], {}, "2 in row 1.*0 and 1"),
        ("binomial", [1, 5], {"n_trials": 4}, "5 in row 1.*above n_trials"),
        ("binomial", [0.25], {"n_trials": 4}, "number of successes"),
        ("beta_binomial", [1], {"n_trials": [2.5]}, "n_trials is 2.5"),
        ("lognormal", [1, 0], {}, "0 in row 1.*above 0"),
        ("beta", [0.5, 0], {}, "hurdle_beta"),
        ("hurdle_beta", [0, 1], {}, "1 in row 1.*below 1"),
        ("weibull", [1, 2], {"event": [0, 2]}, "event is 2 in row 1"),
        ("weibull", [1, 2], {"entry": [0, 3]}, "entry is 3 in row 1.*after the exit"),
        ("gaussian", [1, 2], {"upper": [1, 1]}, "upper end is 1 in row 1"),
        ("gaussian", [1, 2], {"se": [1, 0]}, "se is 0 in row 1"),
        ("gaussian", [1, 2], {"se": 1, "precision": 1}, "either precision or se"),
        ("tweedie", [0, -1], {}, "-1 in row 1"),
        ("truncated_poisson", [1, 0], {}, "0 in row 1.*hurdle"),
        ("ordered_beta", [0, 1, 50], {}, "50 in row 2.*percentages"),
        ("occupancy", [[0, 1], [2, np.nan]], {}, "in row 1.*0, 1, or NaN"),
    ],
)
def test_bad_data_name_the_first_row_at_fault(name, y, columns, message):
    with pytest.raises(nl.ModelError, match=message):
        fam.resolve(name).observe(y, **columns)


def test_a_missing_response_excuses_its_row_and_the_data_are_copied():
    y = np.array([1, np.nan, 0])
    response = fam.Binomial().observe(y, n_trials=[2, np.nan, 0], weights=[1, np.nan, 2])
    y[0] = 9
    kept = response.take(~response.missing)
    assert (kept.y.tolist(), kept.n_trials.tolist(), kept.event) == ([1, 0], [2, 0], None)


@every_family
def test_defaults_ignore_missing_rows_and_treat_weights_as_copies(family):
    y = simulate(family)
    weights = np.arange(len(y)) % 3
    weighted = family.observe(np.append(y, np.nan), weights=np.append(weights, 1))
    copied = family.observe(np.repeat(y, weights))
    np.testing.assert_allclose(choices(family, weighted), choices(family, copied), atol=1e-12)


@every_family
def test_defaults_are_finite_for_degenerate_data(family):
    y = simulate(family)
    for values in (y[:1], np.full(20, y.min()), np.full(20, y.max()), [np.nan]):
        with np.errstate(all="raise"):
            assert np.isfinite(choices(family, family.observe(values))).all()


@pytest.mark.parametrize("family", [fam.Gaussian(), fam.StudentT()])
def test_a_real_response_carries_its_units_into_the_defaults(family):
    y = simulate(family)
    small, large = (choices(family, family.observe(y * unit)) for unit in (1e-9, 1e9))
    np.testing.assert_allclose(large[:2], 1e18 * small[:2])
    np.testing.assert_allclose(large[2:], [small[2] + np.log(1e18), *small[3:]])


@pytest.mark.parametrize("family", [f for f in ALL if f.link == "log"], ids=lambda f: f.name)
def test_units_of_exposure_move_only_the_centre(family):
    response = family.observe(simulate(family))
    offset = np.linspace(-1, 1, len(response.y))
    before, after = (choices(family, response, offset + shift) for shift in (0, 900))
    np.testing.assert_allclose(after, [before[0] - 900, *before[1:]], 1e-9)


def test_parameters_are_named_and_fixed_ones_leave_theta():
    response = fam.StudentT().observe([1.0, 2.0, 4.0])
    assert fam.StudentT().build(response).reported_names() == ["sigma", "nu"]
    family = fam.StudentT(nl.priors.Fixed(2), nl.priors.Uniform(2, 6)).with_defaults(response, None)
    assert family.build(response).reported_names() == ["nu"]
    assert family.priors() == {"sigma": "Fixed(value=2)", "nu": "Uniform(low=2, high=6)"}
    known = fam.StudentT(nl.priors.Fixed(2), nl.priors.Fixed(4))
    eta = np.zeros(3)
    np.testing.assert_allclose(family.cdf(response, eta, [0.0]), known.cdf(response, eta, []))


@every_family
def test_a_family_survives_pickling_with_its_defaults(family):
    response = family.observe(simulate(family))
    chosen = family.with_defaults(response, None)
    restored = pickle.loads(pickle.dumps(chosen))
    assert restored == chosen
    assert restored.build(response).axes() == chosen.build(response).axes()


def test_counts_off_by_rounding_are_whole_and_single_trials_suit_any_family():
    response = fam.Poisson().observe([0.1 * 3 * 10, -1e-12], n_trials=1)
    assert (response.y.tolist(), response.n_trials) == ([3, 0], None)


def test_a_status_of_one_and_two_is_read_as_in_r():
    assert fam.Weibull().observe([1, 2], event=[2, 1]).event.tolist() == [1, 0]
    assert fam.Weibull().observe([1, 2], event=[1, 1]).event.tolist() == [1, 1]
