"""Points and weights for expectations under a standard normal."""

from functools import cache
from itertools import product

import numpy as np
from scipy import special

from nestlap._types import Floats

_MOST = 256
_WIDENED = 1.3


@cache
def normal_rule(order: int, dimension: int) -> tuple[Floats, Floats]:
    """A Gauss-Hermite product of this order if it is small, and otherwise Sobol points.

    Those are mirrored, and wider along the first two axes, where callers put the heaviest tails.
    """
    if order**dimension <= _MOST:
        nodes, weights = special.roots_hermitenorm(order)
        points = np.array(list(product(nodes, repeat=dimension)))
        weights = np.prod(list(product(weights, repeat=dimension)), axis=1)
    else:
        from scipy.stats import qmc

        count = _MOST // 2
        half = special.ndtri(qmc.Sobol(dimension, scramble=False).random(count) + 0.5 / count)
        points = np.vstack([half, -half]) / np.sqrt(np.mean(half**2, axis=0))
        weights = np.exp(0.5 * (1 - _WIDENED**2) * (points[:, :2] ** 2).sum(axis=1))
        points[:, :2] *= _WIDENED
    kept = weights > 1e-12 * weights.max()
    return points[kept], weights[kept] / weights[kept].sum()


def even_rule(step: float) -> tuple[Floats, Floats]:
    """The trapezoid rule in one dimension, for an integrand that turns within about `step`."""
    points = np.linspace(-5, 5, 1 + 2 * int(5 / step))
    weights = np.exp(-0.5 * points**2)
    return points[:, None], weights / weights.sum()
