"""Patterns that a fit has left in its residuals, which a finer basis might take up."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nestlap._types import Floats, Ints

_SIGNIFICANT = 4.3
"""A normal score that chance passes once in 100,000 times. Every level of every smooth is tested,
and a weaker pattern could not raise the evidence enough to pay for a finer basis."""
_DEEPEST = 12
"""The most times that the rows are halved, which is finer than any basis of ours."""


@dataclass(frozen=True)
class Residuals:
    """The log-likelihood's slope and curvature in each of a block's rows, at the fitted mode."""

    slope: Floats
    curvature: Floats
    copy: Ints | int = 0
    """Which copy of the field each row reads."""
    n_copies: int = 1

    def times(self, by: Floats | float | None) -> Self:
        """The residuals of an effect that the rows multiply by `by`."""
        if by is None:
            return self
        return replace(self, slope=self.slope * by, curvature=self.curvature * by**2)

    def within(self, copy: Ints, n_copies: int) -> Self:
        """These residuals, with each copy divided further."""
        return replace(self, copy=self.copy * n_copies + copy, n_copies=self.n_copies * n_copies)

    @property
    def depth(self) -> int:
        """How many times a copy's rows can be halved."""
        return int(np.clip(np.log2(len(self.slope) / self.n_copies), 1, _DEEPEST))

    def pattern(self, cells: Ints, fewest: int) -> int:
        """The number of waves in the clearest pattern of `fewest` or more, or 0 if there is none.

        `cells` sorts the rows into `2 ** depth` cells, in which each pair of neighbours makes a
        cell of the level above. At each level the two halves of every cell are compared, as in a
        Haar transform. A difference's variance comes from the squared slopes, so the test holds
        under overdispersion.
        """
        keys, size = cells + (self.copy << self.depth), self.n_copies << self.depth
        terms = (self.slope, self.slope**2, self.curvature)
        sums = np.array([np.bincount(keys, each, size) for each in terms])
        best, waves = _SIGNIFICANT, 0
        for pairs in (2**level for level in reversed(range(self.depth)) if 2**level >= fewest):
            (s, v, w), (t, u, x) = left, right = sums[:, ::2], sums[:, 1::2]
            variance = x**2 * v + w**2 * u
            squares = (x * s - w * t)[variance > 0] ** 2 / variance[variance > 0]
            if len(squares) and (score := _normal_score(squares)) > best:
                best, waves = score, pairs
            sums = left + right
        return waves


def _normal_score(squares: Floats) -> float:
    """How far squared normal scores are above chance: all together, or the largest alone."""
    spread = 2 / (9 * len(squares))
    together = (np.cbrt(squares.mean()) - 1 + spread) / spread**0.5  # Wilson and Hilferty (1931).
    alone = np.sqrt(max(squares.max() - 2 * np.log(2 * len(squares)), 0))
    return float(max(together, alone))
