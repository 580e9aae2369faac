import pickle
from pathlib import Path

import formulaic
import nestlap as nl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from nestlap.priors import LKJ, Exponential, Fixed, LogNormal, Normal, Uniform
from scipy import sparse

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
N = 48
D = pd.DataFrame({"y": rng.poisson(3, N), "x": rng.uniform(1, 3, N), "z": rng.normal(size=N)})
D["f"], D["g"], D["t"] = list("bac") * 16, np.arange(N) // 12, np.arange(N) % 8
D["my col"], D["log"] = D.x**2, D.z**3
SD, BETA = Exponential(1), Normal(0, 10)


def model(formula, data=D, **options):
    return nl.Model.from_formula(formula, data, **{"family": "poisson", **options})


def assert_same(first, second):
    theta = np.linspace(-0.4, 0.3, len(first.theta_names))
    assert first.reported_names == second.reported_names
    assert first.log_marginal(theta) == pytest.approx(second.log_marginal(theta), abs=1e-7)


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "x * z - 1",
        "0 + f + f:x",
        "f * C(g)",
        "(x + z) ** 2",
        "C(f, contr.sum) + 2:x",
        "C(f, Treatment('b'))",
        "C(f, levels=['c', 'a', 'b'])",
        "bs(x, df=5) + poly(z, 3)",
        "cr(x, df=4, constraints='center') + scale(z)",
        "`my col` + np.log(`my col`) + {x / z}",
        "I(x - x.mean()) + center(np.sqrt(x))",
    ],
)
def test_fixed_terms_match_formulaic_at_fitted_and_new_rows(terms):
    expected, fitted = formulaic.model_matrix(terms, D), model(f"y ~ {terms}")
    assert fitted.coef_names == list(expected.columns)
    np.testing.assert_allclose(fitted.rows().X, expected)
    new = D.iloc[[7, 4]].astype({"f": pd.CategoricalDtype(list("zcba"))})
    for restored in (fitted, pickle.loads(pickle.dumps(fitted)), fitted.untrusted()):
        np.testing.assert_allclose(restored.rows(new).X, expected.iloc[[7, 4]], atol=1e-12)


def ones(**columns):
    return pd.DataFrame({"Intercept": 1.0, **columns}, D.index)


RING = {k: [(k - 1) % 8, (k + 1) % 8] for k in range(8)}
PAIR = D.f + ":" + D.g.astype(str)
UNIT = nl.tgmrf(lambda t: sparse.eye_array(8) * np.exp(t[0]), lambda t: 0.0, [0.0], name="own")
BLOCKS = {
    "(1 | g) + (1|f)": lambda: [nl.iid(D.g), nl.iid(D.f)],
    "(1 | f/g)": lambda: [nl.iid(D.f), nl.iid(PAIR, name="f:g")],
    "(x | g)": lambda: nl.slopes(D.g, ones(x=D.x)),
    "(0 + x + z | g)": lambda: nl.slopes(D.g, D[["x", "z"]]),
    "(x || g)": lambda: nl.slopes(D.g, ones(x=D.x), corr_prior=Fixed(0)),
    "slopes(g, 1 + x, corr_prior=LKJ(3))": lambda: nl.slopes(D.g, ones(x=D.x), corr_prior=LKJ(3)),
    "iid(g, by=x, name='v')": lambda: nl.iid(D.g, by=D.x, name="v"),
    "ar1(t, sd_prior=nl.priors.Fixed(2))": lambda: nl.ar1(D.t, sd_prior=Fixed(2)),
    "rw1(index=t) + iid(t)": lambda: [nl.rw1(D.t), nl.iid(D.t, name="t_2")],
    "rw2(t, cyclic=True, period=8)": lambda: nl.rw2(D.t, cyclic=True, period=8),
    "s(`my col`)": lambda: nl.s(D["my col"]),
    "icar(t, ring)": lambda: nl.icar(D.t, RING),
    "bym2(t, graph=ring)": lambda: nl.bym2(D.t, RING),
    "car(t, ring, by=z)": lambda: nl.car(D.t, RING, by=D.z),
    "latent(unit, t, by=x)": lambda: UNIT.reading(D.t, D.x),
    "matern(x, z)": lambda: nl.matern(D[["x", "z"]]),
    "replicate(ar1(t), g)": lambda: nl.replicate(nl.ar1(D.t), D.g),
    "replicate(latent(unit, t), f)": lambda: nl.replicate(UNIT.reading(D.t), D.f),
    "kronecker(icar(t, ring), ar1(g))": lambda: nl.kronecker(nl.icar(D.t, RING), nl.ar1(D.g)),
}


