"""Proportional hazards with a baseline of any shape.

A unit's cumulative hazard is `H(t) exp(eta)`, where `H` steps up at each event time, as in
Breslow's form of the partial likelihood. So only the order of the times matters. Tied events are
each at risk for part of their step, as in Efron's approximation. Each unit stays one row.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from nestlap import _core
from nestlap._indicators import Indicators, dense, largest_factor
from nestlap._types import Bools, Floats, Ints, Matrix
from nestlap.errors import ModelError, ModelWarning
from nestlap.families.base import Scale
from nestlap.families.baselines import Baseline
from nestlap.families.links import inverse_link
from nestlap.families.response import Checker, Response
from nestlap.families.risk_sets import RiskSets, pilot_risks
from nestlap.families.summaries import Summary
from nestlap.families.thresholds import SCATTER, Thresholded

__all__ = ["Cox"]

_MOST_PIECES = 6
"""The most straight pieces in one baseline."""
_SHARED_PIECES = 60
"""The most in all strata together, unless that would leave one with none."""
_COMMON_SLOPE = 1.0
"""The prior sd of the pieces' common slope about 1, its value at the pilot."""
_BEND = 0.3
"""The prior sd of one piece's slope about the common one."""
_WIDEST = 100.0
"""The pilot takes no offset further than this from the mean, so that nothing overflows."""
_MAX_STRATA = 500
_FEW_EVENTS = 5
"""With fewer events than this to a stratum, estimating its baseline biases the coefficients."""


