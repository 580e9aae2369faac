"""The tensor-product smooth against its definition."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from dense_blocks import precision, pseudo_inverse, scaled, walk_structure
from nestlap.priors import WIDTH
from numpy.testing import assert_allclose

X, Z = np.random.default_rng(0).lognormal(size=(2, 60))


def margin(x, k, period):
    """The splines at the rows, their scaled penalty, and its null vectors of mean square one."""
    own = nl.s(x, k=k, period=period, line=False)
    penalty = pseudo_inverse(scaled(walk_structure(own.nodes, 2, period)))[0]
    line = (own.nodes - own.nodes.mean()) / own.nodes.std()
    return own.design().toarray(), penalty, np.array([np.ones(k), line][: 1 if period else 2])


@pytest.mark.parametrize("period", [None, 3.0])
def test_a_surface_has_a_penalty_for_each_margin(period):
    (Bx, Sx, Nx), (Bz, Sz, Nz) = margin(X, 5, None), margin(Z, 6, period)
    B = np.einsum("ri,rj->rij", Bx, Bz).reshape(60, -1)
    lines = np.kron(Nx / 5, Nz / 6)[1:] / WIDTH
    Q = np.kron(Sx, np.eye(6) / 6) / 4 + np.kron(np.eye(5) / 5, Sz) / 0.09 + lines.T @ lines
    centred = B - B.mean(axis=0)
    expected = centred @ pseudo_inverse(Q)[0] @ centred.T

    block = nl.te(X, Z, k=(5, 6), period=(None, period))
    Q, log_det = precision(block, np.log([2, 0.3]))
    A = block.design().toarray()
    assert_allclose(A @ np.linalg.solve(Q, A.T), expected, atol=1e-3)
    assert log_det == pytest.approx(np.linalg.slogdet(Q)[1], abs=1e-3)
    assert_allclose(block.project(X[:5], Z[:5]).matrix.toarray(), A[:5], atol=1e-12)


def test_a_surface_that_is_linear_in_one_covariate_is_found_in_any_units():
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.random((400, 2)), columns=["x", "z"])
    truth = 3 * d.x * np.sin(5 * d.z)
    d["y"] = truth + 0.1 * rng.normal(size=400)
    fit = nl.fit("y ~ te(x, z)", d, family="gaussian")
    assert list(fit.summary().index) == ["Intercept", "x:z.sd[x]", "x:z.sd[z]", "sigma"]
    assert (fit.predict()["mean"] - truth).std() < 0.03
    moved = nl.fit("y ~ te(x, z)", d.assign(x=1e6 + 1e3 * d.x, y=d.y / 1e4), family="gaussian")
    assert_allclose(1e4 * moved.predict(), fit.predict(), atol=0.003)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nl.te(X, Z[1:]), "differ in length"),
        (lambda: nl.te(X, Z, k=(5, 5, 5)), "one for each covariate"),
        (lambda: nl.te(X, Z, k=2), "k must be"),
        (lambda: nl.te(X, Z > 1), "at least 3 distinct"),
        (lambda: nl.te(X, Z, Z), "a column stands where"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(nl.ModelError, match=message):
        make()
