"""The check of a user's derivatives against differences."""

from collections.abc import Callable, Sequence

import numpy as np

from nestlap._types import Floats
from nestlap.errors import ModelError

_ORDINALS = ("first", "second", "third", "fourth")
_STEPS = (1e-4, 1e-2, 1e-6, 1e-8, 0.3)
_TOLERANCE = 1e-4


@np.errstate(all="ignore")
def check_derivatives(
    name: str, terms: Callable[[Floats], Sequence[Floats]], eta: Floats, spreads: dict[str, float]
) -> None:
    """Compares each of `terms(eta)` with central differences of the one before it.

    Steps are shares of each part's spread. An entry passes if any step confirms it, so neither
    rounding nor a nearby kink raises a false alarm. Units of zero density are skipped.
    """
    n, parts, stated = len(eta), list(spreads), terms(eta.copy())
    for order, derivative in enumerate(stated[1:]):
        for k, part in enumerate(parts):
            claimed = (derivative[..., k] if eta.ndim > 1 else derivative).reshape(n, -1)
            doubted = np.isfinite(stated[0])[:, None] & np.ones(claimed.shape, bool)
            estimates = []
            for share in _STEPS:
                step = share * spreads[part]
                move = step * np.eye(len(parts))[k]
                above, below = (terms(eta + m)[order].reshape(n, -1) for m in (move, -move))
                span = ((eta + move) - (eta - move)).reshape(n, -1)[:, [k]]
                estimates.append((above - below) / span)
                # Rounding matters where the derivative is tiny beside the terms that it came from.
                rounding = 1e-14 * (abs(above) + abs(below)) / step * min(1, share / _STEPS[0])
                floor = _floor(claimed, estimates[0])
                allowed = _TOLERANCE * (abs(claimed) + floor) + rounding
                doubted &= ~(abs(estimates[-1] - claimed) <= allowed) | ~np.isfinite(allowed)
                if not doubted.any():
                    break
            else:
                row, column = np.argwhere(doubted)[0]
                which = " and ".join(map(repr, [parts[column]] * order + [part]))
                raise ModelError(
                    f"{name}: the {_ORDINALS[order]} derivative"
                    f"{f' in {which}' if eta.ndim > 1 else ''} is {claimed[row, column]:.6g} at "
                    f"eta = {eta[row].round(4).tolist()}, but differences give "
                    f"{estimates[0][row, column]:.6g}. Return the derivatives of each unit's own "
                    "log-likelihood in eta, with their signs"
                )


def _floor(claimed: Floats, estimate: Floats) -> float:
    """The size below which a derivative counts as zero: a small share of the typical one."""
    sizes = np.minimum(abs(claimed), abs(estimate))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return 1e-2 * float(np.median(sizes)) if sizes.size else 1e-6
