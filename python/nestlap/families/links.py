"""Link functions and their inverses."""

from collections.abc import Callable

import numpy as np
from scipy import special

from nestlap._types import Floats

_Map = Callable[[Floats], Floats]

LINKS: dict[str, tuple[_Map, _Map]] = {
    "identity": (np.positive, np.positive),
    "log": (np.log, np.exp),
    "logit": (special.logit, special.expit),
    "probit": (special.ndtri, special.ndtr),
    "cloglog": (lambda p: np.log(-np.log1p(-p)), lambda eta: -np.expm1(-np.exp(eta))),
}


def apply_link(link: str, mean: float) -> float:
    """The predictor that gives this mean."""
    return float(LINKS[link][0](np.asarray(mean)))


def inverse_link(link: str, eta: Floats) -> Floats:
    """The mean that a predictor gives."""
    with np.errstate(over="ignore"):
        return LINKS[link][1](eta)
