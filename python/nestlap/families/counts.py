"""Families of counts with no upper limit."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from nestlap import priors
from nestlap._types import Floats
from nestlap.families.base import Scale
from nestlap.families.builtin import BuiltIn, Default
from nestlap.families.response import Checker, Response, is_count
from nestlap.families.summaries import Rows, ratio


def _poisson(rng: np.random.Generator, rate: Floats) -> Floats:
    """Poisson draws, or the rate itself where it is too large for noise to show."""
    drawable = rate < 1e18
    return np.where(drawable, rng.poisson(np.where(drawable, rate, 0)), rate)


class Count(BuiltIn):
    """A count with mean `exp(eta)`."""

    link = "log"
    discrete = True

    def _check(self, response: Response, checker: Checker) -> None:
        remedy = "counts are whole numbers from 0 up (for a rate, give the count and a log offset)"
        checker.require(is_count(response.y), "the response", response.y, remedy)

    def _scale(self, rows: Rows) -> Scale:
        return rows.count_scale()

    @abstractmethod
    def _hazard(self, eta: Floats, theta: Floats) -> Floats:
        """Minus the log probability of a zero."""

    @abstractmethod
    def _above(self, y: Floats, eta: Floats, theta: Floats) -> Floats:
        """The probability of a count above `y`, for `y` from zero up."""

    @abstractmethod
    def _sample_positive(self, rng: np.random.Generator, eta: Floats, theta: Floats) -> Floats:
        """Counts given that they are positive.

        A count is the events of a process on (0, 1): draw the first one's time, then the rest.
        """

    def _first_hazard(self, rng: np.random.Generator, eta: Floats, theta: Floats) -> Floats:
        """The cumulative hazard at the first event, given that there is one."""
        return -np.log1p(rng.random(eta.shape) * np.expm1(-self._hazard(eta, theta)))

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        return np.where(response.y < 0, 0, 1 - self._above(response.y, eta, theta))


@dataclass(frozen=True)
class Poisson(Count):
    """Mean and variance `exp(eta)`."""

    name = "poisson"

    def _hazard(self, eta: Floats, theta: Floats) -> Floats:
        return self.mean(eta, theta)

    def _above(self, y: Floats, eta: Floats, theta: Floats) -> Floats:
        return special.gammainc(y + 1, self.mean(eta, theta))

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, n_trials: Floats | None = None
    ) -> Floats:
        return _poisson(rng, self.mean(eta, theta))

    def _sample_positive(self, rng: np.random.Generator, eta: Floats, theta: Floats) -> Floats:
        remaining = self.mean(eta, theta) - self._first_hazard(rng, eta, theta)
        return 1 + _poisson(rng, np.maximum(remaining, 0))


@dataclass(frozen=True)
class NegativeBinomial(Count):
    """Mean `mu = exp(eta)` and variance `mu + mu**2 / phi`."""

    phi_prior: priors.Prior | None = None

    name = "negative_binomial"
    _parameters = ("phi",)

    def _defaults(self, rows: Rows) -> tuple[Default, ...]:
        expected = rows.rate()[1]
        excess = rows.total((rows.y - expected) ** 2 - expected)
        return ((priors.LogNormal(1, 2.5), ratio(2 * rows.total(expected**2), excess, 0.2, 20)),)

    def _hazard(self, eta: Floats, theta: Floats) -> Floats:
        (phi,) = self._natural(theta)
        return phi * np.log1p(self.mean(eta, theta) / phi)

    def _above(self, y: Floats, eta: Floats, theta: Floats) -> Floats:
        (phi,) = self._natural(theta)
        return special.betainc(y + 1, phi, special.expit(eta - np.log(phi)))

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, n_trials: Floats | None = None
    ) -> Floats:
        (phi,) = self._natural(theta)
        return _poisson(rng, rng.gamma(phi, self.mean(eta, theta) / phi))

    def _sample_positive(self, rng: np.random.Generator, eta: Floats, theta: Floats) -> Floats:
        (phi,) = self._natural(theta)
        elapsed = phi * np.expm1(self._first_hazard(rng, eta, theta) / phi)
        remaining = np.maximum(self.mean(eta, theta) - elapsed, 0)
        return 1 + _poisson(rng, rng.gamma(phi + 1, remaining / (phi + elapsed)))
