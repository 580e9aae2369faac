"""Factors, labels, trials and Arrow columns, each against another way to say the same thing."""

import nestlap as nl
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from nestlap.priors import Exponential, Fixed
from numpy.testing import assert_allclose

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
N = 120
D = pd.DataFrame({"x": rng.uniform(0, 6, N), "z": rng.normal(size=N), "k": np.arange(N) % 3})
D["word"], D["cat"], D["code"] = (
    np.array(list("abc"))[D.k],
    D.k.astype("category"),
    "00" + D.k.astype(str),
)
D["t"], D["flag"], D["size"] = np.arange(N) // 12, D.z > 0, rng.integers(5, 20, N)
D["day"] = pd.Timestamp("2022-01-01") + pd.to_timedelta(D.t, "D")
D["instant"] = D.day.dt.tz_localize("Europe/Oslo")
D["y"] = np.sin(D.x + 2 * D.k) + rng.normal(0, 0.2, N)
D["s"] = rng.binomial(D["size"], 0.4)
D["f"] = D["size"] - D.s


def model(formula, data=D, **options):
    return nl.Model.from_formula(formula, data, **{"family": "gaussian", **options})


def fitted(formula, data=D, **options):
    return nl.laplace(model(formula, data, **options))


def assert_same(first, second):
    theta = np.linspace(-0.4, 0.3, len(first.theta_names))
    assert first.log_marginal(theta) == pytest.approx(second.log_marginal(theta), abs=1e-7)


@pytest.mark.parametrize("by", ["word", "cat", "code", "C(k)"])
@pytest.mark.parametrize(
    "term", ["s(x{})", "ar1(t{})", "matern(x, z, mesh{})", "latent(unit, t{})"]
)
def test_a_factor_in_by_gives_a_copy_for_each_level(term, by):
    unit = nl.tgmrf(lambda t: np.exp(t[0]) * np.ones(10), lambda t: 0.0, [0.0], graph=np.eye(10))
    context = {"unit": unit, "mesh": nl.mesh(D[["x", "z"]], max_edge=2)}
    copies = model(f"y ~ replicate({term.format('')}, k)", context=context)
    assert_same(model(f"y ~ {term.format(f', by={by}')}", context=context), copies)


def test_curves_by_level_are_recovered_saved_and_drawn(tmp_path):
    nl.fit("y ~ cat + s(x, by=cat)", D, family="gaussian").save(tmp_path / "fit")
    fit, new = nl.load(tmp_path / "fit"), pd.DataFrame({"x": [1.5, 3, 4.5], "cat": [0, 1, 2]})
    found = fit.predict(new)
    assert (abs(found["mean"] - np.sin(new.x + 2 * new["cat"])) < 3 * found.sd).all()
    assert found.sd.max() < 0.15
    pyplot = pytest.importorskip("matplotlib.pyplot")
    assert len(fit.plot.effect().get_legend().get_texts()) == 3
    pyplot.close("all")


@pytest.mark.parametrize("term", ["s(x, by=word)", "rw2(t, by=word)"])
def test_a_new_copy_beyond_the_range_agrees_with_its_draws(term):
    fit = fitted(f"y ~ {term}", priors={"sigma": Fixed(0.2)})
    new = pd.DataFrame({"x": [1, 2, 8], "t": [1, 2, 13], "word": list("azz")})
    found, draws = fit.predict(new), fit.posterior_predictive(4000, new)
    assert_allclose(draws.std(axis=0), np.hypot(found.sd, 0.2), rtol=0.1)


def test_booleans_multiply_and_factors_never_do():
    assert_same(model("y ~ s(x, by=flag)"), model("y ~ s(x, by=1.0 * flag)"))
    for by in (D["cat"], D.word, D.code, pl.Series(D.code.tolist(), dtype=pl.Categorical)):
        with pytest.raises(nl.ModelError, match=r"nl\.replicate\(block, factor\)"):
            nl.s(D.x, by=by)
    for table in (D[["x", "cat"]], D["cat"], {"cat": D["cat"]}):
        with pytest.raises(nl.ModelError, match="is categorical"):
            nl.slopes(D.t, table)
        with pytest.raises(nl.ModelError, match="is categorical"):
            nl.Model(D.y, table, family="gaussian")
    assert_same(model("y ~ (cat | t)"), model("y ~ (word | t)"))


