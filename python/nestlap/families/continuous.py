"""Families of real and of positive responses."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from nestlap import priors
from nestlap._types import Floats
from nestlap.families.base import Scale
from nestlap.families.builtin import BuiltIn, Default
from nestlap.families.response import Checker, Response
from nestlap.families.summaries import Rows, ratio


def _noise_default(spread: float) -> Default:
    return priors.Exponential(1 / spread), 0.7 * spread


@dataclass(frozen=True)
class _Real(BuiltIn):
    sigma_prior: priors.Prior | None = None

    link = "identity"

    def _check(self, response: Response, checker: Checker) -> None:
        """Any finite response will do."""

    def _scale(self, rows: Rows) -> Scale:
        return rows.real_scale()


@dataclass(frozen=True)
class Gaussian(_Real):
    """Mean `eta` and standard deviation `sigma`."""

    name = "gaussian"
    _parameters = ("sigma",)

    def _defaults(self, rows: Rows) -> tuple[Default, ...]:
        return (_noise_default(self._scale(rows)[1]),)

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, n_trials: Floats | None = None
    ) -> Floats:
        return rng.normal(eta, self._natural(theta)[0])

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        return special.ndtr((response.y - eta) / self._natural(theta)[0])


@dataclass(frozen=True)
class StudentT(_Real):
    """Location `eta`, scale `sigma` and `nu` degrees of freedom."""

    nu_prior: priors.Prior | None = None

    name = "student_t"
    _parameters = ("sigma", "nu")

    def _defaults(self, rows: Rows) -> tuple[Default, ...]:
        prior, start = _noise_default(self._scale(rows)[1])
        if len(rows.y):
            lower, upper = np.quantile(rows.y - rows.offset, [0.25, 0.75])
            start = min(start, float(upper - lower)) or start
        return (prior, start), (priors.Gamma(2, 0.1), 10.0)

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, n_trials: Floats | None = None
    ) -> Floats:
        sigma, nu = self._natural(theta)
        return eta + sigma * rng.standard_t(nu, eta.shape)

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        sigma, nu = self._natural(theta)
        return np.asarray(special.stdtr(nu, (response.y - eta) / sigma))


class _Positive(BuiltIn):
    link = "log"

    def _check(self, response: Response, checker: Checker) -> None:
        remedy = "this family needs values above 0 (use NaN for a missing one)"
        checker.require(response.y > 0, "the response", response.y, remedy)

    def _scale(self, rows: Rows) -> Scale:
        return rows.positive_scale()


@dataclass(frozen=True)
class LogNormal(_Positive):
    """`log(y)` has mean `eta` and standard deviation `sigma`."""

    sigma_prior: priors.Prior | None = None

    name = "lognormal"
    _parameters = ("sigma",)

    def _defaults(self, rows: Rows) -> tuple[Default, ...]:
        return (_noise_default(self._scale(rows)[1]),)

    def mean_shift(self, theta: Floats) -> float:
        return self._natural(theta)[0] ** 2 / 2

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, n_trials: Floats | None = None
    ) -> Floats:
        return rng.lognormal(eta, self._natural(theta)[0])

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        return special.ndtr((np.log(response.y) - eta) / self._natural(theta)[0])


@dataclass(frozen=True)
class Gamma(_Positive):
    """Mean `mu = exp(eta)` and variance `mu**2 / shape`."""

    shape_prior: priors.Prior | None = None

    name = "gamma"
    _parameters = ("shape",)

    def _defaults(self, rows: Rows) -> tuple[Default, ...]:
        spread = self._scale(rows)[1]
        return ((priors.LogNormal(1, 2.5), 1 / spread + 1 / spread**2),)

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, n_trials: Floats | None = None
    ) -> Floats:
        (shape,) = self._natural(theta)
        return rng.gamma(shape, self.mean(eta, theta) / shape)

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        (shape,) = self._natural(theta)
        return np.asarray(special.gammainc(shape, shape * response.y * self.mean(-eta, theta)))


@dataclass(frozen=True)
class Weibull(_Positive):
    """Survival `exp(-(y / exp(eta)) ** shape)`, with right-censoring where `event` is 0."""

    shape_prior: priors.Prior | None = None

    name = "weibull"
    _parameters = ("shape",)
    _reads = ("weights", "event")

    def _scale(self, rows: Rows) -> Scale:
        # Censoring can make the recorded times far more alike than the true ones.
        centre, spread = super()._scale(rows)
        return centre, max(spread, 1.0)

    def _defaults(self, rows: Rows) -> tuple[Default, ...]:
        start = ratio(math.pi / math.sqrt(6), super()._scale(rows)[1], 0.05, 3)
        return ((priors.LogNormal(0, 1.5), start),)

    def mean_shift(self, theta: Floats) -> float:
        return math.lgamma(1 + 1 / self._natural(theta)[0])

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, n_trials: Floats | None = None
    ) -> Floats:
        return np.exp(eta) * rng.weibull(self._natural(theta)[0], eta.shape)

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return -np.expm1(-np.exp(self._natural(theta)[0] * (np.log(response.y) - eta)))
