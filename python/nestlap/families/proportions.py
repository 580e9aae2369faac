"""Families of successes out of trials, and of proportions."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from nestlap import priors
from nestlap._types import Floats
from nestlap.errors import ModelError
from nestlap.families.base import Scale
from nestlap.families.builtin import BuiltIn, Default
from nestlap.families.response import Checker, Response, is_count
from nestlap.families.summaries import Rows, ratio


def _shapes(eta: Floats, phi: float) -> tuple[Floats, Floats]:
    """The shapes of the beta distribution with this logit mean and precision."""
    tiny = np.finfo(np.float64).tiny
    return phi * special.expit(eta) + tiny, phi * special.expit(-eta) + tiny


def _binomial(rng: np.random.Generator, n_trials: Floats | None, p: Floats) -> Floats:
    """Binomial draws, which are NaN where the number of trials is not known."""
    trials = np.asarray(1.0 if n_trials is None else n_trials)
    known = is_count(trials)
    return np.where(known, rng.binomial(np.where(known, trials, 0).astype(np.int64), p), np.nan)


class _Trials(BuiltIn):
    discrete = True
    _reads: ClassVar[tuple[str, ...]] = ("weights", "n_trials")

    def _check(self, response: Response, checker: Checker) -> None:
        y = response.y
        remedy = "give the number of successes, a whole number from 0 up, rather than a proportion"
        checker.require(is_count(y), "the response", y, remedy)
        remedy = "it cannot be above n_trials"
        if response.n_trials is None:
            remedy = "code a binary response as 0 and 1, or give n_trials to a binomial family"
        checker.require(y <= response.trials, "the response", y, remedy)

    def _scale(self, rows: Rows) -> Scale:
        return rows.share_scale(rows.y, rows.response.trials, self.link)


@dataclass(frozen=True)
class Binomial(_Trials):
    """Successes out of `n_trials` (one by default), with a logit, probit or cloglog link."""

    link: str = "logit"

    name = "binomial"

    def __post_init__(self) -> None:
        if self.link not in ("logit", "probit", "cloglog"):
            raise ModelError(
                f"{self.name}: link must be 'logit', 'probit' or 'cloglog', not {self.link!r}"
            )

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, n_trials: Floats | None = None
    ) -> Floats:
        return _binomial(rng, n_trials, self.mean(eta, theta))

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        y, n = response.y, response.trials
        inside = 1 - special.betainc(y + 1, n - y, self.mean(eta, theta))
        return np.where(y < 0, 0, np.where(y >= n, 1, inside))


@dataclass(frozen=True)
class Bernoulli(Binomial):
    """A response of 0 or 1: the binomial with one trial."""

    name = "bernoulli"
    _reads = ("weights",)


@dataclass(frozen=True)
class BetaBinomial(_Trials):
    """A binomial whose probability is beta, with mean `expit(eta)` and precision `phi`."""

    phi_prior: priors.Prior | None = None

    name = "beta_binomial"
    link = "logit"
    _parameters = ("phi",)

    def _defaults(self, rows: Rows) -> tuple[Default, ...]:
        n = rows.response.trials
        p = special.expit(self._scale(rows)[0] + rows.offset)
        variance = n * p * (1 - p)
        excess = rows.total((rows.y - n * p) ** 2 - variance)
        return ((priors.LogNormal(2, 2.5), ratio(rows.total(variance * (n - 1)), excess, 1, 50)),)

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, n_trials: Floats | None = None
    ) -> Floats:
        return _binomial(rng, n_trials, rng.beta(*_shapes(eta, self._natural(theta)[0])))

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        # Probabilities are added up by recurrence. With the largest y first, the units that still
        # need a term are a shrinking prefix.
        inside = np.flatnonzero((response.y >= 0) & (response.y < response.trials))
        order = inside[np.argsort(-response.y[inside])]
        y, n = response.y[order], response.trials[order]
        a, b = _shapes(eta[..., order], self._natural(theta)[0])
        log_mass = special.betaln(a, b + n) - special.betaln(a, b)
        total = np.exp(log_mass)
        for k, live in enumerate(np.searchsorted(-y, -np.arange(y.max(initial=0)))):
            rest, at = n[:live] - k, np.s_[..., :live]
            log_mass[at] += np.log(a[at] + k) + np.log(rest / (k + 1) / (b[at] + rest - 1))
            total[at] += np.exp(log_mass[at])
        result = np.zeros_like(eta) + (response.y >= response.trials)
        result[..., order] = np.minimum(total, 1)
        return result


@dataclass(frozen=True)
class Beta(BuiltIn):
    """A proportion with mean `mu = expit(eta)` and variance `mu * (1 - mu) / (1 + phi)`."""

    phi_prior: priors.Prior | None = None

    name = "beta"
    link = "logit"
    _parameters = ("phi",)

    def _check(self, response: Response, checker: Checker) -> None:
        y = response.y
        remedy = "proportions must be below 1 (divide percentages by 100)"
        checker.require(y < 1, "the response", y, remedy)
        remedy = "proportions must be above 0, or exactly 0 in the hurdle_beta family"
        checker.require(y > 0, "the response", y, remedy)

    def _scale(self, rows: Rows) -> Scale:
        return rows.share_scale(rows.y, rows.response.trials, self.link)

    def _defaults(self, rows: Rows) -> tuple[Default, ...]:
        mean = rows.mean(rows.y)
        start = ratio(mean * (1 - mean), rows.mean((rows.y - mean) ** 2), 1, 1000)
        return ((priors.LogNormal(2, 2.5), start),)

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, n_trials: Floats | None = None
    ) -> Floats:
        draws = rng.beta(*_shapes(eta, self._natural(theta)[0]))
        return np.clip(draws, np.nextafter(0, 1), np.nextafter(1, 0))

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        return np.asarray(special.betainc(*_shapes(eta, self._natural(theta)[0]), response.y))
