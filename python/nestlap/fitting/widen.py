"""Lets the data overrule the default prior of the coefficients.

That prior is scaled by the spread of each column. A skewed covariate, one far value or a link that
saturates can make it far tighter than the data warrant. So one solve under an almost flat prior
finds where the likelihood alone lies, and the default is widened in each direction in which it
would bind. A direction that the data do not bound, as under separation, keeps its prior.

Everything is measured in the prior's own sds, so units, origins and contrasts change nothing.
"""

from dataclasses import replace
from itertools import accumulate

import numpy as np
from scipy import sparse

from nestlap._types import Floats, Ints
from nestlap.control import Control
from nestlap.model import Model
from nestlap.model.arm import Part

_ALMOST_FLAT = 1e5
"""How many times wider than the default the prior of that solve is."""
_BOUNDED = 0.03 * _ALMOST_FLAT
"""The largest standard error that the data can be credited with. Separation leaves about 0.2 of
the prior's sd."""
_CLEAR = 2.0
"""The standard errors from the prior's mean at which an estimate is clear."""
_FAR_OUT = 1.0
"""A clear estimate beyond this many prior sds would be shrunk by up to half a standard error."""
_STIFLED = 8.0
"""A likelihood that reaches this many prior sds overrules the prior, clear or not. Nearer than
that, unclear data are what a weakly informative prior is for."""
_ROOM = 3.0
"""A widened prior's sd over the likelihood's reach. It then shrinks by under 0.06 of an error."""


def widened(model: Model, control: Control) -> Model:
    """The model with its default priors widened where they conflict with the data, if they do."""
    parts = model.parts
    stated = [column in part.given for part in parts for column in part.free]
    if all(stated):
        return model
    asked = [j for j, own in enumerate(stated) if not own]
    found = model.run(lambda core: core.unshrunk(asked, _ALMOST_FLAT, control.n_threads))
    if found is None:
        return model
    rows, mode = np.array(found[0], np.intp), np.array(found[1])
    covariance = np.reshape(found[2], (len(rows), len(rows)))
    new = []
    for part, end in zip(parts, accumulate(len(part.free) for part in parts), strict=True):
        first = end - len(part.free)
        own = (first <= rows) & (rows < end)
        directions, factors = _conflicts(mode[own], covariance[np.ix_(own, own)])
        new.append(
            _loosened(part, rows[own] - first, directions, factors) if len(factors) else part
        )
    return model if new == parts else model.with_parts(new)


def _conflicts(mode: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Orthonormal directions in which a standard normal prior binds, and the factor for each.

    The likelihood's reach along `v` is `sqrt((v' mode)^2 + v' covariance v)`.
    """
    variances, axes = np.linalg.eigh(covariance)
    bounded = variances < _BOUNDED**2
    variances, axes = variances[bounded].clip(0), axes[:, bounded]
    centre = axes.T @ mode
    squares, turns = np.linalg.eigh(np.outer(centre, centre) + np.diag(variances))
    reach = np.sqrt(squares.clip(0))
    clear = np.abs(centre @ turns) > _CLEAR * np.sqrt(variances @ turns**2)
    # Separated rows lose their weight in every direction, so a large error then means nothing.
    binds = reach > np.where(clear, _FAR_OUT, _STIFLED if bounded.all() else np.inf)
    return axes @ turns[:, binds], _ROOM * reach[binds]


def _loosened(part: Part, rows: Ints, directions: Floats, factors: Floats) -> Part:
    """The part with its root multiplied by `I - V diag(1 - 1 / factors) V'` in these rows."""
    V = np.zeros((len(part.free), len(factors)))
    V[rows] = directions
    shares, along = V * (1 - 1 / factors), V.T @ part.beta_root
    if isinstance(part.beta_root, np.ndarray):
        return replace(part, beta_root=part.beta_root - shares @ along)
    change = sparse.csr_array(shares) @ sparse.csr_array(along)
    return replace(part, beta_root=sparse.csr_array(part.beta_root - change).sorted_indices())
