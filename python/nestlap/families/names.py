"""Families by name."""

import re

from nestlap.errors import ModelError
from nestlap.families import continuous, counts, proportions, zeros
from nestlap.families.base import Family

_FAMILIES: tuple[Family, ...] = (
    continuous.Gaussian(),
    continuous.StudentT(),
    continuous.LogNormal(),
    continuous.Gamma(),
    continuous.Weibull(),
    counts.Poisson(),
    counts.NegativeBinomial(),
    proportions.Binomial(),
    proportions.Bernoulli(),
    proportions.BetaBinomial(),
    proportions.Beta(),
    zeros.ZeroInflatedPoisson(),
    zeros.ZeroInflatedNegativeBinomial(),
    zeros.HurdlePoisson(),
    zeros.HurdleNegativeBinomial(),
    zeros.HurdleBeta(),
)
_BY_NAME = {family.name.replace("_", ""): family for family in _FAMILIES}
_ALIASES = {
    "normal": "gaussian",
    "t": "studentt",
    "student": "studentt",
    "negbin": "negativebinomial",
    "negbinomial": "negativebinomial",
    "nbinomial": "negativebinomial",
    "nbinom2": "negativebinomial",
    "zip": "zeroinflatedpoisson",
    "zinb": "zeroinflatednegativebinomial",
}


def resolve(family: str | Family) -> Family:
    """The family that a name or object stands for. Case, spaces, `-` and `_` do not matter."""
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        raise ModelError(f"family: call the class, as in nl.families.{family.__name__}()")
    key = re.sub(r"[\s_-]", "", family.lower()) if isinstance(family, str) else ""
    if found := _BY_NAME.get(_ALIASES.get(key, key)):
        return found
    names = ", ".join(known.name for known in _FAMILIES)
    raise ModelError(f"unknown family {family!r}; use an object from nl.families or one of {names}")
