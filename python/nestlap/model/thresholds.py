"""Thresholds as coefficients: their prior, and the rows through which a likelihood reads them."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from nestlap._types import Floats, Matrix
from nestlap.families.response import Response
from nestlap.families.thresholds import Thresholded
from nestlap.formula import Predictor
from nestlap.model import coefficients
from nestlap.priors import Fixed, Normal, Prior

_LEVEL = "the thresholds"


def laid_out(
    family: Thresholded, response: Response, predictor: Predictor, given: Mapping[str, Prior]
) -> tuple[Thresholded, dict[str, Prior]]:
    """The family with its thresholds, and the stated priors with theirs and with no intercept."""
    X, n = predictor.X, predictor.X.shape[0]
    offset = np.zeros(n) if predictor.offset is None else predictor.offset
    family, priors = family.for_columns(response, X, offset), dict(given)
    ones = np.flatnonzero((X.sum(axis=0) == n) & ((X * X).sum(axis=0) == n))
    priors |= {predictor.columns[j]: Fixed(0) for j in ones[:1]}
    if family.threshold_prior:
        priors |= dict.fromkeys(family.thresholds, family.threshold_prior)
    return family, priors


def normal_prior(
    X: Matrix,
    names: Sequence[str],
    given: Mapping[str, Prior],
    family: Thresholded,
    scale: tuple[float, float],
) -> tuple[Floats, Matrix]:
    """The joint prior of the coefficients and then the thresholds, as a mean and a root.

    The mean of the thresholds, with its sign, has the prior that an intercept would have. The
    family says how they scatter about it.
    """
    count, sign, stated = len(family.thresholds), family.threshold_sign, family.threshold_prior
    if stated:
        given = {**given, _LEVEL: Normal(sign * stated.mean, stated.sd / count**0.5)}
    mean, root = coefficients.normal_prior(_with_ones(X), [_LEVEL, *names], given, *scale)
    level = sparse.csr_array(np.full((1, count), sign / count))
    reads = sparse.block_diag([sparse.csr_array(sparse.eye_array(len(names))), level], format="csr")
    below = sparse.csr_array(np.pad(family.threshold_scatter(), [(0, 0), (len(names), 0)]))
    # The level comes first in that prior, as an intercept would, and last here.
    order = np.roll(np.arange(len(mean)), -1)
    joint = sparse.csr_array(
        sparse.vstack([sparse.csr_array(root)[order][:, order] @ reads, below])
    )
    means = np.r_[mean[1:], family.threshold_centres + sign * mean[0]]
    return means, joint.toarray() if isinstance(X, np.ndarray) else joint


def _with_ones(X: Matrix) -> Matrix:
    ones = np.ones((X.shape[0], 1))
    if isinstance(X, np.ndarray):
        return np.hstack([ones, X])
    return sparse.csr_array(sparse.hstack([sparse.csr_array(ones), X]))


def likelihood_rows(
    X: Matrix, offset: Floats, designs: Sequence[sparse.csr_array], first: int
) -> tuple[Matrix, Floats]:
    """The columns and offset of the likelihood's predictors, unit after unit.

    `X` and `offset` are those of `eta`, and `first` is the column of the first threshold.
    """
    (n, p), width = X.shape, len(designs)
    stacked = sparse.vstack(designs, format="csr")[np.arange(n * width).reshape(width, n).T.ravel()]
    own = sparse.csr_array((stacked.data, stacked.indices + first, stacked.indptr), (n * width, p))
    spread = sparse.csr_array((np.ones(n), (width * np.arange(n), np.arange(n))), (n * width, n))
    joined: Matrix = (
        own.toarray() + spread @ X
        if isinstance(X, np.ndarray)
        else sparse.csr_array(own + spread @ X)
    )
    return joined, np.asarray(spread @ offset)
