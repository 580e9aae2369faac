"""Odd shapes, dtypes, magnitudes and graphs give a sound result or a named error."""

import contextlib
import warnings

import nestlap as nl
import numpy as np
import pandas as pd
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

briefly = settings(
    max_examples=60, derandomize=True, deadline=None, database=None, phases=[Phase.generate]
)

DTYPES = ["bool", "int8", "uint8", "int64", "uint64", "float16", "float32", "float64", "complex128"]
DTYPES += ["U2", "datetime64[D]", "datetime64[ns]", "timedelta64[s]"]
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4) | st.just((4,))
SCALARS = st.none() | st.integers(-3, 3) | st.floats() | st.text("a1 .", max_size=2)
ANYTHING = (
    arrays.arrays(st.sampled_from(DTYPES), SHAPES)
    | SCALARS
    | st.lists(SCALARS | st.lists(SCALARS, max_size=2), max_size=4)
    | st.dictionaries(st.integers(0, 3), SCALARS | st.lists(SCALARS, max_size=2), max_size=4)
)
FOUR, Y = [0, 1, 2, 3], [1, 0, 2, 5]
PATH = {0: [1], 1: [0, 2], 2: [1], 3: []}
BLOCKS = [
    nl.iid,
    nl.ar1,
    nl.rw1,
    nl.rw2,
    nl.s,
    lambda value: nl.ar1(value, cyclic=True),
    lambda value: nl.ar1(FOUR, step=value),
    lambda value: nl.rw2(FOUR, period=value),
    lambda value: nl.s(FOUR, k=value),
    lambda value: nl.iid(FOUR, by=value),
    lambda value: nl.iid(FOUR, value),
    lambda value: nl.slopes(FOUR, value),
    lambda value: nl.icar(value, PATH),
    lambda value: nl.bym2(FOUR, value),
    lambda value: nl.matern(value, nl.mesh(np.eye(3, 2), max_edge=1)),
    lambda value: nl.replicate(nl.ar1(FOUR), value),
]


@contextlib.contextmanager
def named_errors():
    """Our own errors and warnings are answers; any other, NumPy's warnings included, is a fault."""
    with warnings.catch_warnings(action="error"), contextlib.suppress(nl.ModelError, nl.FitError):
        warnings.simplefilter("ignore", nl.ModelWarning)
        yield


def assert_sound(table):
    assert not table.isna().any(axis=None), table
    assert (table["sd"] >= 0).all()
    assert ((table["q2.5"] <= table["q50"]) & (table["q50"] <= table["q97.5"])).all(), table


@settings(briefly, max_examples=600)
@given(st.sampled_from(range(len(BLOCKS))), ANYTHING)
def test_blocks(kind, value):
    with named_errors():
        fit = nl.laplace(nl.Model(Y, None, BLOCKS[kind](value), family="poisson"))
        assert_sound(fit.latent())


@settings(briefly, max_examples=400)
@given(
    st.sampled_from(["y", "X", "offset", "weights", "n_trials", "family", "beta_prior", "latent"]),
    st.sampled_from(["gaussian", "poisson", "binomial"]),
    ANYTHING,
)
def test_models(argument, family, value):
    arguments = {"y": [1, 0, 1, 1], "X": np.ones((4, 1)), "family": family, argument: value}
    with named_errors():
        assert_sound(nl.laplace(nl.Model(**arguments)).summary())


@briefly
@given(st.sampled_from(["icar", "bym2", "car"]), st.integers(1, 7), st.integers(0, 2**21))
def test_every_small_map_fits(kind, n, pairs):
    links = np.zeros((n, n))
    links[np.triu_indices(n, 1)] = [pairs >> k & 1 for k in range(n * (n - 1) // 2)]
    block = getattr(nl, kind)(np.arange(9) % min(n, 5), links + links.T)
    fit = nl.laplace(nl.Model(np.arange(9) % 4, np.ones((9, 1)), block, family="poisson"))
    assert len(fit.latent()) == n
    assert np.isfinite(fit.latent()).all(axis=None)


RESPONSES = {
    "gaussian": lambda z, size: z * size,
    "student_t": lambda z, size: z**3 * size,
    "lognormal": lambda z, size: np.exp(z) * size,
    "gamma": lambda z, size: np.exp(z) * size,
    "weibull": lambda z, size: np.exp(z) * size,
    "poisson": lambda z, size: np.floor(np.exp(z) * min(size, 1e6)),
    "negative_binomial": lambda z, size: np.floor(np.exp(z) * min(size, 1e6)),
    "hurdle_poisson": lambda z, size: np.floor(np.exp(z) * min(size, 1e6)),
    "zero_inflated_poisson": lambda z, size: np.floor(np.exp(z) * min(size, 1e6)),
    "binomial": lambda z, size: 1.0 * (z * size > 0.5),
    "beta": lambda z, size: min(size, 1) / (1 + np.exp(z)),
}
TERMS = ["1", "x", "x * g", "(1 | g)", "(x | g)", "(x || g)", "ar1(t)", "rw1(t)", "rw2(t)", "s(x)"]
TERMS += [
    "iid(g, by=x)",
    "replicate(ar1(t), g)",
    "kronecker(iid(g), rw1(t))",
    "rw1(t, cyclic=True)",
]
SIZES = st.sampled_from([1, 1, 1e-9, 1e3, 1e12])


@settings(briefly, max_examples=80)
@given(
    st.sampled_from(list(RESPONSES)),
    st.sampled_from(TERMS),
    st.sampled_from([1, 2, 3, 8, 30]),
    SIZES,
    SIZES,
    st.integers(0, 99),
)
def test_fits_and_predictions(family, terms, n, y_size, x_size, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": (rng.normal(size=n) + 50 * (seed % 2)) * x_size})
    data["g"], data["t"] = rng.choice(list("abc"), n), rng.integers(2000, 2006, n)
    data["y"] = np.where(rng.random(n) < 0.1, np.nan, RESPONSES[family](rng.normal(size=n), y_size))
    with named_errors():
        warnings.filterwarnings("ignore", "predict: the mean and sd", nl.ReliabilityWarning)
        fit = nl.fit(f"y ~ {terms}", data, family=family, mode="nested_laplace")
        for table in (fit.summary(), fit.predict(), fit.predict(data.assign(t=data.t + 1))):
            assert_sound(table)
        fitted, again = fit.predict(scale="link"), fit.predict(data, scale="link")
        assert (abs(again["mean"] - fitted["mean"]) <= 1e-3 * fitted["sd"]).all()