@dataclass(frozen=True)
class Cox(Thresholded):
    """Proportional hazards: a coefficient is a log hazard ratio, `exp(eta)` a relative hazard."""

    strata: tuple[Any, ...] = field(default=(), kw_only=True, repr=False)
    """The labels of the strata, if there are any."""
    baselines: tuple[Baseline, ...] = field(default=(), kw_only=True, repr=False, compare=False)

    saved_as = "family.cox"
    name = "cox"
    link = "log"
    columns = ("weights", "event", "entry", "strata")

    def with_strata(self, labels: Sequence[Any]) -> Self:
        """This family with a baseline for each of these labels."""
        if len(labels) > _MAX_STRATA:
            raise ModelError(
                f"cox: there are {len(labels):,} strata, and may be {_MAX_STRATA}. For many small "
                "groups use a frailty, as in (1 | group)."
            )
        return replace(self, strata=tuple(labels))

    def _check(self, response: Response, checker: Checker) -> None:
        if response.entry is not None:
            at_risk = (response.entry < response.y) | np.isinf(response.ends[1])
            checker.require(at_risk, "entry", response.entry, "an event must come after the entry")

    def for_columns(self, response: Response, X: Matrix, offset: Floats) -> Self:
        rows, count = np.flatnonzero(response.counted), max(len(self.strata), 1)
        counted, X, offset = response.take(rows), _standardised(X[rows]), offset[rows]
        events = int(np.isfinite(counted.ends[1]).sum())
        if not events:
            raise ModelError("cox: no row has an event. Code an event as 1, and censoring as 0.")
        offset = np.clip(offset - offset.mean(), -_WIDEST, _WIDEST)
        members = [_codes(counted.strata, counted.y) == k for k in range(count)]
        groups = [counted.take(own) for own in members]
        sets = [RiskSets(group) for group in groups]
        risks = pilot_risks(
            [(s, X[own], offset[own]) for s, own in zip(sets, members, strict=True)]
        )
        most = int(np.clip(_SHARED_PIECES // count, 1, _MOST_PIECES))
        baselines = tuple(Baseline.of(*own, most) for own in zip(groups, sets, risks, strict=True))
        if count > 1 and events < _FEW_EVENTS * sum(len(each.times) > 0 for each in baselines):
            warnings.warn(
                f"cox: {events} events are too few for the baselines of {count} strata, which "
                "biases the coefficients. Use a frailty instead, as in (1 | group).",
                ModelWarning,
                stacklevel=2,
            )
        return replace(self, baselines=baselines)

    @property
    def thresholds(self) -> list[str]:
        owners = [f"{label}," for label in self.strata] or [""]
        pairs = zip(owners, self.baselines, strict=True)
        return [f"baseline[{owner}{t:.15g}]" for owner, b in pairs for t in b.times[b.knots]]

    @property
    def threshold_centres(self) -> Floats:
        return np.concatenate([each.pooled[each.knots] for each in self.baselines])

    def threshold_scatter(self) -> Floats:
        """The strata's levels vary freely, and the slopes of all pieces about a common one."""
        knots = [each.pooled[each.knots] for each in self.baselines if len(each.knots)]
        levels = linalg.block_diag(*(np.full(len(u), 1 / len(u)) for u in knots))
        slopes = linalg.block_diag(
            *(np.diff(np.eye(len(u)), axis=0) / np.diff(u)[:, None] for u in knots)
        )
        # Their covariance is bend^2 I + common^2 1 1', whose inverse root this is.
        count = max(len(slopes), 1)
        shrink = 1 - _BEND / np.hypot(_BEND, _COMMON_SLOPE * count**0.5)
        white = (slopes - shrink * slopes.sum(axis=0) / count) / _BEND
        return np.vstack([linalg.helmert(len(knots)) @ levels / SCATTER, white])

    def predictor_scale(self, response: Response, offset: Floats | None) -> tuple[Scale, ...]:
        data = Summary(response, offset)
        return ((-data.mean(data.offset), 1.0),)

    def priors(self) -> dict[str, str]:
        return {}

    def _places(self, response: Response, times: Floats | None) -> Ints:
        """Each unit's row, at its time, in the strata's bases one below the other."""
        places, first = np.zeros(len(response.y), np.intp), 0
        for k, baseline in enumerate(self.baselines):
            own = _codes(response.strata, response.y) == k
            places[own] = first + (0 if times is None else baseline.rank(times[own]))
            first += len(baseline.times) + 1
        return places

    def _brackets(self, response: Response) -> tuple[Floats, Bools, Bools]:
        """Each unit's typical gap (0 if censored), and whether it is late, and at risk."""
        left, entered = (self._places(response, t) for t in (response.y, response.entry))
        pooled = np.concatenate([np.r_[-np.inf, each.pooled] for each in self.baselines])
        gaps, happened = np.zeros(len(left)), np.isfinite(response.ends[1]) & (left > entered)
        gaps[happened] = pooled[left[happened]] - pooled[left[happened] - 1]
        return gaps, np.isfinite(pooled[entered]), left > entered

    def threshold_design(self, response: Response) -> list[sparse.csr_array]:
        basis = sparse.csr_array(sparse.block_diag([each.basis() for each in self.baselines]))
        left = self._places(response, response.y)
        earlier = [np.where(self._brackets(response)[0] > 0, left - 1, left)]
        earlier += [] if response.entry is None else [self._places(response, response.entry)]
        return [basis[left], *(basis[left] - basis[each] for each in earlier)]

    def build(self, response: Response) -> _core.Likelihood:
        gaps, late, at_risk = self._brackets(response)
        ties = np.concatenate([np.r_[1.0, each.ties] for each in self.baselines])
        tied = np.where(gaps > 0, ties[self._places(response, response.y)], 1.0)
        entries = None if response.entry is None else late.astype(np.float64)
        return _core.cox_likelihood(gaps, 0.5 + 0.5 / tied, entries, response.counts * at_risk)

    def span(self, response: Response, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        gaps, late, at_risk = self._brackets(response)
        z, gap = eta[..., 0], np.maximum(eta[..., 1], 0)
        with np.errstate(over="ignore"):
            before = np.where(late, np.exp(z - eta[..., -1]), 0)
            low = np.where(np.isinf(gaps), 0, np.exp(z - gap)) - before
            high = np.where(gaps > 0, np.exp(z) - before, np.inf)
        return -np.expm1(-np.maximum(low, 0) * at_risk), -np.expm1(-np.maximum(high, 0))

    def mean(self, eta: Floats, theta: Floats) -> Floats:
        return inverse_link("log", eta)

    def _curves(self, theta: Floats, codes: Floats) -> Iterator[tuple[Any, Floats, Floats]]:
        """The units of each stratum, with the times and cumulative hazards of its baseline."""
        ends = np.cumsum([len(each.knots) for each in self.baselines])
        for k, (baseline, own) in enumerate(
            zip(self.baselines, np.split(theta, ends), strict=False)
        ):
            if (units := codes == k).any():
                yield units, *baseline.curve(own)

    def log_survival(self, y: Floats, eta: Floats, theta: Floats, known: Floats | None) -> Floats:
        y, hazards = np.broadcast_to(y, eta.shape), np.full(eta.shape, np.nan)
        for units, times, baseline in self._curves(theta, _codes(known, eta)):
            hazards[units] = np.interp(y[units], times, baseline)
        return np.asarray(-hazards * inverse_link("log", eta))

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        return -np.expm1(self.log_survival(response.y, eta, theta, response.strata))

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, known: Floats | None = None
    ) -> Floats:
        reached = rng.exponential(size=eta.shape) * inverse_link("log", -eta)
        draws = np.full(eta.shape, np.nan)
        for units, times, baseline in self._curves(theta, _codes(known, eta)):
            draws[units] = np.interp(reached[units], baseline, times, right=np.inf)
        return draws


def _standardised(X: Matrix) -> Floats:
    """The columns that vary, with a mean of 0 and an sd of 1. A pilot leaves out a large factor."""
    if not isinstance(X, np.ndarray):
        X = dense(X[:, Indicators.of(X, largest_factor(X)).others])
    X = X[:, np.ptp(X, axis=0) > 0] if len(X) else X[:, :0]
    return np.asarray((X - X.mean(axis=0)) / X.std(axis=0)) if X.size else X


def _codes(strata: Floats | None, like: Floats) -> Floats:
    """The number of the stratum of each entry of `like`."""
    return np.broadcast_to(0.0 if strata is None else strata, like.shape)
