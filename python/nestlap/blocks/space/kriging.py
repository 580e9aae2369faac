"""A Matern field at new rows, given its values at the nodes that a fit holds."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.blocks.unseen import Unseen

Shape = tuple[float, float, float]
"""A range, a ratio and an angle."""
_STEP = 0.35
"""Kriging is solved at log ranges this far apart, and interpolated between them to about 0.3%."""
_REMEMBERED = 12


class Kriged(Unseen):
    """Rows that read the field directly, and others that are kriged from the nodes around them."""

    varies = True

    def __init__(
        self,
        direct: sparse.csr_array,
        places: Ints,
        kriging: _core.Kriging,
        nodes: Ints,
        covariance: Callable[[Floats], tuple[float, Shape]],
    ) -> None:
        """`places` is each row's place in `kriging`, or -1 for the next row of `direct`. `nodes`
        is the latent coordinate of each of its nodes, and `covariance` gives the sd and shape."""
        self.direct, self.kriging, self.covariance = direct, kriging, covariance
        self.anchor: float | None = None
        self.latest: tuple[Shape, sparse.csr_array] | None = None
        self.solved = lru_cache(_REMEMBERED)(kriging.weights)
        self.innovations = lru_cache(_REMEMBERED)(kriging.innovations)
        starts, members = (each.view(np.intp) for each in kriging.pattern())
        n, kriged = len(starts) - 1, places >= 0
        # Each stored value starts as its own position among the weights and then `direct`.
        columns = np.concatenate([nodes[members], direct.indices])
        parts = np.arange(len(columns)), columns, np.append(starts, starts[-1] + direct.indptr[1:])
        stacked = sparse.csr_array(parts, shape=(n + direct.shape[0], direct.shape[1]))
        self.sources = stacked[np.where(kriged, places, n + np.cumsum(~kriged) - 1)]
        ones = np.ones(kriged.sum()), places[kriged], np.append(0, np.cumsum(kriged))
        reads = sparse.csr_array(ones, shape=(len(places), n))
        super().__init__(self._filled(np.zeros(len(members))), reads, n)

    def _filled(self, weights: Floats) -> sparse.csr_array:
        values = np.concatenate([weights, self.direct.data])[self.sources.data]
        parts = values, self.sources.indices, self.sources.indptr
        return sparse.csr_array(parts, shape=self.sources.shape)

    def _stencil(self, shape: Shape) -> list[tuple[float, Shape]]:
        """Shapes to interpolate between, the nearest first, and their weights.

        The first range that is asked for is on the grid, so that a single one is solved exactly.
        """
        if shape[1] != 1:
            return [(1.0, shape)]
        anchor = self.anchor = self.anchor or shape[0]
        nearest = round(steps := float(np.log(shape[0] / anchor)) / _STEP)
        t = steps - nearest
        terms = {0: 1 - t * t, -1: t * (t - 1) / 2, 1: t * (t + 1) / 2}
        ranges = {k: anchor * float(np.exp(_STEP * (nearest + k))) for k in terms}
        return [(weight, (ranges[k], 1.0, 0.0)) for k, weight in terms.items() if weight]

    def _left(self, shape: Shape) -> Floats:
        """The variance that is left at each place, at an sd of one."""
        logs = (weight * np.log(self.solved(at)[1]) for weight, at in self._stencil(shape))
        return np.asarray(np.exp(sum(logs)))

    def design(self, theta: Floats) -> sparse.csr_array:
        shape = self.covariance(theta)[1]
        if self.latest is None or self.latest[0] != shape:
            weights = sum(weight * self.solved(at)[0] for weight, at in self._stencil(shape))
            self.latest = shape, self._filled(np.asarray(weights))
        return self.latest[1]

    def variance(self, theta: Floats) -> Floats:
        sd, shape = self.covariance(theta)
        return np.asarray(sd**2 * (self.reads @ self._left(shape)))

    def spread(self, theta: Floats, shocks: Floats) -> Floats:
        """Noise with the correlation of the nearest solved shape, and its own variance."""
        sd, shape = self.covariance(theta)
        nearest = self._stencil(shape)[0][1]
        noise = self.kriging.colour(self.innovations(nearest), shocks.ravel()).reshape(shocks.shape)
        return np.asarray(
            noise * (sd * np.sqrt(self._left(shape) / self.solved(nearest)[1]))[:, None]
        )
