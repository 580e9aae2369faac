"""What `rw2` and `s` share: a second-order walk over their nodes, and the straight line in it."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import picking, times
from nestlap.blocks.base import Projection
from nestlap.blocks.bends import Bends
from nestlap.blocks.builtin import Terms
from nestlap.blocks.chain import Brackets, Chain
from nestlap.blocks.spacing import mapped, shortened, thinned
from nestlap.errors import ModelError
from nestlap.priors import WIDTH, Fixed, Normal, Prior

_FEW_COPIES = 16
"""The most copies of a second-order walk whose constraints a product leaves as they are."""
_FINEST = 5e5
"""The most that the squared number of nodes times their span in least gaps may be, if a walk is to
be differenced twice. Rounding then moves each copy's log marginal by about 1e-6."""
_BENT = 3.5
"""The upper limit of a well determined sd is less than this many times its median."""
_RESOLVED = 6
"""With fewer nodes, thinning has left too little of a curve to compare."""
FULL_ADAPTATION = 3.0
"""Each interval is then expected to bend as much as any other, however short it is."""
UNEVEN = 10
"""The ratio of wide intervals to narrow ones from which adaptation is tried."""
_STRETCHED = 1.5
"""An sd of more interquartile ranges than this is ruled by far values. A normal's is 0.74."""


