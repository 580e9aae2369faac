"""A Matern field at new rows, given its values at the nodes that a fit holds."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.blocks.unseen import Unseen

Shape = tuple[float, float, float]
"""A range, a ratio and an angle."""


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
        self.latest: tuple[Shape, Floats] | None = None
        self.variances: dict[Shape, Floats] = {}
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

    def _weights(self, shape: Shape) -> Floats:
        if self.latest is None or self.latest[0] != shape:
            weights, self.variances[shape] = self.kriging.weights(shape)
            self.latest = shape, weights
        return self.latest[1]

    def design(self, theta: Floats) -> sparse.csr_array:
        return self._filled(self._weights(self.covariance(theta)[1]))

    def variance(self, theta: Floats) -> Floats:
        sd, shape = self.covariance(theta)
        if shape not in self.variances:
            self._weights(shape)
        return np.asarray(sd**2 * (self.reads @ self.variances[shape]))

    def spread(self, theta: Floats, shocks: Floats) -> Floats:
        sd, shape = self.covariance(theta)
        return sd * self.kriging.colour(shape, shocks.ravel()).reshape(shocks.shape)
