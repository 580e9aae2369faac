"""Families of real and of positive responses."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from nestlap import priors
from nestlap.errors import ModelError
from nestlap.families.base import Scale
from nestlap.families.builtin import BuiltIn, Default
from nestlap.families.summaries import Summary, concentration, ratio

__all__ = [
    "Exponential",
    "Gamma",
    "Gaussian",
    "LogLogistic",
    "LogNormal",
    "StudentT",
    "Tweedie",
    "Weibull",
]

_NUGGET = 3e-4
"""What stands for a `sigma` of zero, in sds of the response. Less would cost the solves digits."""


@dataclass(frozen=True)
class _Noisy(BuiltIn):
    """The response, or its log, is the predictor plus noise of scale `sigma`."""

    sigma_prior: priors.Prior | None = None

    @property
    def noiseless(self) -> bool:
        return self.name in ("gaussian", "lognormal") and self.sigma_prior == priors.Fixed(0)

    @property
    def _kernel(self) -> tuple[str, dict[str, priors.Prior]]:
        nugget = self.noiseless and self._start
        return self.name, {"sigma": priors.Fixed(self._start[0])} if nugget else {}

    def _observed_scale(self, data: Summary) -> Scale:
        return data.real_scale() if self.link == "identity" else data.positive_scale()

    def _scale(self, data: Summary) -> Scale:
        # A few responses can lie far closer together than a known noise says that they could.
        centre, spread = self._observed_scale(data)
        noise = self.sigma_prior.value if isinstance(self.sigma_prior, priors.Fixed) else 0.0
        if len(data.y) and (known := data.response.known) is not None:
            noise *= float(np.median(known if data.response.precision is None else known**-0.5))
        return centre, max(spread, noise)

    def _defaults(self, data: Summary) -> tuple[Default, ...]:
        spread = self._observed_scale(data)[1]
        if (precision := data.response.precision) is not None:
            spread *= data.mean(precision) ** 0.5 or 1.0
        return ((priors.Exponential(1 / spread), (_NUGGET if self.noiseless else 0.7) * spread),)


class Gaussian(_Noisy):
    """Mean `eta` and standard deviation `sigma`."""

    name = "gaussian"
    link = "identity"


class LogNormal(_Noisy):
    """`log(y)` has mean `eta` and standard deviation `sigma`."""

    name = "lognormal"
    link = "log"
    _shifting = ("sigma",)


@dataclass(frozen=True)
class StudentT(_Noisy):
    """Location `eta`, scale `sigma` and `nu` degrees of freedom."""

    nu_prior: priors.Prior | None = None

    name = "student_t"
    link = "identity"

    def _defaults(self, data: Summary) -> tuple[Default, ...]:
        ((prior, start),) = super()._defaults(data)
        if len(data.y) and data.response.precision is None:
            lower, upper = np.quantile(data.y - data.offset, [0.25, 0.75])
            start = min(start, float(upper - lower)) or start
        return (prior, start), (priors.Gamma(2, 0.1), 10.0)


@dataclass(frozen=True)
class Gamma(BuiltIn):
    """Mean `mu = exp(eta)` and variance `mu**2 / shape`."""

    shape_prior: priors.Prior | None = None

    name = "gamma"
    link = "log"

    def _scale(self, data: Summary) -> Scale:
        centre, spread = data.positive_scale()
        if isinstance(self.shape_prior, priors.Fixed) and self.shape_prior.value > 0:
            spread = max(spread, float(special.polygamma(1, self.shape_prior.value)) ** 0.5)
        return centre, spread

    def _defaults(self, data: Summary) -> tuple[Default, ...]:
        spread = data.positive_scale()[1]
        start = 1 / spread + 1 / spread**2
        return ((concentration(1, 2.5, start), start),)


class _Time(BuiltIn):
    link = "log"

    def _scale(self, data: Summary) -> Scale:
        centre, spread = data.positive_scale()
        return centre, max(spread, 1.0)


class Exponential(_Time):
    """A time with mean `exp(eta)` and a constant hazard."""

    name = "exponential"
    _kernel = "weibull", {"shape": priors.Fixed(1)}


@dataclass(frozen=True)
class Weibull(_Time):
    """Survival `exp(-(y / exp(eta)) ** shape)`."""

    shape_prior: priors.Prior | None = None

    name = "weibull"
    _shifting = ("shape",)

    def _defaults(self, data: Summary) -> tuple[Default, ...]:
        shape = math.pi / math.sqrt(6) / data.positive_scale()[1]
        return ((concentration(0, 1.5, shape), min(max(shape, 0.05), 3)),)


class LogLogistic(Weibull):
    """Survival `1 / (1 + (y / exp(eta)) ** shape)`. It has no mean unless `shape` is above 1."""

    name = "loglogistic"


@dataclass(frozen=True)
class Tweedie(BuiltIn):
    """Zero or above, with mean `mu = exp(eta)` and variance `phi * mu**power`."""

    phi_prior: priors.Prior | None = None
    power_prior: priors.Prior | None = None

    name = "tweedie"
    link = "log"
    _constant = ("power",)

    def __post_init__(self) -> None:
        super().__post_init__()
        match self.power_prior:
            case None:
                return
            case priors.Fixed(value) if 1 < value < 2:
                return
            case priors.Uniform(low, high) if low >= 1 and high <= 2:
                return
        raise ModelError(
            f"tweedie: power is between 1 and 2, so give it a Uniform or a Fixed within that "
            f"range, not {self.power_prior}"
        )

    def _scale(self, data: Summary) -> Scale:
        centre, spread = data.positive().positive_scale()
        share = data.mean(data.y > 0) or 1.0
        return centre + math.log(share), max(spread, 1.0)

    def _defaults(self, data: Summary) -> tuple[Default, ...]:
        # phi has the units of y^(2 - power), so its prior covers those of every power.
        mean, power, doubt = data.mean(data.y) or 1.0, 1.5, 0.5
        if isinstance(self.power_prior, priors.Fixed):
            power, doubt = self.power_prior.value, 0.0
        squared = ratio(data.mean((data.y - mean) ** 2), mean**2, 1e-6, 4)
        start = squared * mean ** (2 - power)
        prior = priors.LogNormal(math.log(start), math.hypot(2.5, doubt * math.log(mean)))
        return (prior, start), (priors.Uniform(1, 2), power)