class Curve(Chain):
    """A straight line, and a departure from it whose slope is a random walk.

    The line is one more latent coordinate, after the nodes, where rounding in a large precision
    cannot swamp it. Only in a product with `rw1` does it stay among the nodes, with a flat prior.
    """

    saved_fields = "resolution line adaptation rough_between voids"

    sums_to_zero = True
    tail = 1
    """A curve of many waves has an sd of hundreds of times its height, since the walk that bends
    so sharply would wander that far. Only a half-Cauchy prior lets moderate data say so."""
    line = True
    """Whether the line is wanted."""
    adaptation = 0.0
    """The rate of the walk's shocks is proportional to the local spacing to minus this power."""
    voids: Floats | None = None
    """The map that shortens the voids between the values for the walk, but not for the line."""
    resolution = 5e-4
    """The closest that evenly spaced nodes may be, as a share of their extent. The precision's
    entries grow as its inverse cube, and would drown the data in rounding."""
    n_copies = 1
    """The number of levels of the other factor, in a product."""
    beside_walk = False
    """Whether that factor is a first-order walk."""
    rough_between = False
    """Whether it is as rough between nodes as beyond them. Fits of saved format 1 are not."""
    resolved_line: tuple[bool, float | None, bool] | None = None
    """In a loaded block, `line_apart`, `line_sd` and `by_chord` as they were when it was fitted."""

    def __init__(
        self, index: Any, by: Any, name: Any, sd: Prior | None, line: Any, cyclic: Any, period: Any
    ) -> None:
        if not isinstance(line, bool | np.bool_):
            raise ModelError(f"{self.kind}: line must be True or False, not {line!r:.60}.")
        self.line, self.rough_between = bool(line), True
        super().__init__(index, by, name, {"sd": sd}, cyclic, period)

    def record(self) -> dict[str, Any]:
        line = {"line_apart": self.line_apart, "line_sd": self.line_sd, "by_chord": self.by_chord}
        return super().record() | line

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        line = record.pop("line_apart"), record.pop("line_sd"), record.pop("by_chord", False)
        return super().from_record(record)._changed(resolved_line=line)

    def _place(self, *columns: Any) -> None:
        self.voids = None
        super()._place(*columns)

    def _laid_out(self, places: Floats) -> Floats:
        self.voids = shortened(places)
        return places if self.voids is None else mapped(places, *self.voids)

    def _positions(self, times: Any) -> Floats:
        places = super()._positions(times)
        return places if self.voids is None else mapped(places, *self.voids)

    def _true(self, points: Floats) -> Floats:
        """The positions of points along the walk, with any voids at their full length."""
        return points if self.voids is None else mapped(points, *self.voids[::-1])

    def at_full_length(self, **changes: Any) -> list[Self]:
        """This curve without shortened voids, if it has any and enough nodes can then be placed."""
        if self.voids is not None:
            with suppress(ModelError):
                block = self._rebuilt(voids=None, places=self._true(self.places), **changes)
                return [block] if len(block.nodes) >= _RESOLVED else []
        return []

    def _shape(self) -> Any:
        return super()._shape(), self.line

    def _as_factor(self, kind: str, copies: int) -> Self:
        return self._changed(n_copies=copies, beside_walk=kind == "rw1")

    @property
    def walk(self) -> tuple[Floats, int, bool, Any]:
        """The walk over the nodes, as the core reads it."""
        return self.gaps, 2, self.cyclic, self._rates() if self.adaptation else None

    @abstractmethod
    def _spacing(self) -> Floats:
        """The distance around each node to which the walk adapts."""

    def _rates(self) -> Floats:
        if not self.adaptation:
            return np.ones(len(self.nodes))
        return np.asarray((self._spacing() / np.ptp(self.nodes)) ** -self.adaptation)

    def _is_bent(self, estimates: Mapping[str, float]) -> bool:
        """Whether the data have clearly found more than a line."""
        upper = estimates.get(self.qualified("sd.q97.5"), np.inf)
        return upper < _BENT * self._values(estimates)["sd"]

    def _rebuilt(self, **changes: Any) -> Self:
        """This curve with other attributes, and the nodes that go with them."""
        block = self._changed(**changes)
        block.nodes = block._nodes(block.distinct)
        return block

    @property
    def has_line(self) -> bool:
        """Whether it holds a line, which a cycle cannot."""
        return self.line and not self.cyclic

    @property
    def line_apart(self) -> bool:
        """Whether the line has a latent coordinate of its own."""
        if not self.has_line:
            return False
        return self.resolved_line[0] if self.resolved_line else not self.beside_walk

    @property
    def by_chord(self) -> bool:
        """Whether the line is the chord from end to end, and not that of least squares.

        A large product removes each constraint by differencing, and a fine grid cannot stand that
        twice. A departure from the chord needs no constraint on its trend.
        """
        if self.resolved_line:
            return self.resolved_line[2]
        if not self.line_apart or self.n_copies <= _FEW_COPIES:
            return False
        return bool(len(self.nodes) ** 2 * np.ptp(self.nodes) / self.gaps.min() > _FINEST)

    @property
    def line_sd(self) -> float | None:
        """The prior sd of the line's rise over one sd of the index, if it has a proper prior.

        It is that of a fixed effect, or wider if far values stretch that sd beyond the bulk's.
        """
        if self.resolved_line:
            return self.resolved_line[1]
        if not self.line_apart:
            return None
        quarter = len(self.places) // 4
        bulk = np.ptp(self._true(self.places[[quarter, -1 - quarter]])) * _STRETCHED
        return WIDTH * self.typical * max(1.0, self._spread() / float(bulk))

    def _spread(self) -> float:
        return float(np.std(self._true(self.places)[self.codes]))

    def _line(self, points: Floats) -> Floats:
        """What the line's coordinate adds at each point."""
        nodes = self._true(self.nodes)
        return np.asarray(
            (self._true(points) - nodes.mean()) / np.linalg.norm(nodes - nodes.mean())
        )

    @property
    def flat_trend(self) -> bool:
        proper = self.resolved_line[1] is not None if self.resolved_line else self.line_apart
        return self.has_line and not proper

    def trend(self) -> Floats | None:
        if not self.has_line:
            return None
        trend: Floats = (self._true(self.places) - self._true(self.nodes).mean())[self.codes]
        return trend if self.by is None else trend * self.by

    def _field(self) -> _core.Block:
        trend_sd = np.inf if self.line else 0.0
        if (rise := self.line_sd) is not None:
            trend_sd = (
                rise / self._spread() * float(self._true(self.nodes).std()) * len(self.nodes) ** 0.5
            )
        if not self.by_chord:
            return _core.walk(self.walk, self.line_apart, trend_sd, *self._specs())
        ends, n = self._equal_ends()[:-1], len(self.nodes)
        line = sparse.coo_array(([trend_sd**-2], ([n - 1], [n - 1])))
        terms: Terms = [(ends.T @ self.penalty() @ ends, {"sd": -2}), (line, {})]
        level = ends.sum(axis=0)[None]
        scale: Terms = [(np.ones((1, 1)), {"sd": -2})]
        return self._weighted_sum(terms, [(n - 2, scale)], (sparse.csr_array(level), [0]))

    def penalty(self) -> sparse.csr_array:
        """The walk's precision over the nodes, at an sd of 1."""
        unit = _core.walk(self.walk, False, np.inf, (Fixed(1).spec, 1.0))
        starts, rows, values, _ = unit.precision([])
        return sparse.csr_array((values, rows, starts))

    def _equal_ends(self) -> sparse.csr_array:
        """The nodes and the line, in orthonormal coordinates of which both ends read the first."""
        n = len(self.nodes)
        columns = np.r_[np.arange(n - 1), 0, n - 1]
        return picking(columns, n, np.where(columns == 0, 0.5**0.5, 1.0))

    @abstractmethod
    def _basis(self, points: Floats) -> sparse.csr_array:
        """Points by nodes, and then by the line if that is apart."""

    def _reading(self, points: Floats) -> sparse.csr_array:
        return times(self._basis(points), self._equal_ends() if self.by_chord else None)

    def priors(self) -> dict[str, str]:
        if (rise := self.line_sd) is None:
            return super().priors()
        line = f", about a line of {Normal(0, rise)} per sd of the index"
        return {name: words + line for name, words in super().priors().items()}

    def _undetermined(self, at: Brackets) -> Brackets:
        """The brackets, in which a point that the nodes determine counts as being on one."""
        return at

    def _project(self, *columns: Any) -> Projection:
        codes, points = self._new_points(columns[0])
        matrix, at = self._reading(points)[codes], self._undetermined(self._brackets(points))
        if not at.before.any():
            return Projection(matrix)
        # Between nodes, a step is the gap next door, if this gap can hold two such.
        gaps, inside = self.gaps, np.isfinite(at.before + at.after)[:, None]
        own = gaps[at.segment.clip(0, len(gaps) - 1)]
        sides: Ints = np.add.outer(at.segment, [-1, 1])
        beside = gaps[sides % len(gaps) if self.cyclic else sides.clip(0, len(gaps) - 1)]
        between = np.minimum(beside, own[:, None] / 2) * self.rough_between
        spacing = np.where(inside, between, own[:, None])
        rate = self._rates()[at.nodes[:, 0]] / _core.walk_variance(self.walk)
        return Bends(matrix, codes, at, spacing, lambda t: self._natural(t)["sd"] ** 2 * rate)


def closest_nodes(places: Floats, resolution: float) -> float:
    """The least distance between nodes that leaves a second-order walk well conditioned."""
    return float(np.ptp(places)) * resolution * min(1.0, (resolution * len(places)) ** 0.5)


def walk_nodes(
    chain: Chain, places: Floats, order: int, closest: Callable[[Floats], float]
) -> Floats:
    """Those of the rising `places` that are `closest(places)` apart, round any cycle too."""
    if len(places) > order:
        ends = np.append(places, places[0] + chain.period) if chain.cyclic else places
        places = thinned(ends, closest(places))[: -1 if chain.cyclic else None]
    check_distinct(chain, places, order + 1)
    return places


def check_distinct(chain: Chain, places: Floats, fewest: int) -> None:
    """Refuses too few values for a walk."""
    if len(places) < fewest:
        raise ModelError(
            f"{chain.term}: it needs at least {fewest} distinct values, but the index has "
            f"{len(places)}. Use a fixed effect or iid instead."
        )
