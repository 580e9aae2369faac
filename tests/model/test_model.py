import pickle
from concurrent.futures import ThreadPoolExecutor

import nestlap as nl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from nestlap.errors import ModelWarning
from nestlap.priors import Exponential, Fixed, Normal
from scipy import sparse, stats

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
N = 30
D = pd.DataFrame({"x": rng.normal(size=N), "z": rng.normal(size=N), "g": np.arange(N) % 5})
D["y"], D["e"] = rng.poisson(3, N), rng.uniform(1, 2, N)
X = D[["x", "z"]].assign(one=1.0)
NOISE = nl.families.Gaussian(sigma_prior=Fixed(1))


def closure(n, init=(0.0,), **options):
    return nl.tgmrf(
        lambda t: sparse.eye_array(n) * np.exp(-2 * t[0]), lambda t: 0.0, init, **options
    )


def prior_predictor(model):
    """The prior mean and covariance of the offset and the coefficients' share at each row."""
    rows, part = model.rows(), model.arms[0].parts[0]
    factor = np.linalg.solve(part.beta_root.T, rows.X.T)
    return rows.offset + rows.X @ part.beta_mean, factor.T @ factor


def test_log_marginal_is_the_dense_gaussian_density():
    y = D.y.where(D.index % 7 > 0)
    given = {"x": Normal(1, 2), "z": Fixed(0.5), "one": Normal(0, 3)}
    block = closure(5, obs_idx=D.g)
    model = nl.Model(y, X, block, family=NOISE, offset=D.e, beta_prior=given)
    assert model.coef_names == ["x", "one"]
    cov = 4 * np.outer(D.x, D.x) + 9 + np.exp(0.6) * np.equal.outer(*[D.g.values] * 2) + np.eye(N)
    seen = y.notna().to_numpy()
    exact = stats.multivariate_normal((D.e + D.x + 0.5 * D.z)[seen], cov[seen][:, seen])
    assert model.log_marginal([0.3]) == pytest.approx(exact.logpdf(y[seen]), abs=1e-8)


def test_a_pattern_that_grows_in_many_threads():
    def Q(theta):
        rho, off = theta[0], np.ones(4)
        inner = np.diag([1, *[1 + rho**2] * 3, 1]) - rho * (np.diag(off, 1) + np.diag(off, -1))
        return sparse.csc_array(inner / (1 - rho**2))

    model = nl.Model([1, 2, 1.5, -0.5, -1], None, nl.tgmrf(Q, lambda t: 0.0, [0.0]), family=NOISE)
    with ThreadPoolExecutor(8) as pool:
        values = list(pool.map(model.log_marginal, [[0.6]] * 16))
    np.testing.assert_allclose(values, -8.035492, atol=1e-6)


def test_a_missing_response_is_predicted():
    model = nl.Model([3, np.nan, 5, 4], np.ones(4), family="poisson", beta_prior=Normal(0, 10))
    np.testing.assert_allclose(nl.fit(model).predict()["mean"], [3.9955] * 4, atol=1e-3)


def test_default_prior_of_orthogonal_columns():
    x = np.array([-3.0, 3] * 15)
    model = nl.Model(D.y, {"one": np.ones(N), "x": x}, family="gaussian")
    part, width = model.arms[0].parts[0], 2.5 * D.y.std(ddof=0)
    np.testing.assert_allclose(part.beta_mean, [D.y.mean(), 0], atol=1e-12)
    precision = np.diag([1, 9]) / width**2
    np.testing.assert_allclose(part.beta_root.T @ part.beta_root, precision, atol=1e-12)


@pytest.mark.parametrize("given", [None, {"z": Normal(0.3, 2)}])
def test_units_origins_and_exposure_change_no_prior_prediction(given):
    def model(x, exposure):
        columns = {"one": np.ones(N), "x": x, "z": D.z, "x2": x**2}
        return nl.Model(D.y, columns, family="poisson", offset=np.log(exposure), beta_prior=given)

    pair = prior_predictor(model(D.x, D.e)), prior_predictor(model(5e6 + 1e3 * D.x, D.e / 1e5))
    for first, second in zip(*pair, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-5)


def test_a_given_prior_is_exactly_the_margin():
    model = nl.Model(D.y, X + 5, family="poisson", beta_prior={"x": Normal(1, 0.5)})
    part = model.arms[0].parts[0]
    assert part.beta_mean[0] == 1
    assert np.linalg.inv(part.beta_root.T @ part.beta_root)[0, 0] == pytest.approx(0.25)
    assert model.priors()["x"] == "Normal(mean=1, sd=0.5)"


def test_many_rows_give_the_same_prior_as_one_decomposition():
    values = np.random.default_rng(1).normal(3, size=(10_000, 3))
    root = nl.Model(np.ones(10_000), values, family="poisson").arms[0].parts[0].beta_root
    np.testing.assert_allclose(root.T @ root, values.T @ values / 10_000 / 2.5**2)


