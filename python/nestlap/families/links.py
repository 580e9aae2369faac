"""Link functions and their inverses."""

from collections.abc import Callable

import numpy as np
from scipy import special

from nestlap import _core
from nestlap._types import Floats

LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.positive,
    "log": np.log,
    "logit": special.logit,
    "probit": special.ndtri,
    "cloglog": lambda p: np.log(-np.log1p(-p)),
}
"""From a mean to its predictor. The way back is the core's."""


def inverse_link(link: str, eta: Floats) -> Floats:
    """The mean that a predictor gives."""
    values = np.asarray(eta, np.float64)
    return _core.inverse_link(link, values.ravel()).reshape(values.shape)
