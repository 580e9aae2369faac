"""Weighted sums of predictors, as linear functions of the latent vector."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from nestlap._types import Floats, Ints
from nestlap.model.rows import Rows

MAX_SHOCKS = 500
"""The most unseen effects, such as new levels, whose share of a sum's variance is worked out."""


@dataclass(frozen=True, eq=False)
class Sums:
    """`weights @ predictors`, where the predictors are those of some rows."""

    rows: Rows
    weights: sparse.csr_array

    @classmethod
    def of(cls, rows: Rows, weights: sparse.csr_array, part: int) -> "Sums":
        """Sums of one part's predictors, from weights on the units."""
        width = rows.width
        parts = weights.data, weights.indices * width + part, weights.indptr
        return cls(rows, sparse.csr_array(parts, (weights.shape[0], len(rows.offset))))

    @property
    def is_exact(self) -> bool:
        """Whether `variance` is affordable."""
        return all(projection.n_shocks <= MAX_SHOCKS for _, projection in self.rows.unseen)

    @property
    def fixed(self) -> Any:
        """Sums by coefficients."""
        X: Any = self.weights @ self.rows.fixed
        return X if isinstance(X, np.ndarray) else X.sorted_indices()

    @property
    def varies(self) -> bool:
        """Whether the values of `design` depend on theta."""
        return self.rows.varies

    def take(self, units: Ints) -> "Sums":
        """Some of the sums."""
        return replace(self, weights=self.weights[units])

    def design(self, theta: Floats) -> sparse.csr_array:
        """Sums by latent coordinates. If it varies, entries that cancel keep their places."""
        own = self.rows.design(theta)
        if not self.varies:
            return sparse.csr_array((self.weights @ own).sorted_indices())
        if not self._gathering:
            self._gathering.extend(_gathering(self.weights, own))
        pattern, gather = self._gathering
        return sparse.csr_array((gather @ own.data, pattern.indices, pattern.indptr), pattern.shape)

    @cached_property
    def _gathering(self) -> list[sparse.csr_array]:
        return []

    def variance(self, theta: Floats) -> Floats:
        """Each sum's variance given the fitted fields."""
        total, width = np.zeros(self.weights.shape[0]), self.rows.width
        for reading, projection in self.rows.unseen:
            own = theta[reading.theta]
            reads = self.weights[:, reading.part :: width] @ projection.reading(own)
            loadings = reads @ projection.spread(own, np.eye(projection.n_shocks))
            total += reading.factor(theta) ** 2 * (loadings**2).sum(axis=1)
        return total


def _gathering(weights: sparse.csr_array, design: sparse.csr_array) -> list[sparse.csr_array]:
    """The pattern of `weights @ design`, and the map from the design's values to its own."""
    n = design.shape[1]
    owners = np.repeat(np.arange(design.shape[0]), np.diff(design.indptr))
    links = weights.tocsc()[:, owners].tocoo()
    keys = links.row.astype(np.int64) * n + design.indices[links.col]
    keys, places = np.unique(keys, return_inverse=True)
    pattern = sparse.csr_array((np.ones(len(keys)), np.divmod(keys, n)), (weights.shape[0], n))
    return [pattern, sparse.csr_array((links.data, (places, links.col)), (len(keys), design.nnz))]