@pytest.mark.parametrize("terms", BLOCKS)
def test_block_terms_equal_their_array_form(terms):
    fitted = model(f"y ~ {terms}", pl.from_pandas(D), context={"ring": RING, "unit": UNIT})
    array = nl.Model(D.y, ones(), BLOCKS[terms](), family="poisson")
    theta = np.full(len(array.theta_names), 0.1)
    new = fitted.untrusted().rows(D.iloc[[30, 5]]).design(theta)
    np.testing.assert_allclose(new.toarray(), array.rows().design(theta).toarray()[[30, 5]])
    assert_same(fitted, array)


def test_published_models_equal_their_array_form():
    d = nl.datasets.cbpp().data
    X = pd.get_dummies(d.period, drop_first=True).assign(one=1.0)
    block = nl.iid(d.herd, sd_prior=SD)
    array = nl.Model(d.incidence, X, block, family="binomial", n_trials=d["size"], beta_prior=BETA)
    options = {"family": "binomial", "beta_prior": BETA, "priors": {"herd.sd": SD}}
    assert_same(model("incidence ~ C(period) + (1 | herd)", d, n_trials="size", **options), array)
    paired = model("cbind(incidence, size - incidence) ~ C(period) + (1 | herd)", d, **options)
    assert_same(paired, array)
    assert paired.rows(d[:2]).n_trials.tolist() == [14, 12]
    assert paired.rows(d[["period", "herd"]]).n_trials is None

    d, wide = nl.datasets.sleepstudy().data, Exponential(0.02)
    X = pd.DataFrame({"Intercept": 1.0, "Days": d.Days})
    block = nl.slopes(d.Subject, X, sd_prior=wide, corr_prior=LKJ(1))
    family = nl.families.Gaussian(sigma_prior=wide)
    array = nl.Model(d.Reaction, X, block, family=family, beta_prior=BETA)
    priors = {"Subject.sd": wide, "Subject.corr": LKJ(1), "sigma": wide, "Days": BETA}
    options = {"family": "gaussian", "priors": priors, "beta_prior": {"Intercept": BETA}}
    assert_same(model("Reaction ~ Days + (Days | Subject)", d, **options), array)

    d, phi = nl.datasets.salamanders().data, LogNormal(0, 1)
    X = pd.DataFrame({"Intercept": 1.0, "mined": d.mined == "yes", "cover": d.cover})
    blocks = [nl.iid(d.site), nl.iid(d.spp, sd_prior=SD)]
    array = nl.Model(d["count"], X, blocks, family=nl.families.NegativeBinomial(phi))
    options = {"family": "negative_binomial", "priors": {"phi": phi, "spp.sd": SD}}
    assert_same(model("count ~ mined + cover + (1 | site) + (1 | spp)", d, **options), array)

    d, flat = nl.datasets.discoveries().data, Uniform(-1, 1)
    array = nl.Model(d["count"], np.ones(100), nl.ar1(d.year, rho_prior=flat), family="poisson")
    assert_same(model("count ~ ar1(year)", d, priors={"year.rho": flat}), array)


