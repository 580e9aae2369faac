"""Random walks of the first and second order."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import picking, with_column
from nestlap.blocks.base import Projection
from nestlap.blocks.chain import Brackets, Bridge, Chain, recursion
from nestlap.blocks.unseen import Unseen
from nestlap.errors import ModelError
from nestlap.priors import WIDTH, Normal, Prior

_FEW_COPIES = 16
"""The most copies of a second-order walk whose constraints a product leaves as they are."""
_FINEST = 5e5
"""The most that the squared number of nodes times their span in least gaps may be, if a walk is to
be differenced twice. Rounding then moves each copy's log marginal by about 1e-6."""


class Walk(Chain):
    """A scaled walk. A value too near a node to have its own is interpolated."""

    order: ClassVar[int]

    @property
    def trend_apart(self) -> bool:
        """Whether a trend is one more latent coordinate, after the nodes."""
        return True

    def _last_gap(self, places: Floats) -> float:
        gaps = np.sort(np.diff(places))
        return float(gaps[(len(gaps) - 1) // 2]) if len(gaps) else 1.0

    def _closest(self, places: Floats) -> float:
        """The least distance between nodes that leaves the precision well conditioned."""
        return 1e-8 * _extent(places)

    def _nodes(self, places: Floats) -> Floats:
        if len(places) > self.order:
            ends = np.append(places, places[0] + self.period) if self.cyclic else places
            places = thinned(ends, self._closest(places))[: -1 if self.cyclic else None]
        if len(places) <= self.order:
            raise ModelError(
                f"{self.term}: it needs at least {self.order + 1} distinct values, but the index "
                f"has {len(places)}. Use a fixed effect or iid instead."
            )
        return places

    def _field(self) -> _core.Block:
        return _core.walk(
            (self.gaps, self.order, self.cyclic, 0), self.trend_apart, np.inf, self._specs()[0]
        )

    def _between(self, at: Brackets) -> sparse.csr_array:
        """The mean at any points, given the nodes."""
        return picking(
            at.nodes, len(self.nodes), np.column_stack(_brownian(at.before, at.after)[:2])
        )

    def _reading(self, points: Floats) -> sparse.csr_array:
        """Points by latent coordinates."""
        return self._from_nodes(points)

    def _from_nodes(self, points: Floats) -> sparse.csr_array:
        if np.array_equal(points, self.nodes):
            return picking(np.arange(len(points)), len(points))
        matrix = self._between(self._brackets(points))
        matrix.eliminate_zeros()
        matrix.sort_indices()
        return matrix

    def _rows(self) -> sparse.csr_array:
        return self._reading(self.places)[self.codes]

    def readout(self) -> sparse.csr_array:
        return self._reading(self.places)

    def _project(self, *columns: Any) -> Projection:
        codes, points = self._new_points(columns[0])
        matrix, at = self._reading(points)[codes], self._brackets(points)
        if not at.before.any():
            return Projection(matrix)
        unit = _core.walk_variance((self.gaps, self.order, self.cyclic, 0))
        return self._unseen(matrix, codes, at, lambda theta: self._natural(theta)["sd"] ** 2 / unit)

    def _unseen(
        self, matrix: sparse.csr_array, codes: Ints, at: Brackets, rate: Callable[[Floats], float]
    ) -> Projection:
        """`rate(theta)` is the variance that the shocks add over a unit of length."""

        def weights(theta: Floats, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
            left, right, variance = _brownian(a, b)
            return left, right, rate(theta) * variance

        return Bridge(matrix, codes, at, weights, varies=False)


class Rw1(Walk):
    """Independent steps."""

    saved_as = "block.rw1"

    kind = "rw1"
    order = 1


class Rw2(Walk):
    """Independent changes of slope."""

    saved_as = "block.rw2"
    saved_fields = "resolution"

    kind = "rw2"
    order = 2
    resolution = 5e-4
    """The closest that evenly spaced nodes may be, as a share of their extent. The precision's
    entries grow as its inverse cube, and would drown the data in rounding."""
    n_copies = 1
    """The number of levels of the other factor, in a product."""
    beside_walk = False
    """Whether that factor is a walk."""
    resolved_line: tuple[bool, float | None] | None = None
    """In a loaded block, `trend_apart` and `line_sd` as they were when it was fitted."""

    def record(self) -> dict[str, Any]:
        return super().record() | {"line_apart": self.trend_apart, "line_sd": self.line_sd}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        line = record.pop("line_apart"), record.pop("line_sd")
        return super().from_record(record)._changed(resolved_line=line)

    def _closest(self, places: Floats) -> float:
        return _extent(places) * self.resolution * min(1.0, (self.resolution * len(places)) ** 0.5)

    def _between(self, at: Brackets) -> sparse.csr_array:
        n, inside = len(self.nodes), np.isfinite(at.before + at.after)
        width = np.where(inside, at.before + at.after, 1.0)
        value, left, right = _hermite(np.where(inside, at.before, 0.0) / width)
        beyond = np.where(at.segment < 0, -at.after, at.before)
        tilts = np.column_stack([np.where(inside, left * width, beyond), right * width])
        values = picking(at.nodes, n, np.column_stack([1 - value, value]))
        return sparse.csr_array(values + picking(at.nodes, n, tilts) @ self._slopes())

    def _reading(self, points: Floats) -> sparse.csr_array:
        matrix = self._from_nodes(points)
        if self.cyclic or not self.trend_apart:
            return matrix
        line = self.nodes - self.nodes.mean()
        return with_column(matrix, matrix @ (line / np.linalg.norm(line)))

    def _slopes(self) -> sparse.csr_array:
        """The slope at each node: of the parabola through its neighbours, or of an end's chord."""
        gaps, n = self.gaps, len(self.nodes)
        links = np.arange(len(gaps))
        chords = picking(np.column_stack([links, (links + 1) % n]), n, np.outer(1 / gaps, [-1, 1]))
        sides: Ints = np.add.outer(np.arange(n), [-1, 0])
        sides = sides % n if self.cyclic else sides.clip(0, n - 2)
        shares = gaps[sides[:, ::-1]] / gaps[sides].sum(axis=1, keepdims=True)
        return sparse.csr_array(picking(sides, len(gaps), shares) @ chords)

    def _unseen(
        self, matrix: sparse.csr_array, codes: Ints, at: Brackets, rate: Callable[[Floats], float]
    ) -> Projection:
        return Bends(matrix, codes, at, self.gaps[np.where(at.segment < 0, 0, -1)], rate)

    def _as_factor(self, kind: str, copies: int) -> Self:
        return self._changed(n_copies=copies, beside_walk=kind == "rw1")

    @property
    def trend_apart(self) -> bool:
        if self.resolved_line:
            return self.resolved_line[0]
        # A large product removes constraints by differencing, and twice squares the condition.
        # Only the line's prior is worth that, and only on a coarse and fairly even grid.
        if self.beside_walk or self.n_copies <= _FEW_COPIES:
            return not self.beside_walk
        fineness = len(self.nodes) ** 2 * np.ptp(self.nodes) / self.gaps.min()
        return self.given["sd"] is None and bool(fineness <= _FINEST)

    @property
    def line_sd(self) -> float | None:
        """The prior sd of the line's rise over one sd of the index, if it has a proper prior."""
        if self.resolved_line:
            return self.resolved_line[1]
        proper = self.trend_apart and not self.cyclic and self.given["sd"] is None
        return WIDTH * self.typical if proper else None

    @property
    def flat_trend(self) -> bool:
        return not self.cyclic and self.line_sd is None

    def _field(self) -> _core.Block:
        if self.line_sd is None:
            return super()._field()
        # The line's slope has the default prior of a fixed effect of the index.
        slope = self.line_sd / np.std(self.places[self.codes])
        trend_sd = float(slope * np.linalg.norm(self.nodes - self.nodes.mean()))
        return _core.walk((self.gaps, self.order, False, 0), True, trend_sd, self._specs()[0])

    def priors(self) -> dict[str, str]:
        if self.line_sd is None:
            return super().priors()
        line = f", about a line of {Normal(0, self.line_sd)} per sd of the index"
        return {name: words + line for name, words in super().priors().items()}

    def trend(self) -> Floats | None:
        if self.cyclic:
            return None
        trend: Floats = (self.places - self.nodes.mean())[self.codes]
        return trend if self.by is None else trend * self.by

    @property
    def refinable(self) -> bool:
        return len(self.nodes) < len(np.unique(self.places))

    def refined(self, estimates: Mapping[str, float]) -> Self | None:
        if not self.refinable:
            return None
        distinct = np.unique(self.places)
        # A rough curve needs the closer nodes, and its precision is small enough to allow them.
        rate = self._values(estimates)["sd"] ** 2 / _core.walk_variance(
            (self.gaps, 2, self.cyclic, 0)
        )
        wanted = (192 * (1e-3 * self.typical) ** 2 / rate) ** (1 / 3)
        if wanted >= (closest := self._closest(distinct)):
            return None
        block = self._changed(resolution=self.resolution * wanted / closest / 4)
        block.nodes = block._nodes(distinct)
        return block if len(block.nodes) > len(self.nodes) else None


class Bends(Unseen):
    """New points of a second-order walk.

    Between nodes it is an integrated Brownian motion, tied down in value and slope. Past an end,
    two more terms make it the walk continued at its last spacing.
    """

    def __init__(
        self,
        matrix: sparse.csr_array,
        codes: Ints,
        at: Brackets,
        spacing: Floats,
        rate: Callable[[Floats], float],
    ) -> None:
        # Points before the first node are taken in reverse, walking away from it.
        order, early = np.arange(len(spacing)), int((at.segment < 0).sum())
        order[:early] = order[:early][::-1]
        super().__init__(matrix, picking(order[codes], len(order)), 4 * len(order))
        self.follows, self.rate = at.follows, rate
        self.inside = np.isfinite(at.before + at.after)[:, None]
        self.distance = np.where(at.segment < 0, at.after, at.before)[order, None]
        self.rest = np.where(self.inside, at.after[:, None], 0.0)
        self.spacing = spacing[:, None]

    def variance(self, theta: Floats) -> Floats:
        a, b, gap = self.distance, self.rest, self.spacing
        tied = (a * b / (a + b).clip(1e-300)) ** 3 / 3
        free = a * (a + gap) * (2 * a + gap) / 6
        return np.asarray(self.reads @ (self.rate(theta) * np.where(self.inside, tied, free)[:, 0]))

    def spread(self, theta: Floats, shocks: Floats) -> Floats:
        e, a, follows = shocks.reshape(4, len(self.distance), -1), self.distance, self.follows
        step = a - np.roll(a, 1) * follows[:, None]
        turn = np.sqrt(step) * e[0]
        slope = recursion(follows, turn)
        value = recursion(follows, step * (slope - turn / 2 + np.sqrt(step / 12) * e[1]))
        last = np.flatnonzero(np.append(~follows[1:], True))[np.cumsum(~follows) - 1]
        rest, width = self.rest[last], (a + self.rest).clip(1e-300)
        turn = np.sqrt(rest) * e[2, last]
        end = value[last] + rest * (slope[last] + turn / 2 + np.sqrt(rest / 12) * e[3, last])
        of_value, _, of_slope = _hermite(a / width)
        tied = -of_value * end - of_slope * width * (slope[last] + turn)
        drift = recursion(follows, np.sqrt(step / 6) * e[3])
        free = a * np.sqrt(self.spacing / 2) * e[2, last] + self.spacing * drift
        effects: Floats = np.sqrt(self.rate(theta)) * (value + np.where(self.inside, tied, free))
        return effects


def _brownian(a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
    """The weights of known values at distances `a` and `b`, and the variance that is left."""
    with np.errstate(divide="ignore"):
        right = 1 / (1 + b / a)
        return 1 - right, right, 1 / (1 / a + 1 / b)


def _hermite(u: Floats) -> tuple[Floats, Floats, Floats]:
    """A cubic on (0, 1): the weights of its right value, its left slope and its right slope."""
    return u**2 * (3 - 2 * u), u * (1 - u) ** 2, u**2 * (u - 1)


def _extent(places: Floats) -> float:
    """The span of rising values, as it would be without their outliers."""
    n, cut = len(places), len(places) // 10
    core = (places[-1 - cut] - places[cut]) * (n - 1) / (n - 1 - 2 * cut)
    return float(np.clip(core, 1e-3 * (places[-1] - places[0]), places[-1] - places[0]))


def thinned(places: Floats, closest: float) -> Floats:
    """The first and the last of rising values, and others at least `closest` apart."""
    closest *= 1 - 1e-9
    if np.diff(places).min() >= closest:
        return places
    after = np.searchsorted(places, places + closest).clip(np.arange(1, len(places) + 1)).tolist()
    kept = [0]
    while (following := after[kept[-1]]) < len(places):
        kept.append(following)
    return np.append(places[kept[:-1]], places[-1])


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
        sd_prior: By default exponential, with the predictor's spread as its mean.
        period: The length of the cycle, if it is not that.
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of `index`.
    """
    return Rw1(index, cyclic, period, by, name, {"sd": sd_prior})


def rw2(
    index: Any,
    cyclic: bool = False,
    sd_prior: Prior | None = None,
    *,
    period: Any = None,
    by: Any = None,
    name: str | None = None,
) -> Rw2:
    """A smooth curve whose slope is a random walk. The arguments are those of `rw1`.

    Unless it is cyclic it includes a straight line, and `sd` is the typical size of the departure
    from that line. The line has the prior of a fixed effect, or a flat one if `sd_prior` is given.
    """
    return Rw2(index, cyclic, period, by, name, {"sd": sd_prior})
