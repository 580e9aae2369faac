"""The `init` and `bounds` of a user's block or family, as named axes of theta."""

from typing import Any

import numpy as np

from nestlap import _columns
from nestlap._types import Floats
from nestlap.errors import ModelError


def named_axes(init: Any, bounds: Any, place: str) -> list[tuple[str, float, float, float]]:
    """The name, start and walls of each hyperparameter."""
    named = hasattr(init, "keys") and not all(isinstance(key, int) for key in dict(init))
    start = _vector(list(dict(init).values()) if hasattr(init, "keys") else init, f"{place}: init")
    names = [str(key) for key in dict(init)] if named else []
    names = names or [f"theta_{k + 1}" for k in range(len(start))]
    if not np.isfinite(start).all():
        raise ModelError(f"{place}: init must be finite, not {start.tolist()}.")
    if len(set(names)) != len(start):
        raise ModelError(f"{place}: init must give each name one number, but names {names}.")
    try:
        lower, upper = (None, None) if bounds is None else bounds
    except (TypeError, ValueError):
        raise ModelError(f"{place}: bounds must be a pair, (lower, upper).") from None
    lower = _wall(lower, -np.inf, names, f"{place}: the lower side of bounds")
    upper = _wall(upper, np.inf, names, f"{place}: the upper side of bounds")
    result = list(zip(names, start.tolist(), lower, upper, strict=True))
    for name, value, low, high in result:
        if not (low < high and low <= value <= high):
            raise ModelError(
                f"{place}: {name} has init {value:g} and bounds {low:g} to {high:g}. Give bounds "
                "as (all lower, all upper), with lower below upper and init between them."
            )
    return result


def _wall(side: Any, absent: float, names: list[str], what: str) -> list[float]:
    if hasattr(side, "keys"):
        if unknown := [key for key in dict(side) if key not in names]:
            raise ModelError(f"{what} names {_columns.listed(unknown)}, but init has {names}.")
        side = [side.get(name) for name in names]
    if side is None or np.isscalar(side):
        side = [side] * len(names)
    wall = _vector([absent if value is None else value for value in side], what)
    if len(wall) != len(names):
        raise ModelError(f"{what} has {len(wall)} values, but init has {len(names)}.")
    return list(wall.tolist())


def _vector(values: Any, what: str) -> Floats:
    try:
        array = np.array(values, np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise ModelError(f"{what} must hold numbers, not {values!r:.60}.") from None
    if array.ndim != 1:
        raise ModelError(f"{what} must hold one number per hyperparameter, not {array.shape}.")
    return array
