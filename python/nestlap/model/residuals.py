"""A block that is the residual, in a Gaussian model whose `sigma` is fixed at zero."""

import numpy as np
from scipy import sparse

from nestlap._types import Floats
from nestlap.blocks.base import Block
from nestlap.errors import ModelError
from nestlap.model.degenerate import covers_every_row
from nestlap.model.rows import Rows

_SINGULAR = 1e-12
"""A pivot this small beside the largest shows a prior that is flat in some direction."""


def redrawn(rows: Rows, theta: Floats, x: Floats, rng: np.random.Generator) -> Floats:
    """What the predictors of fitted rows gain when each draw's residuals are drawn anew.

    New rows gain nothing: their residuals follow from the fitted ones, as any block's effects do.
    """
    fitted = [each for each in rows.readings if not each.index]
    chosen = [each for each in fitted if covers_every_row(each.projection.matrix)]
    gains = np.zeros((len(x), len(rows)))
    for reading in chosen[-1:]:
        block = reading.block
        first = sum(each.n_latent for each in rows.blocks[: rows.blocks.index(block)])
        for gain, own, z in zip(gains, theta, x[:, first : first + block.n_latent], strict=True):
            change = _prior_draw(block, own[reading.theta], rng) - z
            gain += reading.factor(own) * (reading.projection.matrix @ change)
    return gains


def _prior_draw(block: Block, theta: Floats, rng: np.random.Generator) -> Floats:
    """With `Q = L D L'`, `Q^-1 L sqrt(D) e` has covariance `Q^-1`."""
    from scipy.sparse.linalg import splu

    starts, rows, values, _ = block.core.precision(theta)
    Q = sparse.csc_array((values, rows, starts), shape=(block.n_latent,) * 2)
    Q = sparse.csc_array(Q + sparse.diags_array(Q.diagonal() * _SINGULAR / 100))
    factor = splu(Q, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    pivots = factor.U.diagonal()
    if pivots.min() < _SINGULAR * block.n_latent * pivots.max():
        raise ModelError(
            f"The residual {block.name!r} is a walk with no stationary distribution, so it cannot "
            "be drawn anew. Draw at new rows, or use ar1."
        )
    noise = np.asarray(factor.L @ (np.sqrt(pivots) * rng.normal(size=len(pivots))))
    return np.asarray(factor.solve(noise[factor.perm_r]))
