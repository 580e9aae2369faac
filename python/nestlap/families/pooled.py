"""The scale of a user's predictors, from the fit in which each is one constant."""

from collections.abc import Callable, Sequence

import numpy as np

from nestlap._types import Floats
from nestlap.families.base import Scale

_SWEEPS = 4
_REACH = 30.0
"""How far a log or a logit can be from zero. Any other predictor is within reach of `y`."""
_WORST = 1e100
"""The loss that stands for a point of zero density, so that a search can step back from it."""


@np.errstate(all="ignore")
def pooled_scales(
    terms: Callable[[Floats, Floats], Sequence[Floats]],
    log_prior: Callable[[Floats], float],
    axes: Sequence[tuple[str, float, float, float]],
    width: int,
    y: Floats,
) -> list[Scale]:
    """Each predictor's centre and spread. `terms(eta, theta)` takes one value for each predictor.

    The centre is the best constant. The spread is the sd of the working residuals, slope over mean
    curvature, kept between 1 and the sd of `y`: that of `y` for a predictor in its units, and about
    1 for a log or a logit.
    """
    from scipy import optimize

    start, low, high = np.reshape([axis[1:] for axis in axes], (-1, 3)).T
    reach = _REACH + 2 * np.nanmax(abs(y), initial=0)

    def loss(point: Floats) -> float:
        eta, theta = point[:width], point[width:]
        outside = (abs(eta) > reach).any() or ((theta < low) | (theta > high)).any()
        if outside or not np.isfinite(prior := log_prior(theta)):
            return _WORST
        # A Cauchy prior keeps the best constant finite, as when every response is zero.
        total = np.log1p(eta**2).sum() - terms(eta, theta)[0].sum() - prior
        return float(total) if np.isfinite(total) else _WORST

    point = np.concatenate([np.zeros(width), start])
    if not len(y) or loss(point) == _WORST:
        return [(0.0, 1.0)] * width
    for direction in list(np.eye(len(point))) * _SWEEPS:
        found = optimize.minimize_scalar(
            lambda step, at=point, way=direction: loss(at + step * way), options={"xtol": 1e-4}
        )
        point = point + found.x * direction if found.fun < loss(point) else point
    _, slope, bend, *_ = terms(point[:width], point[width:])
    curvature = -bend.reshape(-1, width, width).mean(axis=0).diagonal()
    if not (curvature > 0).all():
        return [(0.0, 1.0)] * width
    working = np.sqrt((slope.reshape(-1, width) ** 2).mean(axis=0)) / curvature
    spreads = np.fmax(np.minimum(working, np.nanstd(y)), 1.0)
    return list(zip(point[:width].tolist(), spreads.tolist(), strict=True))
