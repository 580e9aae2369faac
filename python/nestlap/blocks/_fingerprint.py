"""Numbers by which a saved fit knows a user's block again, whatever the rounding of a machine."""

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats
from nestlap.errors import FitError


def probe(block: _core.Block) -> tuple[Floats, Floats]:
    """`Q v` for a fixed `v`, the mean's pull and the log prior at two thetas; and their sizes.

    The second theta is needed since at a start of 0, `exp(theta)` and `exp(2 theta)` agree.
    """
    start, lower, upper = np.reshape([axis[1:] for axis in block.axes()], (-1, 3)).T
    step = 0.3 / np.sqrt(2 + np.arange(len(start)))
    ahead = np.minimum(step, (upper - start) / 2)
    nearby = start + np.where(ahead > 0, ahead, np.maximum(-step, (lower - start) / 2))
    values, sizes = np.hstack([_at(block, start), _at(block, nearby)])
    return values, sizes


def _at(block: _core.Block, theta: Floats) -> Floats:
    """Values above their sizes. They are NaN where the functions refuse this theta."""
    n = block.n
    try:
        starts, rows, entries, _ = block.precision(theta)
        pull, prior = block.conditionals(theta, np.zeros(n))[0], block.log_prior(theta)
    except FitError:
        return np.full((2, 2 * n + 1), np.nan)
    Q, v = sparse.csr_array((entries, rows, starts), (n, n)), 2 + np.cos(np.arange(n) ** 2 % 1009)
    largest = np.full(n, np.abs(np.nan_to_num(pull)).max())
    return np.array([np.r_[Q @ v, pull, prior], np.r_[abs(Q) @ v, largest, 1 + abs(prior)]])
