"""The baseline hazard of one stratum of a Cox model.

Let `u(t)` be the log of Breslow's cumulative hazard at a pilot estimate of the coefficients. The
log of the baseline's cumulative hazard is a broken line in `u`. `u` has the hazard's shape already:
the line need only bend as coefficients and frailties move from the pilot, so a few knots serve.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nestlap._records import Saved
from nestlap._types import Floats, Ints
from nestlap.families.response import Response
from nestlap.families.risk_sets import RiskSets

_DRIFT = 2.0
"""A baseline gains a knot for each change this large in the risk sets' mean log hazard."""
_FAR = 1e12
"""A curve ends this many lengths of follow-up after the last time."""


@dataclass(frozen=True, eq=False)
class Baseline(Saved):
    """The event times of a stratum, and the knots among them."""

    saved_as = "family.baseline"

    times: Floats
    """The distinct times of events, in order."""
    ties: Floats
    """The weight of the events at each, or 1 if that is less."""
    pooled: Floats
    """`u` at those times."""
    knots: Ints
    """Places among the times. The log cumulative hazard at each is a coefficient."""
    start: float
    end: float
    """The first and the last time at which anyone was followed."""

    @classmethod
    def of(cls, response: Response, sets: RiskSets, risks: Floats, most_pieces: int) -> Self:
        """From the units that count in one stratum, and their relative hazards in the pilot."""
        times, pooled = sets.times, sets.log_cumulative_hazard(risks)
        knots = _knots(sets, pooled, most_pieces) if len(times) else np.zeros(0, np.intp)
        first = response.y if response.entry is None else np.maximum(response.entry, -1e300)
        start = first.min(initial=0.0 if response.entry is None or not len(first) else np.inf)
        return cls(
            times,
            np.maximum(sets.events, 1),
            pooled,
            knots,
            float(start),
            float(response.y.max(initial=start)),
        )

    def rank(self, times: Floats) -> Ints:
        """The number of event times up to each of these."""
        return np.searchsorted(self.times, times, side="right")

    def basis(self) -> sparse.csr_array:
        """Ranks by coefficients: the log cumulative hazard at each. That of rank 0 is empty."""
        at = self.pooled[self.knots]
        hats = [np.interp(self.pooled, at, one) for one in np.eye(len(at))]
        return sparse.csr_array(
            np.pad(np.reshape(hats, (len(at), len(self.times))).T, [(1, 0), (0, 0)])
        )

    def curve(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Times, and the cumulative hazards between which the baseline's is a straight line.

        After the end of follow-up, the hazard is its average before.
        """
        if not len(self.times):
            return np.array([self.start]), np.zeros(1)
        logs = np.interp(self.pooled, self.pooled[self.knots], np.maximum.accumulate(coefficients))
        hazards, length = np.exp(logs), (self.end - self.start) or 1.0
        times = np.r_[self.start, self.times, self.end, self.end + _FAR * length]
        return times, np.r_[0.0, hazards, hazards[-1], (1 + _FAR) * hazards[-1]]


def _knots(sets: RiskSets, pooled: Floats, most_pieces: int) -> Ints:
    """Knots at equal shares of the events, and more where the risk sets' covariates change fast.

    That is where `u` draws away from the estimate that ignores covariates.
    """
    total = sets.events.sum()
    gap = pooled - sets.log_cumulative_hazard(np.ones(len(sets.weights)))
    drift = abs(np.diff(gap, prepend=gap[0])).cumsum() / _DRIFT
    drift *= most_pieces / max(drift[-1], most_pieces)
    length = np.clip(total ** (1 / 3), 1, most_pieces) * sets.events.cumsum() / total + drift
    pieces = round(length[-1])
    inner = np.searchsorted(length, length[-1] * np.arange(1, pieces) / pieces)
    return np.unique(np.r_[0, inner, len(pooled) - 1])
