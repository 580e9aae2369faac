import pickle

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Fixed, LogNormal, Normal
from scipy import linalg, sparse, stats

rng = np.random.default_rng(0)
A = pd.DataFrame({"t": [0, 1, 2, 3, 3, 5], "x": rng.normal(size=6), "y": [1, 0, 3, np.nan, 2, 0]})
B = pd.DataFrame({"t": [7, 2, 4, 4], "x": rng.normal(size=4), "y": rng.normal(size=4)})


def arm(formula, data, **options):
    priors = {"family": nl.families.Gaussian(Fixed(1)), "beta_prior": Normal(0, 2)}
    return nl.Model.from_formula(formula, data, **priors | options)


def without_prior(model, theta):
    return model.log_marginal(theta) - model.blocks[0].core.log_prior(theta[:2])


@pytest.mark.parametrize(
    ("prior", "axis", "scale", "log_prior"),
    [
        (Normal(0, 1), [-0.7], -0.7, stats.norm.logpdf(-0.7)),
        (LogNormal(0, 1), [-0.7], np.exp(-0.7), stats.norm.logpdf(-0.7)),
        (Fixed(3), [], 3, 0),
    ],
)
def test_a_shared_field_has_the_dense_density(prior, axis, scale, log_prior):
    arms = {"a": arm("y ~ x + ar1(t)", A), "b": arm("y ~ ar1(t)", B)}
    model = pickle.loads(pickle.dumps(nl.joint(arms, scales={"b": {"t": prior}})))
    assert model.coef_names == ["a.Intercept", "a.x", "b.Intercept"]
    assert model.reported_names == ["t.sd", "t.rho", "b.t.scale"][: 2 + len(axis)]
    theta = np.array([np.log(1.5), np.arctanh(0.6), *axis])
    both = pd.concat([A.dropna(), B])
    t, weight = both.t.to_numpy(), np.repeat([1, scale], [5, 4])
    cov = np.outer(weight, weight) * 1.5**2 * 0.6 ** abs(t[:, None] - t) + np.eye(9)
    cov += 4 * linalg.block_diag(1 + np.outer(both.x[:5], both.x[:5]), np.ones((4, 4)))
    exact = stats.multivariate_normal(cov=cov).logpdf(both.y) + log_prior
    assert without_prior(model, theta) == pytest.approx(exact, abs=1e-8)

    rows = model.rows(arm="b")
    assert rows.X.tolist() == [[0, 0, 1]] * 4
    assert rows.varies == bool(axis)
    np.testing.assert_allclose(
        rows.design(theta).toarray(), scale * model.blocks[0].design()[6:].toarray()
    )
    future = model.rows({"t": [8]}, arm="b")
    assert future.design(theta).sum() == pytest.approx(scale * 0.6)
    assert future.variance(theta) == pytest.approx(scale**2 * 1.5**2 * (1 - 0.36))


RING = {k: [(k - 1) % 8, (k + 1) % 8] for k in range(8)}
UNIT = nl.tgmrf(lambda t: sparse.eye_array(8) * np.exp(t[0]), lambda t: 0.0, [0.0])
TERMS = ["(1 | t)", "(x | t)", "rw1(t, by=x)", "rw2(t)", "s(x)", "bym2(t, ring)", "latent(unit, t)"]
TERMS += ["matern(x, t)", "replicate(ar1(t), x > 0)", "kronecker(icar(t, ring), iid(x > 0))"]


@pytest.mark.parametrize("term", TERMS)
def test_two_arms_of_one_family_equal_the_stacked_model(term):
    options = {"context": {"ring": RING, "unit": UNIT}, "family": "poisson"}
    first, second = A.assign(y=1), B.assign(y=2)
    formula = f"y ~ 0 + {term}"
    model = nl.joint({"a": arm(formula, first, **options), "b": arm(formula, second, **options)})
    stacked = arm(formula, pd.concat([first, second], ignore_index=True), **options)
    theta = np.full(len(model.theta_names), 0.2)
    assert model.log_marginal(theta) == pytest.approx(stacked.log_marginal(theta), abs=1e-8)


