"""Zero-inflated and hurdle families.

A unit reads two predictors: "mean" is the base family's, and "zero" is the logit of the
probability of a structural zero.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import special

from nestlap import priors
from nestlap._types import Floats
from nestlap.families.base import Scale
from nestlap.families.builtin import BuiltIn, Default
from nestlap.families.counts import Count, NegativeBinomial, Poisson
from nestlap.families.proportions import Beta
from nestlap.families.response import Checker, Response
from nestlap.families.summaries import Rows


class _Zeros(BuiltIn):
    """A structural zero, or else a draw from the base family."""

    parts = ("mean", "zero")
    _base_type: ClassVar[type[BuiltIn]]

    @property
    def _base(self) -> BuiltIn:
        return self._base_type(*self._priors().values())

    @property
    def link(self) -> str:
        return self._base.link

    @property
    def discrete(self) -> bool:
        return self._base.discrete

    def _check(self, response: Response, checker: Checker) -> None:
        self._base._check(response, replace(checker, present=checker.present & (response.y != 0)))

    def _positive(self, rows: Rows) -> Rows:
        return Rows(rows.response.take(rows.y > 0), rows.offset[rows.y > 0])

    def _scale(self, rows: Rows) -> Scale:
        return self._base._scale(self._positive(rows) if rows.y.any() else rows)

    def _defaults(self, rows: Rows) -> tuple[Default, ...]:
        return self._base._defaults(self._positive(rows))

    def predictor_scale(self, response: Response, offset: Floats | None) -> tuple[Scale, ...]:
        rows = Rows(response, offset, part=1)
        zeros = rows.share_scale(1.0 * (rows.y == 0), rows.response.trials, "logit")
        return (*super().predictor_scale(response, offset), zeros)

    def _base_mean(self, eta: Floats, theta: Floats) -> Floats:
        return self._base.mean(eta, theta)

    def _base_sample(self, rng: np.random.Generator, eta: Floats, theta: Floats) -> Floats:
        return self._base.sample(rng, eta, theta)

    def _base_cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        return self._base.cdf(response, eta, theta)

    def mean(self, eta: Floats, theta: Floats) -> Floats:
        share = special.expit(-eta[..., 1])
        return share * np.where(share > 0, self._base_mean(eta[..., 0], theta), 0)

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, n_trials: Floats | None = None
    ) -> Floats:
        structural = rng.random(eta.shape[:-1]) < special.expit(eta[..., 1])
        return np.where(structural, 0, self._base_sample(rng, eta[..., 0], theta))

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        zero = special.expit(eta[..., 1])
        inside = zero + (1 - zero) * self._base_cdf(response, eta[..., 0], theta)
        return np.where(response.y < 0, 0, inside)


class _CountHurdle(_Zeros):
    """Zero, or else a count given that it is positive."""

    @property
    def _base(self) -> Count:
        base = super()._base
        assert isinstance(base, Count)
        return base

    def _nonzero(self, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        """`eta`, raised to where a positive count is already surely 1, and `P(count > 0)`."""
        eta = np.maximum(eta, -200)
        return eta, -np.expm1(-self._base._hazard(eta, theta))

    def _base_mean(self, eta: Floats, theta: Floats) -> Floats:
        eta, nonzero = self._nonzero(eta, theta)
        return self._base.mean(eta, theta) / nonzero

    def _base_sample(self, rng: np.random.Generator, eta: Floats, theta: Floats) -> Floats:
        return self._base._sample_positive(rng, eta, theta)

    def _base_cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        eta, nonzero = self._nonzero(eta, theta)
        return np.maximum(1 - self._base._above(response.y, eta, theta) / nonzero, 0)


@dataclass(frozen=True)
class ZeroInflatedPoisson(_Zeros):
    """A structural zero, or else a Poisson count."""

    name = "zero_inflated_poisson"
    _base_type = Poisson


@dataclass(frozen=True)
class ZeroInflatedNegativeBinomial(_Zeros):
    """A structural zero, or else a negative binomial count."""

    phi_prior: priors.Prior | None = None

    name = "zero_inflated_negative_binomial"
    _base_type = NegativeBinomial
    _parameters = ("phi",)


@dataclass(frozen=True)
class HurdlePoisson(_CountHurdle):
    """Zero, or else a Poisson count given that it is positive."""

    name = "hurdle_poisson"
    _base_type = Poisson


@dataclass(frozen=True)
class HurdleNegativeBinomial(_CountHurdle):
    """Zero, or else a negative binomial count given that it is positive."""

    phi_prior: priors.Prior | None = None

    name = "hurdle_negative_binomial"
    _base_type = NegativeBinomial
    _parameters = ("phi",)


@dataclass(frozen=True)
class HurdleBeta(_Zeros):
    """Zero, or else a beta proportion."""

    phi_prior: priors.Prior | None = None

    name = "hurdle_beta"
    _base_type = Beta
    _parameters = ("phi",)