def test_the_sids_formula_gives_the_array_forms_fit():
    sids = nl.datasets.nc_sids()
    d, formula = sids.data, "deaths ~ nonwhite + offset(log(expected)) + bym2(county, graph=graph)"
    X, block = (
        pd.DataFrame({"Intercept": 1.0, "nonwhite": d.nonwhite}),
        nl.bym2(d.county, sids.graph),
    )
    array = nl.Model(d.deaths, X, block, family="poisson", offset=np.log(d.expected))
    shuffled = model(formula, d.sample(frac=1, random_state=0), context={"graph": sids.graph})
    first, second = nl.nested_laplace(shuffled), nl.nested_laplace(array)
    pd.testing.assert_frame_equal(first.summary(), second.summary(), atol=1e-4)
    pd.testing.assert_frame_equal(first.latent("county"), second.latent("county"), atol=1e-4)


def test_a_chain_of_text_labels_is_the_ordered_chain():
    d = D.assign(k=np.arange(N) % 12 + 1)
    links = {str(k): [str(j) for j in (k - 1, k + 1) if 1 <= j <= 12] for k in range(12, 0, -1)}
    text = d.astype({"k": str}).sample(frac=1, random_state=0)
    assert_same(model("y ~ icar(k, links)", text, context={"links": links}), model("y ~ rw1(k)", d))


def test_units_and_origins_change_no_prediction():
    other = D.assign(x=5e6 + 1e3 * D.x, z=D.z / 1e6)
    first, second = (
        nl.nested_laplace(model("z ~ x * f + (1 | g)", d, family="gaussian")).predict()
        for d in (D, other)
    )
    np.testing.assert_allclose(first, 1e6 * second, atol=1e-4)


def test_a_prior_for_one_slope():
    fitted = model("y ~ (x | g)", priors={"g.sd[x]": Fixed(0.1), "g.sd": Exponential(7)})
    assert fitted.priors()["g.sd[x]"] == str(Fixed(0.1))
    assert fitted.priors()["g.sd[Intercept]"] == str(Exponential(7))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_untidy_columns_give_the_clean_design(frame):
    clean = D.assign(b=1.0 * (D.z > 0), y=D.y.where(D.index != 3))
    untidy = clean.astype({"y": "Int64", "x": str, "f": "category", "b": "boolean"})
    untidy["t"] = pd.to_datetime(D.t, unit="D")
    formula = "y ~ x + log(x) + I(2 * x * x) + f + b + t + log"
    first, second = model(formula, clean), model(formula, frame(untidy))
    assert first.coef_names == second.coef_names
    np.testing.assert_allclose(first.rows().X, second.rows().X)
    np.testing.assert_equal(first.arms[0].response.y, second.arms[0].response.y)


def test_whole_numbers_as_text_must_be_declared():
    text = D.astype({"g": str})
    with pytest.raises(nl.ModelError, match=r"Write C.g. for categories, or I.g. for numbers"):
        model("y ~ g", text)
    np.testing.assert_array_equal(model("y ~ I(g)", text).rows().X, model("y ~ g").rows().X)
    for formula, data in [("y ~ C(g)", text), ("y ~ g", text.assign(g="0" + text.g))]:
        np.testing.assert_array_equal(model(formula, data).rows().X, model("y ~ C(g)").rows().X)


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%d/%m/%Y", "%Y-%m-%d %H:%M"])
def test_dates_as_text_must_be_declared(style):
    data = D.assign(day=pd.to_datetime(D.t, unit="D").dt.strftime(style))
    with pytest.raises(nl.ModelError, match="day holds dates as text"):
        model("y ~ day", data)
    assert len(model("y ~ C(day)", data).coef_names) == 8


CONTEXT = {"zscore": lambda x: (x - x.mean()) / x.std(), "half": lambda x: x / 2, "pd": pd}
CONTEXT |= {"w": D.z.to_numpy(), "size": np.array([3.0, 1, 4, 1.5])}


