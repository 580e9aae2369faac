"""Priors, stated on a parameter's natural scale.

A prior is truncated to the values that its parameter can take, and the library adds the Jacobian.
"""

import math
from dataclasses import dataclass, fields
from numbers import Real
from typing import ClassVar

from nestlap._records import Saved
from nestlap.errors import ModelError

__all__ = [
    "LKJ",
    "Beta",
    "Exponential",
    "Fixed",
    "Gamma",
    "HalfNormal",
    "HalfT",
    "Laplace",
    "LogNormal",
    "Normal",
    "OnPrecision",
    "PCCorrelation",
    "PCMix",
    "PCRange",
    "PCSd",
    "Prior",
    "SameAs",
    "StudentT",
    "Uniform",
]

WIDTH = 2.5
"""The default prior sd of a standardised effect, in units of the predictor's typical spread."""


@dataclass(frozen=True)
class Prior(Saved):
    """The base of all priors."""

    _signed: ClassVar[tuple[str, ...]] = ()
    _fractions: ClassVar[tuple[str, ...]] = ("probability",)

    def __post_init__(self) -> None:
        for name, value in self._numbers().items():
            low = -math.inf if name in self._signed else 0
            high = 1 if name in self._fractions else math.inf
            if not (isinstance(value, Real) and low < float(value) < high):
                sign = "finite" if low else "finite positive"
                wanted = "between 0 and 1" if high == 1 else f"a {sign} number"
                raise ModelError(f"{type(self).__name__}: {name} must be {wanted}, not {value!r}")
            object.__setattr__(self, name, float(value))

    @classmethod
    def record_tag(cls) -> str:
        """A prior is saved under its public name."""
        return f"prior.{cls.__name__}"

    def _numbers(self) -> dict[str, float]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def spec(self) -> tuple[str, list[float]]:
        """The kind and the numbers, as the Rust core reads them."""
        return type(self).__name__.lower(), list(self._numbers().values())

    def __str__(self) -> str:
        numbers = ", ".join(f"{name}={value:.4g}" for name, value in self._numbers().items())
        return f"{type(self).__name__}({numbers})"


@dataclass(frozen=True)
class Fixed(Prior):
    """A known value. The parameter is not estimated."""

    value: float
    _signed = ("value",)


@dataclass(frozen=True)
class Normal(Prior):
    """The normal distribution."""

    mean: float = 0.0
    sd: float = 1.0
    _signed = ("mean",)


@dataclass(frozen=True)
class StudentT(Prior):
    """Student's t distribution, whose heavy tails give way to data; `df=1` is the Cauchy."""

    df: float
    mean: float = 0.0
    scale: float = 1.0
    _signed = ("mean",)


@dataclass(frozen=True)
class Laplace(Prior):
    """Density proportional to `exp(-|x - mean| / scale)`, the prior of the Bayesian lasso."""

    mean: float = 0.0
    scale: float = 1.0
    _signed = ("mean",)


@dataclass(frozen=True)
class HalfNormal(Prior):
    """The size of a Normal(0, sd) variable."""

    sd: float = 1.0


@dataclass(frozen=True)
class HalfT(Prior):
    """The size of a scaled Student-t variable; `df=1` is the half-Cauchy."""

    df: float
    scale: float = 1.0


@dataclass(frozen=True)
class Exponential(Prior):
    """The exponential distribution with mean `1 / rate`."""

    rate: float = 1.0


@dataclass(frozen=True)
class Uniform(Prior):
    """Flat between `low` and `high`."""

    low: float
    high: float
    _signed = ("low", "high")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low >= self.high:
            raise ModelError(f"{self}: low must be below high; for a known value use Fixed")


@dataclass(frozen=True)
class LogNormal(Prior):
    """A variable whose log is Normal(mu, sd)."""

    mu: float = 0.0
    sd: float = 1.0
    _signed = ("mu",)


@dataclass(frozen=True)
class Beta(Prior):
    """The beta distribution on (0, 1), with mean `a / (a + b)`."""

    a: float
    b: float


@dataclass(frozen=True)
class Gamma(Prior):
    """The gamma distribution with mean `shape / rate`."""

    shape: float
    rate: float


@dataclass(frozen=True)
class LKJ(Prior):
    """Density proportional to `det(R) ** (eta - 1)` on a correlation matrix, or one correlation."""

    eta: float = 1.0


@dataclass(frozen=True)
class PCSd(Prior):
    """The penalised-complexity prior of an sd, with `P(sd > above) = probability`."""

    above: float
    probability: float = 0.01

    @property
    def spec(self) -> tuple[str, list[float]]:
        """The exponential prior that this is."""
        return Exponential(-math.log(self.probability) / self.above).spec


@dataclass(frozen=True)
class PCCorrelation(Prior):
    """Shrinks a correlation towards zero, with `P(|rho| > above) = probability`."""

    above: float = 0.5
    probability: float = 0.5
    _fractions = ("above", "probability")

    @property
    def spec(self) -> tuple[str, list[float]]:
        """The kind, and the rate on the distance from zero."""
        distance = math.sqrt(-math.log1p(-(self.above**2)))
        return "pccorrelation", [-math.log(self.probability) / distance]


@dataclass(frozen=True)
class PCMix(Prior):
    """Shrinks BYM2 towards an unstructured field, with `P(mix < below) = probability`."""

    below: float = 0.5
    probability: float = 2 / 3
    _fractions = ("below", "probability")


@dataclass(frozen=True)
class PCRange(Prior):
    """Shrinks a Matern field towards a constant, with `P(range < below) = probability`."""

    below: float
    probability: float = 0.05

    @property
    def spec(self) -> tuple[str, list[float]]:
        """The kind, and the rate on one over the range."""
        return "pcrange", [-math.log(self.probability) * self.below]


@dataclass(frozen=True)
class SameAs(Prior):
    """Makes an sd or a range equal to one of an earlier block, as in `SameAs("space.range")`."""

    name: str

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name):
            raise ModelError(f"SameAs takes a name from summary(), not {self.name!r:.60}.")

    @property
    def spec(self) -> tuple[str, list[float]]:
        """A standard normal on the log, which the core replaces by the other parameter."""
        return LogNormal(0, 1).spec

    def __str__(self) -> str:
        return f"the same as {self.name}"

    @staticmethod
    def source_in(words: str) -> str | None:
        """The parameter that a prior in words is the same as, if it is this kind."""
        name = words.removeprefix("the same as ")
        return None if name == words else name


@dataclass(frozen=True)
class OnPrecision(Prior):
    """A prior for an sd, stated on `1 / sd**2`, such as `OnPrecision(Gamma(1, 5e-5))`."""

    prior: Prior

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Prior) or isinstance(self.prior, OnPrecision):
            raise ModelError(f"OnPrecision takes a prior such as Gamma(1, 1), not {self.prior!r}")
        if isinstance(self.prior, Fixed) and self.prior.value <= 0:
            raise ModelError(f"{self}: a precision must be positive")

    @property
    def spec(self) -> tuple[str, list[float]]:
        """The inner prior's numbers, under a marked kind."""
        kind, numbers = self.prior.spec
        if isinstance(self.prior, Fixed):
            return kind, [self.prior.value**-0.5]
        return f"precision:{kind}", numbers

    def __str__(self) -> str:
        return f"{self.prior} on 1/sd^2"
