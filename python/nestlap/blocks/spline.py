"""A smooth function of a covariate."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import picking, scaled
from nestlap.blocks.base import Projection
from nestlap.blocks.chain import Brackets
from nestlap.blocks.walks import Rw2, thinned
from nestlap.errors import ModelError
from nestlap.priors import Prior

_FEWEST, _MOST = 4, 2000

_SHOWN = 2000
"""The most values of `x` at which the curve is reported."""


class Smooth(Rw2):
    """Cubic B-splines whose coefficients are a second-order walk on the Greville abscissae.

    At those abscissae a straight line of coefficients is a straight line of `x`.
    """

    saved_as = "block.smooth"
    saved_fields = "k knots values shown"

    kind = "s"

    def __init__(self, x: Any, k: int, by: Any, name: Any, sd_prior: Prior | None) -> None:
        if not (isinstance(k, Integral) and _FEWEST <= k <= _MOST):
            raise ModelError(f"s: k must be a whole number from {_FEWEST} to {_MOST}, not {k!r}.")
        self.k: int = int(k)
        super().__init__(x, False, None, by, name, {"sd": sd_prior})

    def _place(self, *columns: Any) -> None:
        super()._place(*columns)
        self.values, n = self.levels, len(self.levels)
        self.shown = np.linspace(0, n - 1, min(n, _SHOWN)).round().astype(np.intp)
        self.levels = self.values[self.shown]

    def _placed(self) -> tuple[Any, ...]:
        return (self.values[self.codes],)

    def readout(self) -> sparse.csr_array:
        return self._reading(self.places[self.shown])

    def _nodes(self, places: Floats) -> Floats:
        if len(places) < 3:
            return super()._nodes(places)
        # Knots lie halfway between even spacing and the quantiles, in probability.
        mass = np.linspace(0, 1, len(places)) + (places - places[0]) / np.ptp(places)
        breaks = np.interp(np.linspace(0, 2, self.k - 2), mass, places)
        self.knots = np.pad(thinned(breaks, self._closest(breaks)), 3, mode="edge")
        inner = np.convolve(self.knots[2:-2], np.full(3, 1 / 3), "valid")
        return np.concatenate([places[:1], inner, places[-1:]])

    def _shape(self) -> Any:
        return super()._shape(), self.k

    def _from_nodes(self, points: Floats) -> sparse.csr_array:
        within, knots = points.clip(self.nodes[0], self.nodes[-1]), self.knots
        span = (np.searchsorted(knots, within, side="right") - 1).clip(3, len(knots) - 5)
        values = [np.ones(len(points))]
        for degree in (1, 2, 3):  # The recurrence of Cox and de Boor.
            raised = [np.zeros(len(points))]
            for j, value in enumerate(values):
                low, high = knots[span + j + 1 - degree], knots[span + j + 1]
                share = value * (within - low) / (high - low)
                raised[-1] += value - share
                raised.append(share)
            values = raised
        matrix = picking(span[:, None] + np.arange(-3, 1), len(self.nodes), np.column_stack(values))
        if (within == points).all():
            return matrix
        end_slopes = self._slopes()[np.where(points < within, 0, len(self.nodes) - 1)]
        return sparse.csr_array(matrix + scaled(end_slopes, points - within)).sorted_indices()

    def _unseen(
        self, matrix: sparse.csr_array, codes: Ints, at: Brackets, rate: Callable[[Floats], float]
    ) -> Projection:
        # Inside its range the basis is the whole function.
        known = np.isfinite(at.before + at.after) | (at.before == 0)
        if known.all():
            return Projection(matrix)
        at = replace(at, before=np.where(known, 0.0, at.before))
        return super()._unseen(matrix, codes, at, rate)

    @property
    def refinable(self) -> bool:
        return False


def s(
    x: Any,
    sd_prior: Prior | None = None,
    *,
    k: int = 40,
    by: Any = None,
    name: str | None = None,
) -> Smooth:
    """A smooth function of `x`: a penalised cubic spline.

    It includes a straight line, as `rw2` does, and goes on straight beyond the data.

    Args:
        x: Numbers or dates. Their unit and origin change nothing.
        sd_prior: The prior of the typical departure from the line. By default exponential, with the
            predictor's spread as its mean.
        k: The number of basis functions, which only has to be large enough.
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of `x`.
    """
    return Smooth(x, k, by, name, sd_prior)
