"""Families of successes out of trials, and of proportions."""

from dataclasses import dataclass

from scipy import special

from nestlap import priors
from nestlap.errors import ModelError
from nestlap.families.base import Scale
from nestlap.families.builtin import BuiltIn, Default
from nestlap.families.summaries import Summary, concentration, ratio

__all__ = ["Bernoulli", "Beta", "BetaBinomial", "Binomial", "OrderedBeta"]


class _Share(BuiltIn):
    link = "logit"

    def _scale(self, data: Summary) -> Scale:
        return data.share_scale(data.y, data.response.trials, self.link)


@dataclass(frozen=True)
class Binomial(_Share):
    """Successes out of `n_trials` (one by default), with a logit, probit, cloglog or log link."""

    link: str = "logit"

    name = "binomial"

    def __post_init__(self) -> None:
        if self.link not in ("logit", "probit", "cloglog", "log"):
            raise ModelError(
                f"{self.name}: link is 'logit', 'probit', 'cloglog' or 'log', not {self.link!r}"
            )

    @property
    def _kernel(self) -> tuple[str, dict[str, priors.Prior]]:
        return f"binomial_{self.link}", {}

    @property
    def mean_link(self) -> str | None:
        return None if self.link == "log" else self.link


class Bernoulli(Binomial):
    """A response of 0 or 1: the binomial with one trial."""

    name = "bernoulli"
    columns = ("weights",)


@dataclass(frozen=True)
class BetaBinomial(_Share):
    """A binomial whose probability is beta, with mean `expit(eta)` and precision `phi`."""

    phi_prior: priors.Prior | None = None

    name = "beta_binomial"

    def _defaults(self, data: Summary) -> tuple[Default, ...]:
        n = data.response.trials
        p = special.expit(self._scale(data)[0] + data.offset)
        variance = n * p * (1 - p)
        most, excess = data.total(variance * (n - 1)), data.total((data.y - n * p) ** 2 - variance)
        # Past the number of trials, no value of phi can be told from a larger one.
        least = ratio(most, excess, 0, data.mean(n))
        return ((concentration(2, 2.5, least), ratio(most, excess, 1, 50)),)


@dataclass(frozen=True)
class Beta(_Share):
    """A proportion with mean `mu = expit(eta)` and variance `mu * (1 - mu) / (1 + phi)`."""

    phi_prior: priors.Prior | None = None

    name = "beta"

    def _scale(self, data: Summary) -> Scale:
        # Proportions are measured, not counted, so a tiny mean needs no half success added.
        mean = data.mean(data.y)
        if not 0 < mean < 1:
            return super()._scale(data)
        return float(special.logit(mean)) - data.mean(data.offset), 1.0

    def _defaults(self, data: Summary) -> tuple[Default, ...]:
        mean = data.mean(data.y)
        variance = data.mean((data.y - mean) ** 2)
        start = ratio(mean * (1 - mean), variance, 1, 1e15 if variance > 1e-20 * mean**2 else 10)
        return ((concentration(2, 2.5, start), start),)


@dataclass(frozen=True)
class OrderedBeta(Beta):
    """A proportion that can be 0 or 1.

    A logistic variable about `eta` gives 0 below `cut`, 1 above `cut + gap`, and otherwise a beta
    proportion with mean `expit(eta)` and precision `phi`.
    """

    cut_prior: priors.Prior | None = None
    gap_prior: priors.Prior | None = None

    name = "ordered_beta"
    mean_link = None
    _constant = ("cut", "gap")

    def _defaults(self, data: Summary) -> tuple[Default, ...]:
        inside = (data.y > 0) & (data.y < 1)
        between = Summary(data.response.take(inside), data.offset[inside])
        centre, size = self._scale(between)[0] + data.mean(data.offset), data.total(data.y * 0 + 1)
        low, high = special.logit(
            [
                (data.total(data.y == 0) + 0.5) / (size + 1.5),
                (data.total(data.y < 1) + 1) / (size + 1.5),
            ]
        ).tolist()
        cut, gap = (priors.Normal(centre, 5), centre + low), (priors.HalfNormal(10), high - low)
        return (*super()._defaults(between), cut, gap)
