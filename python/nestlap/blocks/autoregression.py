"""Stationary autoregressions."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats
from nestlap.blocks._matrices import picking, selecting
from nestlap.blocks.base import Projection
from nestlap.blocks.builtin import Setting
from nestlap.blocks.chain import Chain
from nestlap.blocks.unseen import Extended
from nestlap.errors import ModelError
from nestlap.priors import Prior, Uniform

_HIGHEST_ORDER = 100
_MAX_ENTRIES = 200_000_000
"""The most values in the precision of `ar`, which has a node at every step."""


class Ar1(Chain):
    """A first-order series with a node at each time that has a row."""

    saved_as = "block.ar1"

    kind = "ar1"
    stepped = True

    @property
    def signed(self) -> bool:
        """Whether the series may alternate, which needs whole steps."""
        return not (self.gaps % 1).any()

    def _defaults(self) -> dict[str, Setting]:
        gaps = self.gaps
        start = 0.5 ** (1 / max(1.0, gaps.min())) if len(gaps) else 0.5
        return super()._defaults() | {"rho": (Uniform(-1 if self.signed else 0, 1), start)}

    def _over(self, nodes: Floats) -> _core.Block:
        return _core.ar1(self._gaps(nodes), self.cyclic, self.signed, *self._specs())

    def _field(self) -> _core.Block:
        return self._over(self.nodes)

    def _project(self, *columns: Any) -> Projection:
        return self._extended(columns[0], self._over, varies=True)


class Ar(Chain):
    """A series of any order, with a node at every step from the first time to the last."""

    saved_as = "block.ar"
    saved_fields = "order"

    kind = "ar"
    stepped = True

    def __init__(
        self, index: Any, p: Any, sd: Any, pacf: Any, step: Any, by: Any, name: Any
    ) -> None:
        if not (isinstance(p, Integral) and 1 <= int(p) <= _HIGHEST_ORDER):
            raise ModelError(
                f"ar: the order p must be a whole number from 1 to {_HIGHEST_ORDER}, not {p!r:.60}."
            )
        self.order = int(p)
        super().__init__(index, by, name, {"sd": sd}, step=step)
        self.given |= self._each(self._lags(), pacf)

    def _lags(self) -> list[str]:
        return [f"pacf[{lag}]" for lag in range(1, self.order + 1)]

    def _check_length(self, n: float) -> None:
        if n * (2 * self.order + 1) > _MAX_ENTRIES:
            raise ModelError(
                f"{self.term}: the times span {n:,.0f} steps, and the limit at this order is "
                f"{_MAX_ENTRIES // (2 * self.order + 1):,}. Check their unit, give a longer "
                "step=, or use ar1, whose gaps cost nothing."
            )

    def _nodes(self, places: Floats) -> Floats:
        self._check_length(places[-1] + 1)
        return np.arange(self._whole(places)[-1] + 1.0)

    def _shape(self) -> Any:
        return super()._shape(), self.order

    def _defaults(self) -> dict[str, Setting]:
        starts = zip(self._lags(), [0.5] + [0.0] * (self.order - 1), strict=True)
        return super()._defaults() | {lag: (Uniform(-1, 1), start) for lag, start in starts}

    def _over(self, n: int) -> _core.Block:
        sd, *pacf = self._specs()
        return _core.ar(n, sd, pacf)

    def _field(self) -> _core.Block:
        return self._over(len(self.nodes))

    def _reading(self, points: Floats) -> sparse.csr_array:
        return picking(points.astype(np.intp), len(self.nodes))

    def _project(self, *columns: Any) -> Projection:
        (codes, points), n = self._new_points(columns[0]), len(self.nodes)
        self._check_length(max(points[-1] + 1, n) - min(points[0], 0))
        steps = self._whole(points)
        inside = (steps >= 0) & (steps < n)
        known = selecting(np.where(inside, steps, -1)[codes], n)
        if inside.all():
            return Projection(known)
        # The series is stationary, and only its first and last steps border the new ones.
        before, after = max(0, -steps[0]), max(0, steps[-1] + 1 - n)
        ends = np.union1d(np.arange(n)[: self.order], np.arange(n)[-self.order :])
        fitted = np.pad(ends, (before, after), constant_values=-1)
        new = np.where(inside, -1, before + steps - n * (steps >= n))
        reads = selecting(new[codes], before + after)
        return Extended(self._over(len(fitted)), fitted, known, reads, varies=True)


def ar1(
    index: Any,
    sd_prior: Prior | None = None,
    rho_prior: Prior | None = None,
    *,
    cyclic: bool = False,
    period: Any = None,
    step: Any = None,
    by: Any = None,
    name: str | None = None,
) -> Ar1:
    """A stationary series with marginal sd `sd`, and correlation `rho ** k` over `k` steps.

    Args:
        index: Each observation's time: numbers, dates, periods or ordered categories. A gap is
            steps without data, and costs nothing.
        sd_prior: By default half-t, with the predictor's spread as its scale.
        rho_prior: `Uniform(-1, 1)` by default.
        cyclic: Whether the step after the last time is the first.
        period: The length of the cycle, if it is not that.
        step: The length of a step. By default it is 1 for whole numbers, and for dates the longest
            span, calendar months included, that divides every gap. Times may then fall between
            steps, which makes `rho` positive.
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of `index`.
    """
    return Ar1(index, by, name, {"sd": sd_prior, "rho": rho_prior}, cyclic, period, step)


def ar(
    index: Any,
    p: int,
    sd_prior: Prior | None = None,
    pacf_prior: Prior | Sequence[Prior | None] | Mapping[int, Prior] | None = None,
    *,
    step: Any = None,
    by: Any = None,
    name: str | None = None,
) -> Ar:
    """A stationary autoregression of order `p`, with marginal sd `sd`.

    Its other parameters are the partial autocorrelations `pacf[1]` to `pacf[p]`. `pacf_prior` is
    one prior for them all, or one each in a list or a mapping by lag, and is `Uniform(-1, 1)` by
    default. The other arguments are those of `ar1`, but every time must be on a whole step.
    """
    return Ar(index, p, sd_prior, pacf_prior, step, by, name)
