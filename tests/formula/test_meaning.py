"""A formula means what it means in R, and its arithmetic what it means on paper."""

import io

import nestlap as nl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
N = 120
D = pd.DataFrame({"x": rng.normal(size=N), "z": rng.normal(size=N), "t": rng.uniform(20, 400, N)})
D["a"], D["b"], D["g"] = np.arange(N) // 30 + 1, np.arange(N) % 6 + 1, rng.choice(list("abc"), N)
D["p"], D["q"], D["age"] = rng.random(N) < 0.5, rng.random(N) < 0.5, rng.integers(18, 80, N)
D["y"] = 1 + D.x + D.x**2 + 0.3 * rng.normal(size=N)


def model(formula, data=D, **options):
    return nl.Model.from_formula(formula, data, **{"family": "gaussian", **options})


def column(term, data=D, new=None, **options):
    return model(f"y ~ 0 + {term}", data, **options).rows(new).X[:, 0]


AGE, P, Q = (D[name].to_numpy(float) for name in ("age", "p", "q"))
ARITHMETIC = {
    "I(age**2)": AGE**2,
    "I(age**12)": AGE**12,
    "I(age**-1)": 1 / AGE,
    "I(age - 50)": AGE - 50,
    "I(-age)": -AGE,
    "I(age * 1000 // 7 % 11)": AGE * 1000 // 7 % 11,
    "np.square(age)": AGE**2,
    "np.power(age, 11)": AGE**11,
    "exp(age)": np.exp(AGE),
    "log(age, 2)": np.log2(AGE),
    "log(age, base=10)": np.log10(AGE),
    "exp10(age / 80)": 10 ** (AGE / 80),
    "I(p + q)": P + Q,
    "I(1 * ((age > 30) & p))": (AGE > 30) * P,
    "I(p - q)": P - Q,
    "np.add(p, q)": P + Q,
    "I((age > 30) + (age > 50))": 1.0 * (AGE > 30) + (AGE > 50),
    "I(1 * (~p & q))": (1 - P) * Q,
}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint64", "Int8", "float32", "uint8[pyarrow]"])
def test_arithmetic_is_wide_in_fitted_and_new_rows(dtype):
    narrow = D.astype({"age": dtype, "p": "boolean" if dtype == "Int8" else bool})
    for term, expected in ARITHMETIC.items():
        assert_allclose(column(term, narrow), expected, rtol=1e-12, err_msg=term)
        assert_allclose(column(term, D, narrow), expected, rtol=1e-12, err_msg=term)


def test_a_stata_byte_and_a_polars_unsigned_column():
    file = io.BytesIO()
    D[["y", "age"]].astype({"age": "int8"}).to_stata(file, write_index=False)
    assert_array_equal(column("I(age**2)", pd.read_stata(io.BytesIO(file.getvalue()))), AGE**2)
    assert_array_equal(column("I(age - 50)", pl.from_pandas(D).cast({"age": pl.UInt32})), AGE - 50)


def test_whole_numbers_stay_exact_as_labels():
    ids = D.assign(id=2**60 + D.b)
    assert list(model("y ~ (1 | I(id + 1))", ids).blocks[0].levels) == [
        *range(2**60 + 2, 2**60 + 8)
    ]


def test_no_call_writes_into_a_column():
    def spoil(values):
        values.iloc[:] = 1.0
        return values.cumsum()

    data = D.copy()
    model("y ~ spoil(x)", data, context={"spoil": spoil})
    pd.testing.assert_frame_equal(data, D)


# The rank of what R 4.5's model.matrix gives, and terms that span the same space.
@pytest.mark.parametrize(
    ("terms", "width", "same"),
    [
        ("0 + p", 2, "C(p)"),
        ("x:p", 3, "x + x:C(p)"),
        ("x + x:p", 3, "x + x:C(p)"),
        ("p + p:g", 6, "C(p) * g"),
        ("p:q", 4, "C(p) * C(q)"),
        ("0 + p + q", 3, "C(p) + C(q)"),
        ("0 + g + p", 4, "g + C(p)"),
        ("x:I(x > 0)", 3, "x + np.maximum(x, 0)"),
        ("x %in% g", 4, "x:g"),
        ("z + x %in% (g + z)", 5, "z + x:g:z"),
        ("(x + z + t)^2 - z:x", 6, "x * t + z * t"),
    ],
)
def test_terms_span_what_they_span_in_r(terms, width, same):
    fitted = model(f"y ~ {terms}")
    X, other = fitted.rows().X, model(f"y ~ {same}").rows().X
    assert X.shape[1] == np.linalg.matrix_rank(np.hstack([X, other])) == width
    assert_array_equal(fitted.rows(D[:3].astype({"p": int})).X, X[:3])


def test_a_boolean_beside_its_margins_keeps_its_name():
    assert model("y ~ p * x").coef_names == ["Intercept", "p", "x", "p:x"]


