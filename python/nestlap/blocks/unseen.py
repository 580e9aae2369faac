"""Projections onto rows that the fitted field does not determine."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy import sparse

from nestlap._types import Floats
from nestlap.blocks._matrices import scaled
from nestlap.blocks.base import Projection


class Unseen(Projection, ABC):
    """Its noise is `reading(theta) @ spread(theta, shocks)` for standard normal shocks.

    The noise is linear in the shocks, which lets a product of blocks combine that of its factors.
    """

    def __init__(self, matrix: sparse.csr_array, reads: sparse.csr_array, n_shocks: int) -> None:
        super().__init__(matrix)
        self.reads, self.n_shocks = reads, n_shocks

    @abstractmethod
    def spread(self, theta: Floats, shocks: Floats) -> Floats:
        """Turns each column of shocks into a column of unseen effects."""

    def reading(self, theta: Floats) -> sparse.csr_array:
        """New rows by unseen effects, with the pattern of `reads`."""
        return self.reads

    def noise(self, theta: Floats, rng: np.random.Generator) -> Floats:
        effects = self.spread(theta, rng.standard_normal((self.n_shocks, 1)))
        return np.asarray(self.reading(theta) @ effects[:, 0])


class NewLevels(Unseen):
    """Levels that are independent of the fitted ones, each with the covariance `root @ root.T`."""

    def __init__(
        self, matrix: sparse.csr_array, reads: sparse.csr_array, root: Callable[[Floats], Floats]
    ) -> None:
        super().__init__(matrix, reads, reads.shape[1])
        self.root = root

    def spread(self, theta: Floats, shocks: Floats) -> Floats:
        root = self.root(theta)
        return (root @ shocks.reshape(-1, len(root), shocks.shape[1])).reshape(shocks.shape)

    def variance(self, theta: Floats) -> Floats:
        root, variance = self.root(theta), np.zeros(self.reads.shape[0])
        terms = self.reads.data.reshape(-1, len(root)) @ root
        variance[np.diff(self.reads.indptr) > 0] = (terms**2).sum(axis=1)
        return variance


class Weighted(Unseen):
    """Another projection, with each row times a covariate."""

    def __init__(self, inner: Unseen, by: Floats) -> None:
        super().__init__(scaled(inner.matrix, by), scaled(inner.reads, by), inner.n_shocks)
        self.inner, self.by, self.varies = inner, by, inner.varies

    def design(self, theta: Floats) -> sparse.csr_array:
        return scaled(self.inner.design(theta), self.by) if self.varies else self.matrix

    def spread(self, theta: Floats, shocks: Floats) -> Floats:
        return self.inner.spread(theta, shocks)

    def variance(self, theta: Floats) -> Floats:
        return self.by**2 * self.inner.variance(theta)
