"""The marginals of linear functions: summaries and exceedances with no Monte Carlo error."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from nestlap import _core
from nestlap._types import Bools, Floats, Ints
from nestlap.control import Job
from nestlap.families import inverse_link
from nestlap.model import Model
from nestlap.results.posterior import Components, LatentPosterior, Linear, Mixture
from nestlap.results.summaries import Levels

SKEWED = 0.35
"""The skewness from which three moments misplace a far quantile by about 0.1 sd."""
_WEIGHTS = special.softmax(-0.5 * np.linspace(-4.5, 4.5, 73) ** 2)
_PROBABILITIES = np.cumsum(_WEIGHTS) - _WEIGHTS / 2
"""Where a very skewed marginal is tabulated. Its quantiles there have the `_WEIGHTS`."""
_UNDILUTED = 0.99
"""The share of a marginal's sd that its table must account for."""
_FAR = 5.0
"""The number of sds of theta's posterior out to which a moment's integrand is followed."""
_FALL = 5.0
"""By how much the log of that integrand must have fallen there, for the moment to exist."""


@dataclass(frozen=True, eq=False)
class Margins:
    """Mixtures over theta, and tables of quantiles for the functions that those would get wrong."""

    components: Components
    tabulated: Ints
    table: Floats
    """Shaped (function, probability)."""

    @classmethod
    def of(cls, model: Model, posterior: LatentPosterior, rows: Linear, job: Job) -> "Margins":
        """The marginals of `X beta + design z`."""
        found = posterior.components(model, rows, job)
        skewed = np.flatnonzero(np.abs(found.weights @ found.skew) > SKEWED)
        if not (len(skewed) and isinstance(posterior, Mixture) and posterior.tabulated):
            return cls(found, skewed[:0], np.empty((0, len(_WEIGHTS))))
        own = found.take(skewed)
        mean = own.weights @ own.mean
        sd = np.sqrt(own.weights @ (own.sd**2 + (own.mean - mean) ** 2))
        rough, chosen = np.column_stack([mean, sd]), rows.take(skewed)
        return cls(found, skewed, posterior.quantiles(model, chosen, rough, _PROBABILITIES, job))

    def plus(self, known: Floats, variance: Floats | None) -> "Margins":
        """With a known term, and independent noise. Both are given by component or once for all."""
        found = self.components
        known = np.broadcast_to(known, found.mean.shape)
        found, tabulated = replace(found, mean=found.mean + known), self.tabulated
        table = self.table + (found.weights @ known[:, tabulated])[:, None]
        if variance is None:
            return Margins(found, tabulated, table)
        sd = np.sqrt(found.sd**2 + variance)
        share = np.divide(found.sd, sd, np.ones_like(sd), where=sd > 0)
        kept = found.weights @ share[:, tabulated] > _UNDILUTED
        return Margins(
            replace(found, sd=sd, skew=found.skew * share**3), tabulated[kept], table[kept]
        )

    def summaries(self, link: str, levels: Levels, job: Job) -> Floats:
        """A mean, an sd and three quantiles of each one's inverse link."""
        found = self.components.summarise(link, levels, job)
        if link == "log":
            mark_unbounded(found, *unbounded(self.components.sd, self.components.weights))
        values = inverse_link(link, self.table.T)
        found[self.tabulated] = _core.summarise_values(values, _WEIGHTS, levels)
        return found

    def spread(self, count: int) -> Floats:
        """Equally weighted values that follow each marginal, shaped (value, function)."""
        values = self.components.spread(count)
        scores = special.ndtri((np.arange(count) + 0.5) / count)
        for column, row in zip(self.tabulated, self.table, strict=True):
            values[:, column] = np.interp(scores, special.ndtri(_PROBABILITIES), row)
        return values

    def exceedance(self, threshold: float, job: Job) -> Floats:
        """Each one's probability of being above a threshold."""
        if threshold == -np.inf:  # The weights sum to one only up to rounding.
            return np.ones(self.components.mean.shape[1])
        found = _core.exceedance(self.components, threshold, job)
        below = [np.interp(threshold, row, _PROBABILITIES, 0, 1) for row in self.table]
        found[self.tabulated] = 1 - np.array(below)
        return found


def unbounded(sd: Floats, weights: Floats) -> tuple[Bools, Bools]:
    """Whether the exponential of each column has no mean, and whether it has no variance.

    Given theta, `E exp(k eta)` grows as `exp(k^2 sd^2 / 2)`. Where that outruns the fall of theta's
    density, the moment is infinite or is set by a tail that no fit can see. The sd is followed into
    the tail as if its root were normal.
    """
    root = np.sqrt(sd)
    centre = weights @ root
    far = centre + _FAR * np.sqrt(weights @ (root - centre) ** 2)
    growth, room = (far**4 - centre**4) / 2, _FAR**2 / 2 - _FALL
    return growth > room, 4 * growth > room


def mark_unbounded(summaries: Floats, no_mean: Bools, no_variance: Bools) -> None:
    """Writes infinity for the moments that do not exist."""
    summaries[no_mean, 0], summaries[no_variance, 1] = np.inf, np.inf
