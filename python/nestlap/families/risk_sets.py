"""Who is at risk at each event time, and the estimates that follow from that alone."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from nestlap._types import Floats, Ints
from nestlap.families.response import Response

_PILOT_SD = 10.0
"""The pilot's prior sd of a standardised effect, which keeps it finite under separation."""
_PILOT_STEPS = 25
_PILOT_GAIN = 1e-3
"""A Newton step that promises less log-likelihood than this ends the pilot."""


class RiskSets:
    """The units of one stratum, by the distinct times of its events."""

    def __init__(self, response: Response) -> None:
        self.weights = response.counts
        self.deaths = self.weights * np.isfinite(response.ends[1])
        """Each unit's weight if it had an event, and otherwise 0."""
        self.times = np.unique(response.y[self.deaths > 0])
        self._exit = self._rank(response.y)
        self._entry = 0 * self._exit if response.entry is None else self._rank(response.entry)
        self._leaving = self._by_rank(self._exit)
        self._change = self._leaving - self._by_rank(self._entry)
        self.events = self.at_time(self.deaths)

    def _rank(self, times: Floats) -> Ints:
        return np.searchsorted(self.times, times, side="right")

    def _by_rank(self, ranks: Ints) -> sparse.csc_array:
        n = len(ranks)
        return sparse.csc_array((np.ones(n), ranks, np.arange(n + 1)), (len(self.times) + 1, n))

    def at_time(self, values: Floats) -> Floats:
        """The total over the units whose last event time is each."""
        return np.asarray(self._leaving @ values)[1:]

    def at_risk(self, values: Floats) -> Floats:
        """The total, of a value or a row of them for each unit, over those at risk at each time."""
        return np.asarray(self._change @ values)[:0:-1].cumsum(axis=0)[::-1]

    def lived_through(self, steps: Floats) -> Floats:
        """Each unit's total of these steps over the times at which it was at risk."""
        totals = np.r_[0.0, steps.cumsum()]
        return np.asarray(totals[self._exit] - totals[self._entry])

    def total_risk(self, risks: Floats) -> Floats:
        """`at_risk` of weighted relative hazards. Rounding cannot take it below the events' own."""
        return np.maximum(self.at_risk(self.weights * risks), self.at_time(self.deaths * risks))

    def log_cumulative_hazard(self, risks: Floats) -> Floats:
        """Breslow's estimate at these relative hazards, where tied events leave one at a time.

        Each of `d` tied events is then at risk for `(d + 1) / 2d` of its step.
        """
        spared = (0.5 - 0.5 / np.maximum(self.events, 1)) * self.at_time(self.deaths * risks)
        return np.asarray(np.log((self.events / (self.total_risk(risks) - spared)).cumsum()))

    def kaplan_meier(self) -> Floats:
        """The share that survives each time, with no model."""
        return np.asarray(np.cumprod(1 - self.events / self.total_risk(np.ones(len(self.weights)))))


def pilot_risks(strata: Sequence[tuple[RiskSets, Floats, Floats]]) -> list[Floats]:
    """Relative hazards near the maximum of the partial likelihood, for each stratum's sets, columns
    and offset. The columns must be standardised.
    """
    p = strata[0][1].shape[1]

    def expand(beta: Floats) -> tuple[float, Floats, Floats]:
        value, slope = -0.5 * float(beta @ beta) / _PILOT_SD**2, -beta / _PILOT_SD**2
        information = np.eye(p) / _PILOT_SD**2
        for sets, X, offset in strata:
            eta = X @ beta + offset
            risks = np.exp(eta)
            total, weighted = sets.total_risk(risks), sets.weights * risks
            expected = weighted * sets.lived_through(sets.events / total)
            means = sets.at_risk(weighted[:, None] * X) / total[:, None]
            value += float(sets.deaths @ eta - sets.events @ np.log(total))
            slope = slope + (sets.deaths - expected) @ X
            information += (X.T * expected) @ X - (means.T * sets.events) @ means
        return value, slope, information

    beta: Floats = np.zeros(p)
    best, step = -np.inf, beta.copy()
    for _ in range(_PILOT_STEPS if p else 0):
        with np.errstate(all="ignore"):
            value, slope, information = expand(beta + step)
        if not (value >= best and np.isfinite(information).all()):
            step = step / 2
            continue
        beta, best = beta + step, value
        step = np.asarray(np.linalg.lstsq(information, slope, rcond=None)[0], np.float64)
        if step @ slope < 2 * _PILOT_GAIN:
            break
    return [np.exp(X @ beta + offset) for _, X, offset in strata]
