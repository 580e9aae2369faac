"""The baseline hazard of one stratum of a Cox model.

Let `u(t)` be the log of the Nelson-Aalen cumulative hazard of the stratum, with no covariates.
The log of the baseline's cumulative hazard is a broken line in `u`. It is straight where covariates
do nothing and bends gently where they do much, so a few knots serve a hazard of any shape.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special

from nestlap._records import Saved
from nestlap._types import Floats, Ints
from nestlap.families.response import Response

_FAR = 1e12
"""A curve ends this many lengths of follow-up after the last time."""


@dataclass(frozen=True, eq=False)
class Baseline(Saved):
    """The event times of a stratum, and the knots among them."""

    saved_as = "family.baseline"

    times: Floats
    """The distinct times of events, in order."""
    pooled: Floats
    """`u` at those times."""
    knots: Ints
    """Places among the times. The log cumulative hazard at each is a coefficient."""
    start: float
    end: float
    """The first and the last time at which anyone was followed."""

    @classmethod
    def of(cls, response: Response, most_pieces: int) -> Self:
        """From the units that count in one stratum."""
        times, events, at_risk = risk_table(response)
        # Tied events leave one at a time: 1 / n + 1 / (n - 1) + ... (Fleming and Harrington 1984).
        unit = response.counts.min(initial=1.0)
        after = np.maximum(at_risk - events, 0) / unit + 1
        steps = special.digamma(after + events / unit) - special.digamma(after)
        pooled = np.log(np.cumsum(np.maximum(steps, events / at_risk * 0.5)))
        pieces = int(np.clip(round(events.sum() ** (1 / 3)), 1, most_pieces))
        reached = np.cumsum(events) / events.sum()
        inner = np.searchsorted(reached, np.arange(1, pieces) / pieces)
        knots = np.unique(np.r_[0, inner, len(times) - 1]) if len(times) else np.zeros(0, np.intp)
        first = response.y if response.entry is None else np.maximum(response.entry, -1e300)
        start = first.min(initial=0.0 if response.entry is None or not len(first) else np.inf)
        return cls(times, pooled, knots, float(start), float(response.y.max(initial=start)))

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


def risk_table(response: Response) -> tuple[Floats, Floats, Floats]:
    """The distinct event times, with the weight of the events and of those at risk at each."""
    weights = response.counts
    happened = np.isfinite(response.ends[1]) & (weights > 0)
    times, places = np.unique(response.y[happened], return_inverse=True)
    events = np.bincount(places, weights[happened], len(times)).astype(np.float64)

    def staying(until: Floats) -> Floats:
        """The weight of the units whose `until` is at or after each time."""
        ranks = np.searchsorted(times, until, side="right")
        return np.bincount(ranks, weights, len(times) + 1)[::-1].cumsum()[::-1][1:]

    waiting = 0.0 if response.entry is None else staying(response.entry)
    return times, events, np.maximum(staying(response.y) - waiting, events)
