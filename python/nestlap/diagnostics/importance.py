"""Pareto-smoothed importance sampling."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from nestlap import _core
from nestlap._types import Floats
from nestlap.errors import ModelError


@dataclass(frozen=True, eq=False)
class Psis:
    """Smoothed importance weights, and the shape of their tail."""

    pareto_k: float
    """The tail's shape: good below 0.5, unusable above `k_threshold`, NaN when undefined."""
    is_ess: float
    """The effective sample size, `1 / sum(w**2)`."""
    log_weights: Floats
    """The normalised log weights, in the order of the ratios."""
    tail_len: int
    """The number of draws in the fitted tail; 0 when none was fitted."""
    tail_smoothed: bool
    """False when the tail kept its raw ratios."""
    k_threshold: float
    """The largest usable `pareto_k` for S draws, `min(1 - 1 / log10(S), 0.7)`."""
    k_cause: str | None
    """Why `pareto_k` is NaN: "too few draws", "tied tail" or "too few distinct tail ratios"."""


def psis(log_ratios: ArrayLike, tail_points: int | None = None) -> Psis:
    """Smooth importance ratios by a generalised Pareto fit to their upper tail.

    `log_ratios` holds log target minus log proposal, up to a constant, at S draws from the
    proposal. `-inf` is a draw of no weight, and any `+inf` draws share all of it. The tail holds
    `ceil(min(S / 5, 3 sqrt(S)))` draws, or `tail_points` capped at `S // 5`.
    """
    ratios = as_floats(log_ratios, "psis: log_ratios")
    if ratios.ndim != 1:
        if ratios.size not in ratios.shape:
            raise ModelError(
                f"psis: log_ratios must be one vector, not of shape {ratios.shape}; "
                "smooth each quantity by itself, or pool chains with ravel()"
            )
        ratios = ratios.ravel()
    if tail_points is not None:
        if not (isinstance(tail_points, Real) and tail_points >= 1 and tail_points % 1 == 0):
            raise ModelError(f"psis: tail_points must be a positive integer, not {tail_points!r}")
        tail_points = min(int(tail_points), len(ratios))
    return Psis(*_core.psis(ratios, tail_points))


def as_floats(values: ArrayLike, place: str) -> Floats:
    """A C-ordered array of floats, or an error that names `place`."""
    if np.ma.is_masked(values):
        raise ModelError(f"{place} has masked values. Leave those draws out, as compressed() does.")
    try:
        return np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ModelError(f"{place} must be a regular array of numbers: {error}") from None
