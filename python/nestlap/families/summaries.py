"""Rough summaries of a response, from which default priors and starting values come."""

import numpy as np

from nestlap import priors
from nestlap._types import Bools, Floats
from nestlap.families.base import Scale
from nestlap.families.links import LINKS
from nestlap.families.response import Response

_LEAST_SHARE = 0.05
"""Censoring widens a spread by no more than one over this."""


class Summary:
    """The units that count towards the fit, with the first part's offset."""

    def __init__(self, response: Response, offset: Floats | None, part: int = 0) -> None:
        n = len(response.y)
        offsets = np.zeros((n, 0)) if offset is None else np.column_stack([offset])
        counted = response.counted
        keep = slice(None) if counted.all() else counted
        self.response = response.take(keep)
        self.y, self.weights = self.response.y, self.response.weights
        self.offset = offsets[keep, part] if part < offsets.shape[1] else np.zeros(len(self.y))

    def total(self, values: Floats | Bools) -> float:
        """The weighted sum."""
        return float((values if self.weights is None else values * self.weights).sum())

    def mean(self, values: Floats | Bools) -> float:
        """The weighted mean, or zero if there are no rows."""
        size = len(values) if self.weights is None else float(self.weights.sum())
        return self.total(values) / size if size else 0.0

    def scale(self, predictor: Floats) -> Scale:
        """The mean and sd of a predictor less the offset. The sd is zero if it is only rounding."""
        residual = predictor - self.offset
        centre = self.mean(residual)
        spread = self.mean((residual - centre) ** 2) ** 0.5
        return centre, spread if spread > 1e-14 * abs(centre) else 0.0

    def real_scale(self) -> Scale:
        """The scale of a predictor in the response's own units."""
        centre, spread = self.scale(self.y)
        # Censored responses pile up at their limit, and vary far less than the true ones.
        return centre, (spread or abs(centre) or 1.0) / max(self.bounded_share, _LEAST_SHARE)

    def positive_scale(self) -> Scale:
        """The scale of a predictor of the log of a positive response."""
        centre, spread = self.scale(np.log(self.y))
        if self.response.complete:
            return centre, spread or 1.0
        # At a constant hazard, the mean time is the time at risk for each event.
        ended = self.mean(np.isfinite(self.response.ends[1]))
        return centre - float(np.log(max(ended, 1 / (len(self.y) + 1)))), max(spread, 1.0)

    @property
    def bounded_share(self) -> float:
        """The share of responses that are known to lie between two finite values."""
        if self.response.complete:
            return 1.0
        return self.mean(np.isfinite(self.response.ends[0]) & np.isfinite(self.response.ends[1]))

    def positive(self) -> "Summary":
        """The units whose response is above zero."""
        return Summary(self.response.take(self.y > 0), self.offset[self.y > 0])

    def count_scale(self) -> Scale:
        """The scale of a predictor of log rates."""
        centre, expected = self.rate()
        spread = self.scale(np.log((self.y + 0.5) / (expected + 0.5)) + self.offset)[1]
        return centre, max(spread, 1.0)

    def share_scale(self, successes: Floats | Bools, trials: Floats, link: str) -> Scale:
        """The scale of a predictor of probabilities."""
        share = (self.total(successes) + 0.5) / (self.total(trials) + 1)
        return float(LINKS[link](np.asarray(share))) - self.mean(self.offset), 1.0

    def rate(self) -> tuple[float, Floats]:
        """The log of the pooled count per unit of exposure, and the counts that it predicts."""
        if not len(self.y):
            return 0.0, self.y
        largest = float(self.offset.max())
        exposure = np.exp(self.offset - largest)
        rate = (self.total(self.y) + 0.5) / self.total(exposure)
        return float(np.log(rate)) - largest, rate * exposure


def ratio(numerator: float, denominator: float, low: float, high: float) -> float:
    """A moment estimate kept within limits; `high` if the denominator is not positive."""
    return min(max(numerator / denominator, low), high) if denominator > 0 else high


def concentration(mu: float, sd: float, least: float) -> priors.LogNormal:
    """The prior of a parameter that grows as noise shrinks, and that is about `least` or more.

    It is `LogNormal(mu, sd)`, moved up if need be until `least` is within one sd of its centre.
    """
    return priors.LogNormal(max(mu, float(np.log(max(least, 1.0))) - sd), sd)
