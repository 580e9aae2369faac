"""Families with extra zeros: zero-inflated, hurdle and occupancy ones.

A unit reads two predictors: "mean" is the base family's, and "zero" is the logit of the
probability of a structural zero.
"""

from dataclasses import replace

import numpy as np

from nestlap._types import Floats
from nestlap.families.base import Scale
from nestlap.families.builtin import BuiltIn, Default
from nestlap.families.continuous import Gamma, LogNormal
from nestlap.families.counts import NegativeBinomial, Poisson
from nestlap.families.proportions import Beta
from nestlap.families.response import Checker, Labels, Response
from nestlap.families.summaries import Summary

__all__ = [
    "HurdleBeta",
    "HurdleGamma",
    "HurdleLogNormal",
    "HurdleNegativeBinomial",
    "HurdlePoisson",
    "Occupancy",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
]


class _Zeros(BuiltIn):
    """A structural zero, or else a draw from the family that comes next among the base classes."""

    _own_parts = ("mean", "zero")

    def _check(self, response: Response, checker: Checker) -> None:
        super()._check(response, replace(checker, present=checker.present & (response.y != 0)))

    def _defaults(self, data: Summary) -> tuple[Default, ...]:
        return super()._defaults(data.positive())

    def _own_scales(self, response: Response, offset: Floats | None) -> tuple[Scale, ...]:
        first, second = Summary(response, offset), Summary(response, offset, part=1)
        zeros = second.share_scale(second.y == 0, second.response.trials, "logit")
        counts_zeros = self.discrete and not first.y.any()
        return self._scale(first if counts_zeros else first.positive()), zeros


class ZeroInflatedPoisson(_Zeros, Poisson):
    """A structural zero, or else a Poisson count."""

    name = "zero_inflated_poisson"


class ZeroInflatedNegativeBinomial(_Zeros, NegativeBinomial):
    """A structural zero, or else a negative binomial count."""

    name = "zero_inflated_negative_binomial"


class HurdlePoisson(_Zeros, Poisson):
    """Zero, or else a Poisson count given that it is positive."""

    name = "hurdle_poisson"


class HurdleNegativeBinomial(_Zeros, NegativeBinomial):
    """Zero, or else a negative binomial count given that it is positive."""

    name = "hurdle_negative_binomial"


class HurdleBeta(_Zeros, Beta):
    """Zero, or else a beta proportion."""

    name = "hurdle_beta"


class HurdleGamma(_Zeros, Gamma):
    """Zero, or else a gamma response: the delta-gamma model."""

    name = "hurdle_gamma"


class HurdleLogNormal(_Zeros, LogNormal):
    """Zero, or else a log-normal response: the delta-lognormal model."""

    name = "hurdle_lognormal"


class Occupancy(BuiltIn):
    """Detections in `n_trials` visits to a site, or a column of 0, 1 or NaN for each visit.

    The parts are the logits of the probabilities that the site is occupied, and that a visit to an
    occupied site detects the species.
    """

    name = "occupancy"
    link = "logit"
    _own_parts = ("occupancy", "detection")
    _max_dimensions = 2

    def _tidied(self, response: Response, labels: Labels) -> Response:
        if (visits := response.y).ndim > 1:
            made = ~np.isnan(visits)
            valid = np.asarray((~made | (visits == 0) | (visits == 1)).all(axis=1))
            checker = Checker(self.name, ~response.missing, labels)
            checker.require(valid, "the response", visits, "a visit is 0, 1, or NaN if not made")
            seen = np.where(response.missing, np.nan, np.nansum(visits, axis=1))
            response = replace(response, y=seen, n_trials=made.sum(axis=1, dtype=float))
        return super()._tidied(response, labels)

    def _scale(self, data: Summary) -> Scale:
        return data.share_scale(data.y > 0, np.ones(len(data.y)), "logit")

    def _own_scales(self, response: Response, offset: Floats | None) -> tuple[Scale, ...]:
        found = Summary(response, offset, part=1).positive()
        detection = found.share_scale(found.y, found.response.trials, "logit")
        return self._scale(Summary(response, offset)), detection
