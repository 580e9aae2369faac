"""A smooth function of a covariate."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats
from nestlap.blocks._matrices import picking
from nestlap.blocks.base import Rival
from nestlap.blocks.chain import Brackets
from nestlap.blocks.curve import FULL_ADAPTATION, UNEVEN, Curve, check_distinct, closest_nodes
from nestlap.blocks.residuals import Residuals
from nestlap.blocks.spacing import breaks, thinned
from nestlap.errors import ModelError
from nestlap.priors import Prior

FEWEST, _FIRST, _MOST = 4, 40, 2000
"""The fewest basis functions, their number until a fit asks for more, and the most."""
_SHOWN = 2000
"""The most values of `x` at which the curve is reported."""
_KNOTS_TO_A_WAVE = 4
_SATURATED = 16
"""A ratio of the data's precision to the prior's between two knots, at which they are twice as far
apart as the posterior's bandwidth. Beyond it the basis, not the prior, smooths the curve."""
_SATURATED_SHARE = 0.1
"""The share of the intervals that may be so before more knots are tried."""
_ADAPTATIONS = (0.0, FULL_ADAPTATION / 2, FULL_ADAPTATION)
_FINEST_ADAPTED = 1e-9
"""The least share of their extent between the knots of a fully adapted curve."""


class Smooth(Curve):
    """Cubic B-splines whose coefficients are a second-order walk on the Greville abscissae.

    At those abscissae a straight line of coefficients is a straight line of `x`.
    """

    saved_as = "block.smooth"
    saved_fields = "k knots values shown grows"

    kind = "s"
    has_rivals = True
    grows = False
    """Whether `k` is ours to choose."""

    def __init__(
        self, x: Any, k: Any, by: Any, name: Any, sd: Prior | None, line: Any, period: Any
    ) -> None:
        if not (k is None or (isinstance(k, Integral) and FEWEST <= int(k) <= _MOST)):
            raise ModelError(f"s: k must be a whole number from {FEWEST} to {_MOST}, not {k!r}.")
        self.grows, self.k = k is None, _FIRST if k is None else int(k)
        super().__init__(x, by, name, sd, line, False, period)

    def _place(self, *columns: Any) -> None:
        super()._place(*columns)
        self.values, n = self.levels, len(self.levels)
        self.shown = np.linspace(0, n - 1, min(n, _SHOWN)).round().astype(np.intp)
        self.levels = self.values[self.shown]

    def _placed(self) -> tuple[Any, ...]:
        return (self.values[self.codes],)

    def _shape(self) -> Any:
        return super()._shape(), self.grows or self.k

    def _nodes(self, places: Floats) -> Floats:
        check_distinct(self, places, 3)
        if self.cyclic:
            ends = self._spaced(breaks(np.append(places, places[0] + self.period), self.k))
            self.knots = np.concatenate([ends[-4:-1] - self.period, ends, ends[1:4] + self.period])
            return np.convolve(self.knots[1:-4], np.full(3, 1 / 3), "valid")
        self.knots = np.pad(self._spaced(breaks(places, self.k - 3)), 3, mode="edge")
        inner = np.convolve(self.knots[2:-2], np.full(3, 1 / 3), "valid")
        return np.concatenate([places[:1], inner, places[-1:]])

    def _spaced(self, ends: Floats) -> Floats:
        """The ends of the intervals, less any that rounding forbids."""
        # The precision's entries go as the spacing to the power adaptation - 3.
        power = FULL_ADAPTATION / max(FULL_ADAPTATION - self.adaptation, 1)
        share = (closest_nodes(ends, self.resolution) / np.ptp(ends)) ** power
        return thinned(ends, np.ptp(ends) * max(share, _FINEST_ADAPTED))

    def _turned(self, points: Floats) -> Floats:
        """Points on a cycle, moved into the turn that the knots span."""
        return (points - self.knots[3]) % self.period + self.knots[3] if self.cyclic else points

    def _basis(self, points: Floats) -> sparse.csr_array:
        n, spare = len(self.nodes), int(self.line_apart)
        found = _core.spline_basis(self.knots, self._turned(points), spare)
        columns, values = found[0].reshape(-1, 4 + spare), found[1].reshape(-1, 4 + spare)
        if self.cyclic:
            return picking(columns % n, n, values)
        if spare:
            columns[:, 4], values[:, 4] = n, self._line(points)
        starts = np.arange(0, values.size + 1, 4 + spare)
        return sparse.csr_array((found[1], found[0], starts), shape=(len(points), n + spare))

    def _rows(self) -> sparse.csr_array:
        return self._reading(self.places[self.codes])

    def readout(self) -> sparse.csr_array:
        return self._reading(self.places[self.shown])

    def _undetermined(self, at: Brackets) -> Brackets:
        # Inside its range the basis is the whole function.
        return replace(at, before=np.where(np.isfinite(at.before + at.after), 0.0, at.before))

    def placed(self, x: Any) -> Self:
        """This smooth, read by other rows."""
        block = self._changed(row_labels=None)
        block._place(x)
        return block

    def resized(self, k: int, adaptation: float = 0.0) -> Self:
        """This smooth with other knots."""
        return self._rebuilt(k=k, adaptation=adaptation)

    def _spacing(self) -> Floats:
        gaps = self.gaps
        gaps = np.append(gaps[-1], gaps) if self.cyclic else np.pad(gaps, 1, mode="edge")
        return np.asarray((gaps[:-1] + gaps[1:]) / 2)

    def is_saturated(self, sd: float, residuals: Residuals) -> bool:
        """Whether the data could resolve a curve of this sd more finely than the knots do."""
        ends, places = self.knots[3:-3], self._turned(self.places)
        interval = np.searchsorted(ends[1:-1], places, side="right")
        by_place = np.bincount(self.codes, residuals.curvature, len(places)) / residuals.n_copies
        precision = np.bincount(interval, by_place, len(ends) - 1)
        rates = np.interp((ends[:-1] + ends[1:]) / 2, self.nodes, self._rates())
        variance = sd**2 / _core.walk_variance(self.walk) * rates * np.diff(ends) ** 3
        crowded = np.bincount(interval, minlength=len(ends) - 1) > 2
        return bool(np.mean(crowded & (precision * variance > _SATURATED)) > _SATURATED_SHARE)

    def cells(self, depth: int) -> Any:
        """Each row's cell, among `2 ** depth` that hold equally many distinct values in order."""
        ranks, n = self.codes, len(self.places)
        if self.cyclic:
            distinct, ranks = np.unique(self.places, return_inverse=True)
            ranks, n = ranks[self.codes], len(distinct)
        return (ranks << depth) // n

    def rivals(self, estimates: Mapping[str, float], residuals: Residuals) -> list[Rival]:
        sd, residuals, found = self._values(estimates)["sd"], residuals.times(self.by), []
        waves = residuals.pattern(self.cells(residuals.depth), self.k // _KNOTS_TO_A_WAVE)
        enough = 2 * len(self.distinct)
        if self.k < enough and (waves or self.is_saturated(sd, residuals)):
            k = min(max(2 * self.k, _FIRST, _KNOTS_TO_A_WAVE * waves), enough)
            found.append(self._finer(min(k, _MOST if self.k < _MOST else 2 * _MOST)))
        widths = np.diff(self.knots[3:-3])
        uneven = widths.max() > UNEVEN * widths.min() and (found or self._is_bent(estimates))
        degrees = _ADAPTATIONS if self.grows else (0.0,)
        others = [own for own in degrees if own > self.adaptation and uneven]
        blocks = [self.resized(self.k, adaptation) for adaptation in others]
        blocks += [block for own in degrees[::2] for block in self.at_full_length(adaptation=own)]
        return found + [Rival(block) for block in blocks]

    def _finer(self, k: int) -> Rival:
        remedy = "Use rw2" if k > _MOST else "Leave k out, so that it grows as needed"
        objection = (
            f"{self.term}: the basis is too coarse. The data clearly favour k={k} over "
            f"k={self.k}. {remedy}."
        )
        allowed = self.grows and k <= _MOST
        return Rival(self.resized(k, self.adaptation), None if allowed else objection)


def s(
    x: Any,
    sd_prior: Prior | None = None,
    *,
    k: int | None = None,
    period: Any = None,
    line: bool = True,
    by: Any = None,
    name: str | None = None,
) -> Smooth:
    """A smooth function of `x`: a penalised cubic spline.

    It includes a straight line, as `rw2` does, and goes on straight beyond the data.

    Args:
        x: Numbers or dates. Their unit and origin change nothing.
        sd_prior: The prior of the typical departure from the line. By default half-Cauchy, with the
            predictor's spread as its scale.
        k: The number of basis functions. By default it starts at 40, and a fit adds more while the
            evidence rises.
        period: The length of a cycle in `x`, which makes the curve periodic, with no line.
        line: Whether to include the line.
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of `x`.
    """
    return Smooth(x, k, by, name, sd_prior, line, period)
