"""Random walks of the first and second order."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import picking, steps, with_column
from nestlap.blocks.base import Projection, Rival
from nestlap.blocks.bends import hermite
from nestlap.blocks.chain import Chain
from nestlap.blocks.curve import FULL_ADAPTATION, UNEVEN, Curve, closest_nodes, walk_nodes
from nestlap.blocks.residuals import Residuals
from nestlap.blocks.spacing import breaks, extent
from nestlap.priors import Prior

_CLOSEST = 1e-8
"""The share of a first-order walk's extent within which values have one node."""
_NEGLIGIBLE = 1e-3
"""The sd, in typical sizes of the field, that a second-order walk may lose between its nodes."""
_STRETCHES = 40
"""The number of stretches in each of which an adapted walk has one rate."""
_HANDICAP = 10
"""The log evidence by which very uneven values must reject one rate for the whole walk."""


class Rw1(Chain):
    """Independent steps."""

    saved_as = "block.rw1"

    kind = "rw1"
    sums_to_zero = True

    def _nodes(self, places: Floats) -> Floats:
        return walk_nodes(self, places, 1, lambda own: _CLOSEST * extent(own))

    @property
    def walk(self) -> tuple[Floats, int, bool, Any]:
        """The walk over the nodes, as the core reads it."""
        return self.gaps, 1, self.cyclic, None

    def _field(self) -> _core.Block:
        return _core.walk(self.walk, False, np.inf, *self._specs())

    def _over(self, nodes: Floats) -> _core.Block:
        """The walk over other nodes, with the steps that it has over its own."""
        unit = _core.walk_variance(self.walk)
        level = sparse.csr_array(np.ones((1, len(nodes)))), [0]
        return self._weighted_sum([(unit * steps(nodes, self.period), {"sd": -2})], None, level)

    def _project(self, *columns: Any) -> Projection:
        return self._extended(columns[0], self._over, False, _CLOSEST * extent(self.nodes))


class Rw2(Curve):
    """Independent changes of slope. A value too near a node to have its own is interpolated."""

    saved_as = "block.rw2"

    kind = "rw2"

    def _nodes(self, places: Floats) -> Floats:
        if not self.adaptation:
            return walk_nodes(self, places, 2, lambda own: closest_nodes(own, self.resolution))
        even = np.interp(places, breaks(places, _STRETCHES), np.arange(_STRETCHES + 1))
        kept = walk_nodes(self, even, 2, lambda own: closest_nodes(own, self.resolution))
        return places[np.searchsorted(even, kept)]

    def _spacing(self) -> Floats:
        ends = breaks(self.distinct, _STRETCHES)
        return np.diff(ends)[np.searchsorted(ends[1:-1], self.nodes, side="right")]

    def _is_uneven(self) -> bool:
        """Whether many stretches are far wider than others. A few gaps in a series are not that."""
        if self.cyclic or self.adaptation or len(self.places) < 2 * _STRETCHES:
            return False
        narrow, wide = np.quantile(np.diff(breaks(self.distinct, _STRETCHES)), [0.1, 0.9])
        return bool(wide > UNEVEN * narrow)

    @property
    def has_rivals(self) -> bool:  # type: ignore[override]
        """Whether its values are far from even."""
        return self.voids is not None or self._is_uneven()

    def rivals(self, estimates: Mapping[str, float], residuals: Residuals) -> list[Rival]:
        found = [Rival(block) for block in self.at_full_length()]
        if self._is_uneven():
            adapted = [self._rebuilt(adaptation=FULL_ADAPTATION)]
            adapted += self.at_full_length(adaptation=FULL_ADAPTATION)
            found += [Rival(block, handicap=_HANDICAP) for block in adapted]
        return found

    def _basis(self, points: Floats) -> sparse.csr_array:
        on_nodes = np.array_equal(points, self.nodes)
        matrix = picking(np.arange(len(points)), len(points)) if on_nodes else self._cubic(points)
        return with_column(matrix, self._line(points)) if self.line_apart else matrix

    def _cubic(self, points: Floats) -> sparse.csr_array:
        """The mean at any points, from the values and the slopes at the nodes beside them."""
        at, n = self._brackets(points), len(self.nodes)
        inside = np.isfinite(at.before + at.after)
        width = np.where(inside, at.before + at.after, 1.0)
        value, left, right = hermite(np.where(inside, at.before, 0.0) / width)
        beyond = np.where(at.segment < 0, -at.after, at.before)
        tilts = np.column_stack([np.where(inside, left * width, beyond), right * width])
        values = picking(at.nodes, n, np.column_stack([1 - value, value]))
        matrix = sparse.csr_array(values + picking(at.nodes, n, tilts) @ self._slopes())
        matrix.eliminate_zeros()
        return matrix.sorted_indices()

    def _slopes(self) -> sparse.csr_array:
        """The slope at each node: of the parabola through its neighbours, or of an end's chord."""
        gaps, n = self.gaps, len(self.nodes)
        links = np.arange(len(gaps))
        chords = picking(np.column_stack([links, (links + 1) % n]), n, np.outer(1 / gaps, [-1, 1]))
        sides: Ints = np.add.outer(np.arange(n), [-1, 0])
        sides = sides % n if self.cyclic else sides.clip(0, n - 2)
        shares = gaps[sides[:, ::-1]] / gaps[sides].sum(axis=1, keepdims=True)
        return sparse.csr_array(picking(sides, len(gaps), shares) @ chords)

    @property
    def refinable(self) -> bool:
        return len(self.nodes) < len(self.distinct)

    def refined(self, estimates: Mapping[str, float]) -> Self | None:
        if not self.refinable:
            return None
        # A rough curve needs the closer nodes, and its precision is small enough to allow them.
        # Between nodes h apart, it has a variance of up to rate h^3 / 192.
        rate = self._values(estimates)["sd"] ** 2 / _core.walk_variance(self.walk)
        closest = closest_nodes(self.distinct, self.resolution)
        if self.adaptation:  # Each stretch then bends as much as the whole span would.
            closest *= _STRETCHES
        wanted = (192 * (_NEGLIGIBLE * self.typical) ** 2 / rate) ** (1 / 3)
        if wanted >= closest:
            return None
        block = self._rebuilt(resolution=self.resolution * wanted / closest / 4)
        return block if len(block.nodes) > len(self.nodes) else None


def rw1(
    index: Any,
    cyclic: bool = False,
    sd_prior: Prior | None = None,
    *,
    period: Any = None,
    by: Any = None,
    name: str | None = None,
) -> Rw1:
    """A random walk that sums to zero, scaled so that `sd` is its typical marginal sd.

    Args:
        index: Each observation's position, at any spacing: numbers, dates, periods or ordered
            categories.
        cyclic: Whether the first value comes one typical gap after the last.
        sd_prior: By default half-t, with the predictor's spread as its scale.
        period: The length of the cycle, if it is not that.
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of `index`.
    """
    return Rw1(index, by, name, {"sd": sd_prior}, cyclic, period)


def rw2(
    index: Any,
    cyclic: bool = False,
    sd_prior: Prior | None = None,
    *,
    period: Any = None,
    line: bool = True,
    by: Any = None,
    name: str | None = None,
) -> Rw2:
    """A smooth curve whose slope is a random walk. The arguments are those of `rw1`.

    Unless it is cyclic it includes a straight line, and `sd` is the typical size of the departure
    from that line. The line has the prior of a fixed effect, and `line=False` leaves it out. The
    default prior of `sd` is half-Cauchy.
    """
    return Rw2(index, by, name, sd_prior, line, cyclic, period)