@pytest.mark.parametrize("copies", [3, 20])
@pytest.mark.parametrize("term", ["s(x)", "rw2(t)"])
def test_each_copy_has_the_prior_of_a_lone_curve(term, copies):
    one = model(f"s ~ 0 + {term}", family="poisson")
    stacked = pd.concat([D.assign(g=g) for g in range(copies)], ignore_index=True)
    many = model(f"s ~ 0 + replicate({term}, g)", stacked, family="poisson")
    prior = one.blocks[0].core.log_prior([np.log(0.5)])
    found, expected = (each.log_marginal([np.log(0.5)]) - prior for each in (many, one))
    assert found == pytest.approx(copies * expected, abs=1e-4)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("fault", ["absent", "separated"])
def test_a_copy_whose_rows_leave_its_line_to_the_prior(family, fault):
    d = D.assign(y=1.0 * D.flag)
    if fault == "absent":
        d.loc[d.k == 1, "y"] = np.nan
    else:
        d = d[(d.k != 1) | (d.x > 4)]
        d.loc[d.k == 1, "y"] = 0
    assert np.isfinite(fitted("y ~ s(x, by=word)", d, family=family).latent()).all(axis=None)
    stated = fitted("y ~ s(x, by=word)", d, family=family, priors={"x.sd": Exponential(1)})
    assert np.isfinite(stated.latent()).all(axis=None)


def test_a_failed_fit_points_to_a_flat_line():
    def fail(core):
        raise nl.FitError("It failed.")

    with pytest.raises(nl.FitError, match=r"It failed\.\nThe linear trend of 'x' has a flat"):
        model("y ~ kronecker(s(x), rw1(k), name='x')").run(fail)


@pytest.mark.parametrize(
    ("response", "options", "given"),
    [
        ("cbind(s, size - s)", {}, {"size": 1000}),
        ("cbind(s, size - s)", {}, {"size": 1000, "s": np.nan}),
        ("cbind(size - f, f)", {}, {"size": 1000}),
        ("cbind(s, f)", {}, {"s": 0, "f": 1000}),
        ("s", {"n_trials": "size"}, {"size": 1000}),
        ("s", {"n_trials": D["size"]}, {"n_trials": 1000}),
    ],
)
def test_new_responses_take_their_own_trials(response, options, given):
    fit = fitted(f"{response} ~ 1", family="binomial", **options)
    new, share = pd.DataFrame({"x": [0.0]}), D.s.sum() / D["size"].sum()
    draws = fit.posterior_predictive(400, new.assign(**given))
    assert draws.mean() == pytest.approx(1000 * share, abs=4 * draws.std() / 20)
    for lacking in (new, new.assign(**dict.fromkeys(given, np.nan))):
        assert fit.predict(lacking)["mean"][0] == pytest.approx(share, abs=1e-3)
        with pytest.raises(nl.ModelError, match="number of trials"):
            fit.posterior_predictive(5, lacking)


def test_arrays_need_trials_unless_there_was_always_one():
    fit = nl.laplace(nl.Model(D.s, np.ones(N), family="binomial", n_trials=D["size"]))
    with pytest.raises(nl.ModelError, match="the entry 'n_trials'"):
        fit.posterior_predictive(5, {"X": [1]})
    fit = nl.laplace(nl.Model(D.flag, np.ones(N), family="binomial", n_trials=1))
    assert set(fit.posterior_predictive(50, {"X": [1]}).flat) == {0, 1}


@pytest.mark.parametrize("group", ["{}", "{}:flag"])
def test_a_level_in_another_type_is_matched_or_refused(group):
    d = D.assign(text=D.day.astype(str), month=D.day.dt.to_period("D"))
    new = d[13:15]
    matched = [("k", new.k * 1.0), ("day", new.text), ("day", new.day.dt.date)]
    matched += [("instant", new.instant.dt.tz_convert("UTC"))]
    for name, values in matched:
        fit = fitted(f"y ~ (1 | {group.format(name)})", d)
        assert_allclose(fit.predict(new.assign(**{name: values})), fit.predict(new))
    refused = [("code", new.k), ("k", new.code), ("instant", new.day), ("flag", 1 * new.flag)]
    for name, values in [*refused, ("month", new.day)]:
        fit = fitted(f"y ~ (1 | {group.format(name).replace('flag:', 'k:')})", d)
        with pytest.raises(nl.ModelError, match=r"is not the fitted level|but has none"):
            fit.predict(new.assign(**{name: values}))
    fit = fitted(f"y ~ (1 | {group.format('code')})", d)
    assert_allclose(fit.predict(new.assign(code=77)), fit.predict(new.assign(code="07")))


