"""A seasonal pattern that drifts."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import canonical, selecting, steps
from nestlap.blocks.base import Projection
from nestlap.blocks.builtin import Setting, Terms
from nestlap.blocks.chain import Chain, plain_length
from nestlap.blocks.unseen import Extended
from nestlap.errors import ModelError
from nestlap.priors import WIDTH, Normal, Prior

_FIRST_DRIFT = 0.1
"""Where the search for the sd starts, in typical sizes of the field."""


class Seasonal(Chain):
    """Effects `z[t] = u[t + 1] - u[t]`, where each `u[t + m] - u[t]` is `N(0, sd^2)`.

    So every `m` successive effects have such a sum, and the running total `u` is an independent
    walk for each season, which gaps do not disturb. The latent coordinates are `u[1]` to
    `u[m - 1]`, which set the first cycle, and then the drift of `u` from them at each node. Held
    apart like that, a pattern that hardly drifts is not lost in rounding.
    """

    saved_as = "block.seasonal"
    saved_fields = "seasons stated_seasons=cycle"

    kind = "seasonal"
    stepped = True
    sums_to_zero = True

    def __init__(self, index: Any, period: Any, sd: Any, step: Any, by: Any, name: Any) -> None:
        self.cycle = plain_length(period)
        super().__init__(index, by, name, {"sd": sd}, step=step)

    def _nodes(self, places: Floats) -> Floats:
        m: Any = self.cycle
        if isinstance(m, str):
            m = round(self.timeline.steps(m, self.term, "period"), 6)
        if not (isinstance(m, Real) and float(m).is_integer() and 2 <= float(m) <= places[-1]):
            raise ModelError(
                f"{self.term}: period must be a whole number of steps, from 2 to the "
                f"{places[-1]:.0f} that the times span, not {self.cycle!r:.60}. For any other "
                "cycle, use s with period=."
            )
        self.seasons = int(float(m))
        return self._drifting(self._whole(places))

    def _drifting(self, times: Ints) -> Floats:
        """The totals that these times read, outside the first cycle."""
        totals = np.union1d(times, times + 1)
        return np.asarray(totals[(totals < 0) | (totals >= self.seasons)], np.float64)

    def _shape(self) -> Any:
        return super()._shape(), self.cycle

    def _defaults(self) -> dict[str, Setting]:
        return {"sd": (self._sd_default(self.typical)[0], _FIRST_DRIFT * self.typical)}

    def priors(self) -> dict[str, str]:
        first = f", from a first pattern of {Normal(0, WIDTH * self.typical)}"
        return {name: words + first for name, words in super().priors().items()}

    def _drift(self, nodes: Floats) -> sparse.csr_array:
        """The precision at an sd of 1 of the drift, which is zero in the first cycle."""
        m = self.seasons
        cycle, season = np.divmod(np.append(np.arange(m), nodes), m)
        order = np.lexsort((cycle, season))
        linked = season[order[1:]] == season[order[:-1]]
        later, earlier = order[1:][linked], order[:-1][linked]
        differences = selecting(later - m, len(nodes)) - selecting(earlier - m, len(nodes))
        rates = sparse.diags_array(1 / (cycle[later] - cycle[earlier]))
        return canonical(differences.T @ rates @ differences)

    def _field(self) -> _core.Block:
        # The first cycle's effects are independent, given that they sum to zero.
        pattern: Any = steps(np.arange(self.seasons, dtype=float), self.seasons)[1:, 1:]
        pattern, drift = pattern / (WIDTH * self.typical) ** 2, self._drift(self.nodes)
        terms: Terms = [
            (sparse.block_diag([0 * pattern, drift]), {"sd": -2}),
            (sparse.block_diag([pattern, 0 * drift]), {}),
        ]
        return self._weighted_sum(terms, [(len(self.nodes), [(np.ones((1, 1)), {"sd": -2})])])

    def _differences(self, times: Ints, nodes: Floats) -> sparse.csr_array:
        """What each time reads of the drift at some nodes."""

        def total(t: Ints) -> sparse.csr_array:
            places = np.searchsorted(nodes, t).clip(max=len(nodes) - 1)
            return selecting(np.where(nodes[places] == t, places, -1), len(nodes))

        return canonical(total(times + 1) - total(times))

    def _reading(self, points: Floats) -> sparse.csr_array:
        times, m = self._whole(points), self.seasons
        pattern = selecting((times + 1) % m - 1, m - 1) - selecting(times % m - 1, m - 1)
        return canonical(sparse.hstack([pattern, self._differences(times, self.nodes)], "csr"))

    def _project(self, *columns: Any) -> Projection:
        codes, points = self._new_points(columns[0])
        known, times = self._reading(points)[codes], self._whole(points)
        if not len(new := np.setdiff1d(self._drifting(times), self.nodes)):
            return Projection(known)
        whole = self._weighted_sum([(self._drift(np.append(self.nodes, new)), {"sd": -2})])
        fitted = np.append(self.seasons - 1 + np.arange(len(self.nodes)), np.full(len(new), -1))
        return Extended(whole, fitted, known, self._differences(times, new)[codes], varies=False)


def seasonal(
    index: Any,
    period: Any,
    sd_prior: Prior | None = None,
    *,
    step: Any = None,
    by: Any = None,
    name: str | None = None,
) -> Seasonal:
    """A pattern that drifts: each sum of `period` successive effects is `N(0, sd^2)`.

    Args:
        index: Each observation's time, read as for `ar1`. Gaps cost nothing.
        period: The number of steps in a cycle, such as 12 for monthly data, or a duration.
        sd_prior: By default half-t, with the predictor's spread as its scale.
        step: The length of a step, as for `ar1`.
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of `index`.
    """
    return Seasonal(index, period, sd_prior, step, by, name)