@pytest.mark.parametrize(
    "term",
    [
        "I(x.rank())",
        "np.cumsum(x)",
        "zscore(x)",
        "I(x - x.groupby(g).transform('mean'))",
        "pd.qcut(x, 3)",
        "I(x.shift(fill_value=0))",
        "I(x - x.iloc[0])",
        "ar1(x.rank())",
        "offset(x.rank() / 50)",
        "I(w * x)",
    ],
)
def test_a_term_that_depends_on_other_rows_is_not_recomputed(term):
    fitted = model(f"y ~ {term}", context=CONTEXT)
    assert len(fitted.rows()) == N
    with pytest.raises(nl.ModelError, match="depends on the other rows"):
        fitted.rows(D[::-1].reset_index(drop=True))


@pytest.mark.parametrize(
    "term",
    [
        "half(x)",
        "I(size[g])",
        "I((x - x.mean()) / np.std(x))",
        "pd.cut(x, [0, 2, 4])",
        "C(f.str.upper())",
        "bs(half(x), df=4)",
        "poly(half(x), 2)",
        "I(w * x)",
    ],
)
def test_a_term_that_works_row_by_row_follows_new_rows(term):
    fitted = model(f"y ~ {term}", context=CONTEXT)
    np.testing.assert_allclose(fitted.rows(D.assign(w=D.z)[5:8]).X, fitted.rows().X[5:8])


@pytest.mark.parametrize(
    ("y", "left"),
    [
        (["yes", "no", None], "y"),
        (pd.Categorical(["a", "b", None], categories=["c", "b", "a"]), "y"),
        ([True, False, None], "y"),
        (["1", "0", ""], "y"),
        ([5, 0, np.nan], "I(y > 2)"),
        (["dead", "alive", None], "y == 'dead'"),
    ],
)
def test_binary_responses(y, left):
    fitted = model(f"{left} ~ 1", {"y": y}, family="binomial")
    np.testing.assert_equal(fitted.arms[0].response.y, [1, 0, np.nan])


def test_offsets_add_up_and_follow_new_rows():
    fitted = model("y ~ offset(log(x)) + offset(z)", offset="my col")
    np.testing.assert_allclose(fitted.rows().offset, np.log(D.x) + D.z + D.x**2)
    doubled = fitted.rows(D.assign(x=2 * D.x)).offset
    np.testing.assert_allclose(doubled, fitted.rows().offset + np.log(2))
    assert not fitted.rows(D[["t"]], offset=False).offset.any()
    given = model("y ~ 1", offset=D.z.values)
    assert given.rows({"offset": [2.0]}).offset.tolist() == [2]
    with pytest.raises(nl.ModelError, match="no column 'offset'"):
        given.rows(D)


def test_a_dot_stands_for_the_other_columns():
    assert model("y ~ . - z", D[["x", "y", "z", "t"]]).coef_names == ["Intercept", "x", "t"]


def test_names_that_python_would_not_allow():
    data = D.rename(columns={"y": "yield", "g": "class", "x": "leaf.area", "f": "site.id"})
    fitted = model("yield ~ log(leaf.area) + (1 | class) + iid(site.id)", data)
    assert fitted.reported_names == ["class.sd", "site.id.sd"]
    np.testing.assert_array_equal(fitted.untrusted().rows(data).X[:, 1], np.log(D.x))


def test_a_model_holds_only_plain_data():
    def check(value):
        if type(value).__module__.startswith("nestlap.") and not callable(value):
            value = value.__getstate__()
        if isinstance(value, dict | list | tuple):
            for item in value.items() if isinstance(value, dict) else value:
                check(item)
        else:
            plain = str | int | float | np.number | np.ndarray | pd.Index | sparse.sparray | None
            assert isinstance(value, plain | pd.DataFrame)

    terms = "bs(x, df=4) + poly(z, 2) + cc(t, df=3, constraints='center')"
    terms += " + scale(log) + C(f, contr.sum) + I(g / g.max())"
    check(model(f"y ~ {terms} + (x | f/g)"))


