"""Families of counts with no upper limit."""

from dataclasses import dataclass

from nestlap import priors
from nestlap.families.base import Scale
from nestlap.families.builtin import BuiltIn, Default
from nestlap.families.summaries import Summary, concentration, ratio

__all__ = ["NegativeBinomial", "Poisson", "TruncatedNegativeBinomial", "TruncatedPoisson"]


class _Count(BuiltIn):
    link = "log"

    def _scale(self, data: Summary) -> Scale:
        return data.count_scale()


class Poisson(_Count):
    """Mean and variance `exp(eta)`."""

    name = "poisson"


@dataclass(frozen=True)
class NegativeBinomial(_Count):
    """Mean `mu = exp(eta)` and variance `mu + mu**2 / phi`."""

    phi_prior: priors.Prior | None = None

    name = "negative_binomial"

    def _defaults(self, data: Summary) -> tuple[Default, ...]:
        expected = data.rate()[1]
        squares, excess = data.total(expected**2), data.total((data.y - expected) ** 2 - expected)
        # Past the mean count, no value of phi can be told from a larger one.
        least = ratio(squares, excess, 0, data.mean(data.y))
        return ((concentration(1, 2.5, least), ratio(2 * squares, excess, 0.2, 20)),)


class TruncatedPoisson(Poisson):
    """A Poisson count with mean `exp(eta)`, given that it is above 0."""

    name = "truncated_poisson"
    mean_link = None


class TruncatedNegativeBinomial(NegativeBinomial):
    """A negative binomial count with mean `exp(eta)`, given that it is above 0."""

    name = "truncated_negative_binomial"
    mean_link = None
