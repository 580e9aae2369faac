"""Projections onto rows that the fitted field does not determine."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import canonical, imported, scaled, times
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
        root, n = self.root(theta), self.reads.shape[0]
        terms = self.reads.data.reshape(-1, len(root)) @ root
        rows = np.repeat(np.arange(n), np.diff(self.reads.indptr) // len(root))
        return np.asarray(np.bincount(rows, (terms**2).sum(axis=1), n), np.float64)


class Extended(Unseen):
    """New times of any Markov field: its prior is extended over them, and conditioned on the fit.

    Args:
        whole: The prior, with the block's own theta, over the new nodes and at least the fitted
            ones that border them.
        fitted: The latent coordinate of each node of `whole`, or -1 if it is new.
        known: New rows by latent coordinates, for what they read of the fitted field.
        reads: New rows by new nodes.
        varies: Whether the conditional mean depends on theta.
    """

    def __init__(
        self,
        whole: _core.Block,
        fitted: Ints,
        known: sparse.csr_array,
        reads: sparse.csr_array,
        varies: bool,
    ) -> None:
        self.extension = _core.Extension(whole, fitted < 0)
        self.field = _core.PriorField(self.extension.block(), reads := canonical(reads))
        self.fitted, self.known, self.varies = fitted, known, varies
        self.parts = canonical(sparse.hstack([sparse.eye_array(reads.shape[0]), reads]))
        start = np.array([init for _, init, *_ in whole.axes()])
        super().__init__(self._mean(start), reads, reads.shape[1])

    def _mean(self, theta: Floats) -> sparse.csr_array:
        """`known - reads @ inv(Q_nn) @ Q_nf`, for the new nodes `n` and the fitted ones `f`."""
        values, nodes, starts, (n, _) = self.extension.mean_weights(theta)
        weights: Any = imported((values, self.fitted[nodes], starts, (n, self.known.shape[1])))
        return times(self.parts, sparse.csr_array(sparse.vstack([self.known, weights], "csr")))

    def design(self, theta: Floats) -> sparse.csr_array:
        return self._mean(theta) if self.varies else self.matrix

    def variance(self, theta: Floats) -> Floats:
        return self.field.variances(theta, self.reads.data)

    def spread(self, theta: Floats, shocks: Floats) -> Floats:
        return self.field.colour(theta, shocks.T.ravel()).reshape(-1, self.n_shocks).T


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
