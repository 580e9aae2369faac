"""New rows of a product of blocks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats
from nestlap.blocks._matrices import row_products
from nestlap.blocks.base import Projection
from nestlap.blocks.unseen import Unseen


class Separable(Unseen):
    """New rows of a product.

    Each factor splits into what its fitted field explains and what is unseen. The noise is the sum
    of the three pairings that have an unseen part, which are independent.
    """

    def __init__(
        self,
        sides: Sequence[Projection],
        priors: Sequence[_core.Block],
        rows: Callable[[sparse.csr_array, sparse.csr_array], sparse.csr_array],
    ) -> None:
        """`rows` turns a design of each factor into one of the product."""
        self.sides, self.rows, self.split = sides, rows, len(priors[0].axes())
        self.varies = any(side.varies for side in sides)
        unseen = [isinstance(side, Unseen) for side in sides]
        self.fields = {
            k: _core.PriorField(priors[k], sides[k].matrix) for k in (0, 1) if unseen[1 - k]
        }
        self.pairs = [(a, b) for a in {False, unseen[0]} for b in {False, unseen[1]} if a or b]
        self.sizes = [(self._size(0, a), self._size(1, b)) for a, b in self.pairs]
        fitted = [side.matrix for side in sides]
        reads = self._paired(fitted, [getattr(side, "reads", None) for side in self.sides])
        super().__init__(rows(*fitted), reads, sum(n * m for n, m in self.sizes))

    def _size(self, k: int, unseen: bool) -> int:
        side: Any = self.sides[k]
        return int(side.n_shocks if unseen else side.matrix.shape[1])

    def _thetas(self, theta: Floats) -> tuple[Floats, Floats]:
        return theta[: self.split], theta[self.split :]

    def _designs(self, theta: Floats) -> list[sparse.csr_array]:
        return [side.design(t) for side, t in zip(self.sides, self._thetas(theta), strict=True)]

    def _paired(self, fitted: list[Any], unseen: list[Any]) -> sparse.csr_array:
        pieces = [
            row_products((unseen if a else fitted)[0], (unseen if b else fitted)[1])
            for a, b in self.pairs
        ]
        return sparse.csr_array(sparse.hstack(pieces, format="csr"))

    def reading(self, theta: Floats) -> sparse.csr_array:
        if not self.varies:
            return self.reads
        sides = zip(self.sides, self._thetas(theta), strict=True)
        unseen = [side.reading(own) if isinstance(side, Unseen) else None for side, own in sides]
        return self._paired(self._designs(theta), unseen)

    def design(self, theta: Floats) -> sparse.csr_array:
        return self.rows(*self._designs(theta)) if self.varies else self.matrix

    def offset(self, theta: Floats) -> Floats | float:
        own = self._thetas(theta)[0]
        offset = self.sides[0].offset(own)
        if 0 in self.fields and (mean := self.fields[0].mean(own)).any():
            first, second = self._designs(theta)
            return np.asarray(offset + (1 - second.sum(axis=1)) * (first @ mean))
        return offset

    def variance(self, theta: Floats) -> Floats:
        thetas, designs = self._thetas(theta), self._designs(theta)
        unseen = [side.variance(own) for side, own in zip(self.sides, thetas, strict=True)]
        total = np.zeros(self.matrix.shape[0]) + unseen[0] * unseen[1]
        for k, field in self.fields.items():
            total += field.variances(thetas[k], designs[k].data).clip(0) * unseen[1 - k]
        return total

    def _coloured(self, k: int, unseen: bool, theta: Floats, shocks: Floats) -> Floats:
        """Applies one factor along the first axis of the shocks."""
        side: Any = self.sides[k]
        flat, own = shocks.reshape(len(shocks), -1), self._thetas(theta)[k]
        if unseen:
            flat = side.spread(own, flat)
        else:
            flat = self.fields[k].colour(own, flat.T.ravel()).reshape(-1, len(flat)).T
        return flat.reshape(-1, *shocks.shape[1:])

    def spread(self, theta: Floats, shocks: Floats) -> Floats:
        effects, draws = [], shocks.shape[1]
        pieces = np.split(shocks, np.cumsum([n * m for n, m in self.sizes])[:-1])
        for (a, b), size, piece in zip(self.pairs, self.sizes, pieces, strict=True):
            across = self._coloured(0, a, theta, piece.reshape(*size, draws)).swapaxes(0, 1)
            effects.append(self._coloured(1, b, theta, across).swapaxes(0, 1).reshape(-1, draws))
        return np.concatenate(effects)
