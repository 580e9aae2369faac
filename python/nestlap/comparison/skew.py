"""The skewness that the other units give a leave-out predictor, as a correction of its score.

Leaving a set out moves every other predictor, and with it the curvature that the Gaussian took at
the mode. To first order the log score falls by the mean of their cubic terms under that Gaussian.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nestlap._types import Floats
from nestlap.comparison.bases import Functions
from nestlap.comparison.cavity import Cavity, at_nodes
from nestlap.comparison.units import Sets
from nestlap.control import Job
from nestlap.model import Model
from nestlap.results.posterior import Mixture

_BUDGET = 1_000_000
"""The entries of all the sums whose variances give the covariances."""
_NEGLIGIBLE = 0.02
"""A squared move, in posterior sds, whose cube does not matter."""
_STEP = 1e-3


def correction(model: Model, mixture: Mixture, sets: Sets, cavity: Cavity, job: Job) -> Floats:
    """What to add to each set's log score. In a large model only the most influential get any."""
    batch, theta = cavity.batch, cavity.theta
    result = np.zeros(len(batch.numbers))
    arms = sets.everywhere(model)
    size = sum(units.rows.X.size + 4 * len(units.rows.offset) for units in arms)
    moves = np.nan_to_num((cavity.mean**2 * cavity.precision).sum(axis=1))
    chosen = np.argsort(-moves)[: min(_BUDGET // (size * batch.rank), (moves > _NEGLIGIBLE).sum())]
    if not len(chosen):
        return result
    own, node = batch.functions(theta, False), at_nodes(mixture, theta[None])
    picks = (chosen[:, None] * batch.rank + np.arange(batch.rank)).ravel()
    for units in arms:
        rows = Functions(units.rows.X, units.rows.design(theta))
        mode, covariance = _covariances(model, node, own.take(picks), rows, job)
        eta = (mode + units.rows.offset).reshape(len(units), -1)
        for k, block in zip(chosen, covariance.reshape(len(chosen), batch.rank, -1), strict=True):
            loadings = (cavity.maps[k] @ block).reshape(batch.rank, *eta.shape)
            loadings[:, units.sets == batch.numbers[k]] = 0
            move = np.tensordot(cavity.mean[k], loadings, 1)
            up, down = (units.derivatives(theta, eta + h * move)[1] for h in (_STEP, -_STEP))
            change = (up - down) / (2 * _STEP)
            widened = np.einsum("anv,nvw,anw->a", loadings, change, loadings)
            result[k] += np.einsum("nv,nvw,nw->", move, change, move) / 6
            result[k] += widened @ (1 / cavity.precision[k] - 1) / 2
    return result


def _covariances(
    model: Model, node: Mixture, first: Functions, second: Functions, job: Job
) -> tuple[Floats, Floats]:
    """The modes of `second`, and each of `first`'s covariance with each of them."""
    m, n = len(first.X), len(second.X)
    left, right = first.take(np.repeat(np.arange(m), n)), second.take(np.tile(np.arange(n), m))
    fields = sparse.vstack([first.fields, second.fields, left.fields + right.fields], format="csr")
    rows: Any = Functions(np.vstack([first.X, second.X, left.X + right.X]), fields.sorted_indices())
    found = node.components(model, rows, job)
    a, b, both = np.split(found.sd[0] ** 2, [m, m + n])
    return found.mean[0, m : m + n], (both.reshape(m, n) - a[:, None] - b) / 2