@pytest.mark.parametrize(
    ("extra", "names"),
    [(D.x + D.z, "'x', 'z', 'w'"), (0.0, ": 'w'"), (7.0, "'one', 'w'"), (D.x + 5e6, "'x', 'one'")],
)
def test_collinear_columns_are_named_and_change_no_fitted_row(extra, names):
    with pytest.warns(ModelWarning, match=names):
        model = nl.Model(D.y, X.assign(w=extra), family="poisson")
    reduced = prior_predictor(nl.Model(D.y, X, family="poisson"))
    for first, second in zip(prior_predictor(model), reduced, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-6)


def test_a_linear_year_beside_its_walk():
    year = np.arange(1990, 1990 + N)
    with pytest.warns(ModelWarning, match="'t' .* collinear with 'year'"):
        nl.Model(D.y, X.assign(year=year), nl.rw2(year, name="t"), family="poisson")
    for block in (nl.rw1(year), nl.rw2(year, period=30), nl.rw2(D.g)):
        nl.Model(D.y, X.assign(year=year), block, family="poisson")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": D.y[:-1]}, "X has 30 rows, but y has 29"),
        ({"y": [], "X": None}, "no rows"),
        ({"y": D.y.set_axis(D.index + 100) - 9, "X": X.values}, "row 100"),
        ({"y": D.y[::-1]}, "indexes of X and y disagree: at position 0 they have 0 and 29"),
        ({"offset": D.e.sort_values()}, "indexes of offset and y disagree"),
        ({"X": X.where(X.index.to_series() != 4)}, "column 'x' is missing in row 4"),
        ({"X": X[["x", "x"]]}, "more than one column named 'x'"),
        ({"X": None}, "no terms"),
        ({"latent": closure(5)}, "the block 'tgmrf' has 5 rows"),
        ({"latent": D.g}, "takes blocks"),
        ({"beta_prior": {"q": Normal()}}, "prior for 'q'"),
        ({"beta_prior": Exponential()}, "Normal"),
        ({"zero": X}, "no further part 'zero'"),
        ({"y": list("abc") * 10, "family": "binomial"}, "exactly two words"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(nl.ModelError, match=message):
        nl.Model(**{"y": D.y, "X": X, "family": "poisson", **changes})


@pytest.mark.parametrize("make", [nl.iid, nl.ar1, lambda index: closure(5, obs_idx=index)])
def test_a_block_whose_index_is_in_another_order(make):
    with pytest.raises(nl.ModelError, match=r"indexes of the block .* and y disagree"):
        nl.Model(D.y, X, make(D.g.sort_values()), family="poisson")


def test_clashing_names():
    blocks = [closure(N), closure(N), nl.iid(D.g, name="g"), nl.iid(D.x, name="g")]
    model = nl.Model(D.y, {"sigma": D.x}, blocks, family="gaussian")
    assert [block.name for block in model.blocks] == ["tgmrf", "tgmrf_2", "g", "g_2"]
    names = ["tgmrf.theta_1", "tgmrf_2.theta_1", "g.sd", "g_2.sd", "gaussian.sigma"]
    assert model.reported_names == names
    assert list(model.priors()) == ["sigma", *names]
    assert model.theta_names[model.arms[0].theta_slice] == ["log_sigma"]


def test_pickle_and_swapped_blocks():
    model = nl.Model(D.y, pl.from_pandas(X), nl.iid(D.g), family="negative_binomial")
    value = model.log_marginal([0.1, 0.2])
    assert pickle.loads(pickle.dumps(model)).log_marginal([0.1, 0.2]) == value
    block = nl.iid(D.g, sd_prior=Fixed(2))
    direct = nl.Model(D.y, X, block, family="negative_binomial")
    assert model.with_blocks([block]).log_marginal([0.2]) == direct.log_marginal([0.2])


def test_new_rows():
    model = nl.Model(D.y, X, nl.iid(D.g), family="poisson", offset=D.e, beta_prior={"z": Fixed(2)})
    new = {"X": X.iloc[:4, ::-1], "offset": 1.0, "g": [9, 3, 9, 8]}
    rows, theta = model.rows(new), np.log([0.5])
    np.testing.assert_array_equal(rows.X, X[["x", "one"]][:4])
    np.testing.assert_allclose(rows.offset, 1 + 2 * D.z[:4])
    assert rows.design(theta).toarray().tolist() == [[0] * 5, [0, 0, 0, 1, 0], [0] * 5, [0] * 5]
    np.testing.assert_allclose(rows.variance(theta), [0.25, 0, 0.25, 0.25])
    noise = rows.noise(theta, np.random.default_rng(0), 1)
    assert noise[0] == noise[2] != noise[3]
    for units in (slice(1, 3), np.array([1, 2])):
        some = rows.take(units)
        assert list(some.labels) == [1, 2]
        np.testing.assert_allclose(some.variance(theta), [0, 0.25])
        assert (some.design(theta) != rows.design(theta)[1:3]).nnz == 0
    for bad in ({"X": X[:4], "g": new["g"]}, {**new, "h": 1}, X):
        with pytest.raises(nl.ModelError, match="mapping with the entries 'g', 'offset', 'X'"):
            model.rows(bad)