def test_a_mean_that_a_far_tail_rules_is_flagged():
    counts = np.random.default_rng(1).poisson(np.exp(1 + 1.5 * (D.k - 1)))
    fit = nl.fit("y ~ (1 | k)", D.assign(y=counts), family="poisson")
    new = pd.DataFrame({"k": [0, 9]}, ["known", "new"])
    with pytest.warns(nl.ReliabilityWarning, match="rows 'new' are.*median") as caught:
        fit.predict(new)
    assert len(caught) == 1
    fit.predict(), fit.predict(new, "link")
    fitted("s ~ 1", family="poisson", priors={"Intercept": Fixed(1)}).predict()


@pytest.mark.parametrize(
    "terms",
    [
        "word + flag + day",
        "C(day) + (word | t)",
        "s(x, by=word) + ar1(day)",
        "(1 | word:day) + rw1(instant)",
        "I(day.dt.day) + I(word == 'a') + (1 | flag)",
    ],
)
@pytest.mark.parametrize("kind", ["pandas", "polars", "dictionary", "categories"])
def test_arrow_columns_read_as_numpy_ones(terms, kind):
    d = D.drop(columns="cat")
    arrow = pa.Table.from_pandas(d).to_pandas(types_mapper=pd.ArrowDtype)
    if kind == "polars":
        frame = pl.from_pandas(d).with_columns(pl.col("day").dt.date())
        frame = frame.with_columns(pl.col("word").cast(pl.Enum(list("abc"))))
        arrow = frame.to_pandas(use_pyarrow_extension_array=True)
    elif kind == "dictionary":
        arrow["word"] = pd.arrays.ArrowExtensionArray(pa.array(d.word).dictionary_encode())
    elif kind == "categories":
        arrow["word"] = arrow.word.astype("category")
    plain = fitted(f"y ~ {terms}", d)
    assert_same(model(f"y ~ {terms}", arrow), plain.model)
    assert_allclose(plain.predict(arrow[5:9]), plain.predict(d[5:9]))


@pytest.mark.parametrize("family", ["poisson", "zero_inflated_poisson"])
@pytest.mark.parametrize("terms", ["bs(x, df=4) + word", "(x | k:t)", "s(x, by=word) + ar1(day)"])
def test_no_rows_give_no_results(terms, family):
    fit = fitted(f"s ~ {terms}", family=family)
    for new in (D[:0], pl.from_pandas(D.drop(columns="cat"))[:0]):
        assert fit.predict(new).shape == (0, 5)
        assert fit.exceedance(1, new).shape == (0,)
        assert fit.posterior_predictive(7, new).shape == (7, 0)


def test_no_rows_of_arrays_give_no_results():
    fit = nl.laplace(nl.Model(D.y, D[["x"]], nl.rw1(D.t, by=D.z), family="gaussian"))
    assert fit.predict({"X": D[["x"]][:0], "t": {"index": [], "by": D.z[:0]}}).shape == (0, 5)


def test_surv_gives_the_events():
    expected = model("x ~ z", family="weibull", event="flag")
    for left in ("Surv(x, flag)", "Surv(time=x, event=z > 0)"):
        assert_same(model(f"{left} ~ z", family="weibull"), expected)
    assert_same(model("Surv(x, flag) ~ .", D[["x", "flag", "z"]], family="weibull"), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: model("y ~ s(x, z)"), "column 'z' stands where.*matern or kronecker"),
        (lambda: model("y ~ matern(x, z, k, t)"), "column 't' stands where"),
        (lambda: model("y ~ ar1(t, sd_prior=z)"), "column 'z' stands where"),
        (lambda: nl.rw2(D.t, D.k), "column 'k' stands where"),
        (lambda: nl.slopes(D.t, D.x, D.z.to_numpy()), "a column stands where"),
        (lambda: model("Surv(z, x, flag) ~ 1", family="weibull"), "cannot be after the exit"),
        (lambda: model("Surv(x, flag) ~ 1", family="weibull", event="flag"), "not needed"),
        (lambda: model("Surv(x, flag) ~ 1", family="tweedie"), "takes no event"),
        (lambda: fitted("y ~ s(x) + (1 | k)").plot.effect(), "Name one of them: 'x', 'k'"),
    ],
)
def test_errors_name_their_cause(make, message):
    with pytest.raises(nl.ModelError, match=message):
        make()
