"""Rough summaries of a response, from which default priors and starting values come."""

import numpy as np

from nestlap._types import Floats
from nestlap.families.base import Scale
from nestlap.families.links import apply_link
from nestlap.families.response import Response


class Rows:
    """The units that count towards the fit, with the first part's offset."""

    def __init__(self, response: Response, offset: Floats | None, part: int = 0) -> None:
        n = len(response.y)
        offsets = np.zeros((n, 0)) if offset is None else np.column_stack([offset])
        counted = response.counted
        keep = slice(None) if counted.all() else counted
        self.response = response.take(keep)
        self.y, self.weights = self.response.y, self.response.weights
        self.offset = offsets[keep, part] if part < offsets.shape[1] else np.zeros(len(self.y))

    def total(self, values: Floats) -> float:
        """The weighted sum."""
        return float((values if self.weights is None else values * self.weights).sum())

    def mean(self, values: Floats) -> float:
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
        return centre, spread or abs(centre) or 1.0

    def positive_scale(self) -> Scale:
        """The scale of a predictor of the log of a positive response."""
        centre, spread = self.scale(np.log(self.y))
        return centre, spread or 1.0

    def count_scale(self) -> Scale:
        """The scale of a predictor of log rates."""
        centre, expected = self.rate()
        spread = self.scale(np.log((self.y + 0.5) / (expected + 0.5)) + self.offset)[1]
        return centre, max(spread, 1.0)

    def share_scale(self, successes: Floats, trials: Floats, link: str) -> Scale:
        """The scale of a predictor of probabilities."""
        share = (self.total(successes) + 0.5) / (self.total(trials) + 1)
        return apply_link(link, share) - self.mean(self.offset), 1.0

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