def test_arms_that_share_nothing_add_up():
    a = arm("y ~ x + (1 | t)", A, family="zero_inflated_negative_binomial")
    b = arm("y ~ x + iid(t, name='u')", B.assign(y=[1, 0, 4, 2]), family="negative_binomial")
    model = nl.joint({"a": a, "b": b})
    assert model.reported_names == ["t.sd", "u.sd", "a.phi", "b.phi"]
    total = a.log_marginal([0.1, 0.3]) + b.log_marginal([0.2, 0.4])
    assert model.log_marginal([0.1, 0.2, 0.3, 0.4]) == pytest.approx(total, abs=1e-6)
    with pytest.raises(nl.ModelError, match="'a', 'b', with arm="):
        model.rows()


@pytest.mark.parametrize(
    ("second", "scales", "message"),
    [
        ("iid(t)", None, "its own name"),
        ("icar(t, ring, Fixed(1))", None, "Move it to the first"),
        ("icar(t, chain)", None, "its own name"),
        ("icar(t, ring)", {"a": "t", "b": "t"}, "Leave one arm without"),
        ("icar(t, ring)", {"b": "u"}, "no block 'u'"),
        ("icar(t, ring)", {"c": "t"}, "the arms, 'a', 'b'"),
    ],
)
def test_bad_joins(second, scales, message):
    context = {"ring": RING, "chain": [(k, k + 1) for k in range(7)]}
    a, b = arm("y ~ icar(t, ring)", A, context=context), arm(f"y ~ {second}", B, context=context)
    with pytest.raises(nl.ModelError, match=message):
        nl.joint({"a": a, "b": b}, scales=scales)


def test_a_hurdle_with_separate_parts_equals_its_two_fits():
    d = pd.DataFrame({"g": np.arange(40) % 5, "x": rng.normal(size=40), "y": rng.beta(2, 3, 40)})
    d.loc[::3, "y"] = 0
    model = arm("y ~ x + (1 | g)", d, family="hurdle_beta", zero="~ offset(x) + (1 | g)")
    assert model.coef_names == ["Intercept", "x", "zero.Intercept"]
    assert model.reported_names == ["g.sd", "zero.g.sd", "phi"]
    size = arm("y ~ x + (1 | g)", d[d.y > 0], family="beta")
    zero = arm("y == 0 ~ offset(x) + (1 | g)", d, family="binomial")
    total = size.log_marginal([0.1, 1.5]) + zero.log_marginal([-0.3])
    assert model.log_marginal([0.1, -0.3, 1.5]) == pytest.approx(total, abs=1e-6)


def test_the_rows_of_a_unit_are_adjacent():
    X = A[["x"]]
    zero = {"X": X.assign(one=1), "latent": nl.iid(A.t), "offset": 0.5}
    model = nl.Model(A.y, X, nl.iid(A.t), family="zero_inflated_poisson", zero=zero)
    new = {"X": [[2], [3]], "zero.X": [[4, 1], [5, 1]], "zero.offset": [6, 7]}
    rows, theta = model.rows(new | {"t": [1, 9], "zero.t": [9, 2]}), np.log([2.0, 3.0])
    assert rows.X.tolist() == [[2, 0, 0], [0, 4, 1], [3, 0, 0], [0, 5, 1]]
    assert rows.offset.tolist() == [0, 6, 0, 7]
    assert np.argwhere(rows.design(theta).toarray()).tolist() == [[0, 1], [3, 7]]
    np.testing.assert_allclose(rows.variance(theta), [0, 9, 4, 0])
    last = rows.take(slice(1, 2))
    assert (len(last), last.X.tolist()) == (1, rows.X[2:].tolist())
    assert np.argwhere(last.design(theta).toarray()).tolist() == [[1, 7]]
