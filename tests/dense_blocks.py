"""Blocks as dense matrices, and dense versions of them built from the definitions."""

import numpy as np
import pytest
from scipy import linalg, sparse


def precision(block, theta):
    starts, rows, values, log_det = block.core.precision(theta)
    return sparse.csc_array((values, rows, starts)).toarray(), log_det


def pseudo_inverse(Q):
    """The covariance off the null space, and the log of the product of the other eigenvalues."""
    roots, vectors = linalg.eigh(Q)
    kept = roots > 1e-11 * roots[-1]
    return (vectors[:, kept] / roots[kept]) @ vectors[:, kept].T, np.log(roots[kept]).sum()


def covariance(block, theta):
    """The covariance of the latent coordinates, once the closed-form determinant is checked."""
    Q, log_det = precision(block, theta)
    np.testing.assert_allclose(Q, Q.T, atol=1e-12 * np.abs(Q).max())
    inverse, expected = pseudo_inverse(Q)
    assert log_det is None or log_det == pytest.approx(expected, abs=1e-6)
    return inverse


def level_covariance(block, theta):
    readout = block.readout().toarray()
    return readout @ covariance(block, theta) @ readout.T


def scaled(R):
    """The covariance of an intrinsic field whose variances have a geometric mean of one."""
    inverse = pseudo_inverse(R)[0]
    return inverse / np.exp(np.log(np.diag(inverse)).mean())


def walk_structure(x, order, period=None):
    n = len(x)
    gaps = np.diff(x, append=[] if period is None else [x[0] + period])
    steps = (np.roll(np.eye(n), 1, axis=1) - np.eye(n))[: len(gaps)]
    if order == 1:
        return steps.T @ (steps / gaps[:, None])
    slopes = steps / gaps[:, None]
    inner = slice(1 if period is None else 0, None)
    bends = (slopes - np.roll(slopes, 1, axis=0))[inner]
    return bends.T @ (bends / ((gaps + np.roll(gaps, 1))[inner, None] / 2))


def icar_covariance(W):
    result = np.eye(len(W))
    count, component = sparse.csgraph.connected_components(W)
    for nodes in (np.flatnonzero(component == c) for c in range(count)):
        if len(nodes) > 1:
            own = W[np.ix_(nodes, nodes)]
            result[np.ix_(nodes, nodes)] = scaled(np.diag(own.sum(axis=1)) - own)
    return result


def random_map(sizes, seed=0):
    """Connected components of these sizes, with their regions shuffled together."""
    rng = np.random.default_rng(seed)
    pieces = [np.triu(np.eye(m, k=1) + (rng.random((m, m)) < 0.3), 1) > 0 for m in sizes]
    W = linalg.block_diag(*pieces).astype(float)
    order = rng.permutation(len(W))
    return (W + W.T)[np.ix_(order, order)]


def noise_covariance(projection, theta):
    """The exact covariance of a projection's noise, checked against its variances."""
    root = projection.reading(theta) @ projection.spread(theta, np.eye(projection.n_shocks))
    np.testing.assert_allclose((root**2).sum(axis=1), projection.variance(theta), atol=1e-9)
    return root @ root.T


def predicted_covariance(block, projection, theta):
    """The prior covariance of new rows."""
    design = projection.design(theta)
    assert np.array_equal(design.indices, projection.matrix.indices)
    design = design.toarray()
    return design @ covariance(block, theta) @ design.T + noise_covariance(projection, theta)