def test_combined_labels_stay_distinct():
    data = {"y": [1, 2], "a": ["p:q", "p"], "b": ["r", "q:r"]}
    assert len(model("y ~ (1 | a:b)", data).blocks[0].levels) == 2


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ x", "no response"),
        ("y ~ x ~ z", "more than one ~"),
        ("y ~ x +", "ends too soon"),
        ("y ~ (1 | g", r"closing \) is missing"),
        ("y ~ 1 | g", "in parentheses"),
        ("y ~ ( | g)", "effects before it"),
        ("y ~ x - (1 | g)", "cannot be subtracted"),
        ("y ~ x:rw1(t)", "by="),
        ("y ~ x:(1 | g)", "term of its own"),
        ("y ~ my col", "backticks"),
        ("y ~ mycol", "Did you mean 'my col'"),
        ("y ~ (1 | id)", "no column 'id'"),
        ("y ~ bym2(t, graph=W)", "no column 'W'.*context"),
        ("y ~ iid(g, colour=1)", "colour"),
        ("y ~ log(t)", r"log\(t\) is infinite in row 0"),
        ("y ~ I(gap > 0)", "gap is missing in row 2"),
        ("y ~ f:gap", "gap is missing in row 2"),
        ("y ~ (1 | gap)", "gap.* is missing in row 2"),
        ("y ~ owed", r"'\(1.5\)' in row 0 is not a number"),
        ("y ~ I(t^2)", r"Write \*\*"),
        ("y ~ comma", "'1,5' in row 0 .* comma"),
        ("y ~ C(f, levels=['a', 'b'])", "'c' is not among the levels"),
        ("y ~ np.ones(3)", "3 values, but data has 48 rows"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(nl.ModelError, match=message):
        model(formula, D.assign(gap=D.g.where(D.index != 2), comma="1,5", owed="(1.5)"))


def test_an_unused_prior_is_an_error():
    with pytest.raises(nl.ModelError, match=r"'h\.sd', which sets nothing.*'g\.sd'"):
        model("y ~ (1 | g)", priors={"h.sd": SD})


@pytest.mark.parametrize("term", ["f", "C(f)", "(f | g)"])
def test_an_unseen_fixed_level_is_an_error(term):
    with pytest.raises(nl.ModelError, match="'new' in row 0, a level that the fit has not seen"):
        model(f"y ~ {term}").rows(D.assign(f="new"))


def test_an_untrusted_model_needs_its_functions_again():
    context = {"sqrt": np.cbrt, "k": 2.0, "pd": pd, "np": np, "unused": object()}
    fitted = model("y ~ sqrt(k * np.exp(x)) + pd.to_numeric(z)", context=context)
    assert set(fitted.arms[0].parts[0].formula.context.values) == {"sqrt", "k"}
    with pytest.raises(nl.ModelError, match="uses sqrt"):
        fitted.untrusted().rows(D)
    with pytest.raises(nl.ModelError, match=r"uses pd\.to_numeric"):
        fitted.untrusted({"sqrt": np.cbrt, "pd": pd}).rows(D)
    restored = fitted.untrusted({"sqrt": np.cbrt, "pd.to_numeric": pd.to_numeric})
    for each in (restored, pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(each.rows(D).X, fitted.rows().X)


@pytest.mark.parametrize(
    "source",
    [
        "open({path!r}, 'w')",
        "x.to_csv({path!r})",
        "np.savetxt({path!r}, x)",
        "log(x.__class__)",
        "[x for x in z]",
        "(lambda: x)()",
        "I(nl)",
        "scale(x, _state={{}})",
        "scale(**x)",
    ],
)
def test_an_untrusted_model_runs_no_other_code(source, tmp_path):
    fitted, path = model("y ~ x"), str(tmp_path / "written")
    factor = fitted.arms[0].parts[0].formula.design.factors["x"]
    vars(factor)["source"] = source.format(path=path)
    with pytest.raises(nl.ModelError, match=r"not trusted|no column 'nl'"):
        fitted.untrusted().rows(D)
    assert not Path(path).exists()