@pytest.mark.parametrize(
    ("terms", "sizes"),
    [
        ("(1 | (a/b))", {"a": 4, "a:b": 24}),
        ("(1 | b %in% a)", {"b:a": 24}),
        ("(1 | (a + b):p)", {"a:p": 8, "b:p": 12}),
        ("(1 | b // 2)", {"b // 2": 4}),
        ("iid(a:b)", {"a:b": 24}),
        ("replicate(ar1(b), a:p)", {"b": 48}),
        ("ar1(6 * a + b, name='u')", {"u": 24}),
        ("(0 + g || a)", {"a": 12}),
    ],
)
def test_groupings(terms, sizes):
    fitted = model(f"y ~ {terms}")
    assert {block.name: len(block.levels) for block in fitted.blocks} == sizes
    theta = np.zeros(len(fitted.theta_names))
    assert (fitted.untrusted().rows(D).design(theta) != fitted.rows().design(theta)).nnz == 0


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x + x**2", r"Write I\(x\*\*2\)"),
        ("x + log(t)^2", r"Write I\(log\(t\)\*\*2\)"),
        ("(x - 1)**2", "not a power"),
        ("(x**2 | a)", "not a power"),
        ("x * x", "to square"),
        ("I(p & a > 2)", "each comparison in parentheses"),
        ("np.where((a > 1 | q), 1, 0)", "each comparison in parentheses"),
        ("I(p and q)", "write &"),
        ("log(x)", "undefined in row 1,"),
        ("x-ray", "hyphen in backticks"),
        ("x * z - x:t", "not among the terms"),
        (". - typo", "not among the terms"),
        ("(1 | a*b)", "neither nested nor crossed"),
        ("(1 | a & b)", "write a:b"),
        ("iid(a*b)", r"I\(a \* b\)"),
        ("iid(a/b)", "terms or arithmetic"),
        ("ar1(b + 0 | a)", r"replicate\(ar1"),
        ("(g || a)", "baseline"),
        ("iid(a, by=g)", r"\(0 \+ f \|\| a\)"),
        ("x + y", "on the right side too"),
        ("s(y)", "on the right side too"),
        ("lowess(x)", "lowess is not a function.*rw2.*poly"),
        ("as.factor(a)", "Did you mean C"),
        ("ar1(b, rho_prior=Betta(2, 2))", "Betta is not a function"),
        ("s(x, bs=cr)", "'bs'.*Its arguments are.*'k'"),
        ("poly(x, order=2)", "'order'.*Its arguments are.*degree"),
        ("np.log(t, 2)", r"log\(x, base\)"),
        ("np.maximum(x, z, t)", "would write"),
        ("bs(x, df=20000)", "1000 at most"),
        ("poly(x, 100000)", "50 at most"),
        ("(x + z + t + a + b + p + q + g)**8", "too many terms"),
        ("(" * 2000 + "x" + ")" * 2000, "levels of brackets"),
    ],
    ids=lambda value: value[:30],
)
def test_slips_are_refused(terms, message):
    with pytest.raises(nl.ModelError, match=message):
        model(f"y ~ {terms}")


def test_a_factor_of_one_level_is_refused():
    with pytest.raises(nl.ModelError, match="g has only the level 'a'"):
        model("y ~ x + g", D.query("g == 'a'"))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("I(y > 2)", "computed from the response"),
        ("rw1(b, by=z)", "Add z as a term"),
        ("(1 | t > 0)", "only one level"),
    ],
)
def test_doubtful_terms_are_questioned(terms, message):
    with pytest.warns(nl.ModelWarning, match=message):
        model(f"y ~ {terms}")


def test_a_dot_leaves_out_the_columns_that_have_another_role():
    data = D[["t", "x", "p", "age"]]
    for formula, event in [("t ~ .", "p"), ("t ~ . - p", "p"), ("t ~ .", data.p)]:
        fitted = model(formula, data, family="weibull", event=event, weights="age / 50")
        assert fitted.coef_names == ["Intercept", "x"]


def test_a_smooth_coefficient_has_its_constant_part():
    data = D.assign(y=D.z * (3 + np.sin(2 * D.x)) + 0.2 * rng.normal(size=N))
    alone, both = model("y ~ s(x, by=z)", data), model("y ~ z + s(x, by=z)", data)
    assert alone.coef_names == both.coef_names
    assert alone.log_marginal([0, -1]) == pytest.approx(both.log_marginal([0, -1]))
    assert_array_equal(alone.untrusted().rows(data).X, both.rows().X)
    assert model("y ~ scale(z) + s(x, by=z)", data).coef_names == ["Intercept", "scale(z)"]


def test_a_factor_from_numpy_on_filtered_rows():
    data = D.query("z > 0")
    assert_array_equal(model("y ~ C(np.where(x > 0, 'a', 'b'))", data).rows().X[:, 1], data.x <= 0)


def test_a_name_that_python_would_respell():
    name = "\N{MICRO SIGN}g"
    for term in (f"log({name})", f"log(`{name}`)"):
        assert_allclose(column(term, D.rename(columns={"t": name})), np.log(D.t))
