"""The first-order autoregression."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats
from nestlap.blocks._matrices import picking
from nestlap.blocks.base import Projection
from nestlap.blocks.builtin import Setting
from nestlap.blocks.chain import Bridge, Chain, plain_length
from nestlap.blocks.timeline import Timeline, timeline_of
from nestlap.errors import ModelError, ModelWarning
from nestlap.priors import Prior, Uniform

_ROUNDED = 0.05
"""How far from a whole step a fractional time such as 2020.08 may lie, as it was typed."""


class Ar1(Chain):
    """A stationary series with a node at each time that has a row."""

    saved_as = "block.ar1"
    saved_fields = "stated_step=step tolerance=slack"

    kind = "ar1"

    def __init__(self, index: Any, step: Any, *others: Any) -> None:
        self.step = plain_length(step)
        super().__init__(index, *others)

    def _timeline(self) -> Timeline:
        durations = isinstance(self.step, str) or isinstance(self.length, str)
        timeline, self.slack = self.categories or timeline_of(self.levels, not durations), 1e-6
        if self.step is not None:
            return replace(
                timeline, step=timeline.step * timeline.steps(self.step, self.term, "step")
            )
        if len(self.levels) == 1 or timeline.unit not in ("number", "second"):
            return timeline
        places = timeline.positions(self.levels, self.term)
        gaps = np.diff(places)
        smallest = gaps.min()
        if timeline.unit == "number" and (np.abs(places - places.round()) < self.slack).all():
            if (
                smallest > 1
                and len(gaps) > 1
                and (common := np.gcd.reduce(gaps.round().astype(int))) > 1
            ):
                warnings.warn(
                    f"{self.term}: every gap is a multiple of {common}, but rho is the correlation "
                    f"over a step of 1. Pass step={common} if that is one step, or else step=1.",
                    ModelWarning,
                    stacklevel=7,
                )
            return timeline
        first = gaps[gaps < 1.5 * smallest].mean()
        step = places[-1] / (gaps / first).round().sum()
        if (
            np.abs(places / step - (places / step).round()).max() > _ROUNDED
            or smallest < 1e-9 * places[-1]
        ):
            raise ModelError(
                f"{self.term}: the times are not whole steps apart. Pass step=, the lag at which "
                "the correlation is rho, or use rw1 or rw2."
            )
        self.slack = _ROUNDED
        return replace(timeline, step=timeline.step * float(step))

    def _snapped(self, steps: Any) -> Floats:
        whole = np.round(steps)
        near = np.abs(steps - whole) <= self.slack
        return np.asarray(np.where(near, whole, np.round(np.where(near, 0, steps), 7)))

    def _nodes(self, places: Floats) -> Floats:
        return places if (np.diff(places) > 0).all() else np.unique(places)

    def _shape(self) -> Any:
        return super()._shape(), self.step

    def _defaults(self) -> dict[str, Setting]:
        gaps = self.gaps
        start = 0.5 ** (1 / max(1.0, gaps.min())) if len(gaps) else 0.5
        return super()._defaults() | {
            "rho": (Uniform(-1 if (gaps % 1 == 0).all() else 0, 1), start)
        }

    def _field(self) -> _core.Block:
        return _core.ar1(self.gaps, self.cyclic, not (self.gaps % 1).any(), *self._specs())

    def _level_nodes(self) -> Any:
        if len(self.nodes) == len(self.places) and not self.cyclic:
            return np.arange(len(self.nodes))
        return np.searchsorted(self.nodes, self.places)

    def _rows(self) -> sparse.csr_array:
        return picking(self._level_nodes()[self.codes], len(self.nodes))

    def readout(self) -> sparse.csr_array:
        return picking(self._level_nodes(), len(self.nodes))

    def _project(self, *columns: Any) -> Projection:
        codes, points = self._new_points(columns[0])
        at, n = self._brackets(points), len(self.nodes)
        if not at.before.any():
            return Projection(picking(at.nodes[codes, 0], n))
        return Bridge(picking(at.nodes[codes], n), codes, at, self._weights, varies=True)

    def _weights(self, theta: Floats, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        sd, rho = self._natural(theta).values()
        left, right, around = _power(rho, a), _power(rho, b), _power(rho, self.period or np.inf)
        joint = 1 - (left * right) ** 2
        share = (1 - left**2) * (1 - right**2) / joint
        variance = sd**2 * (1 - around) / (1 + around) * share
        return left * (1 - right**2) / joint, right * (1 - left**2) / joint, variance


def _power(rho: float, lags: Any) -> Floats:
    """The correlation at each lag. A series that alternates has none between its steps."""
    return np.asarray(np.where(lags == np.round(lags), rho, max(rho, 0.0)) ** lags)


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
        sd_prior: By default exponential, with the predictor's spread as its mean.
        rho_prior: `Uniform(-1, 1)` by default.
        cyclic: Whether the step after the last time is the first.
        period: The length of the cycle, if it is not that.
        step: The length of a step. By default it is 1 for whole numbers, and for dates the longest
            span, calendar months included, that divides every gap. Times may then fall between
            steps, which makes `rho` positive.
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of `index`.
    """
    return Ar1(index, step, cyclic, period, by, name, {"sd": sd_prior, "rho": rho_prior})
