"""Observation models: the distribution of a response given its predictors."""

from nestlap.families.base import Family
from nestlap.families.continuous import Gamma, Gaussian, LogNormal, StudentT, Weibull
from nestlap.families.counts import NegativeBinomial, Poisson
from nestlap.families.links import inverse_link
from nestlap.families.names import resolve
from nestlap.families.proportions import Bernoulli, Beta, BetaBinomial, Binomial
from nestlap.families.response import Response
from nestlap.families.user import custom
from nestlap.families.zeros import (
    HurdleBeta,
    HurdleNegativeBinomial,
    HurdlePoisson,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)

__all__ = [
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "HurdleBeta",
    "HurdleNegativeBinomial",
    "HurdlePoisson",
    "LogNormal",
    "NegativeBinomial",
    "Poisson",
    "Response",
    "StudentT",
    "Weibull",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
    "custom",
    "inverse_link",
    "resolve",
]
