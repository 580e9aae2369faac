"""A second-order walk between and beyond its nodes, in closed form.

Other fields are predicted by extending their precision. This one's grows as the inverse cube of a
gap, so new points close to a node, or far past the last, would be lost in rounding.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import picking
from nestlap.blocks.chain import Brackets
from nestlap.blocks.unseen import Unseen

_SHOCKS = 8
"""For each point: three that lead to it, three that lead on to the next node, and two slopes."""


class Bends(Unseen):
    """New points of a second-order walk.

    It is an integrated Brownian motion from the node before, tied down at the node after if there
    is one. A walk in steps of `h` is rougher than that: its slope at a node has a further variance
    of `h / 2`, and its value that of a Brownian motion at the rate `h^2 / 6`. Past an end these
    terms give exactly the walk continued at its last spacing.

    Args:
        spacing: For each point, `h` at the node on either side.
        rate: Of theta, the variance that the shocks add to the slope over a unit of length.
    """

    def __init__(
        self,
        matrix: sparse.csr_array,
        codes: Ints,
        at: Brackets,
        spacing: Floats,
        rate: Callable[[Floats], Floats],
    ) -> None:
        # Points before the first node are taken in reverse, walking away from it.
        order, early = np.arange(len(spacing)), int((at.segment < 0).sum())
        order[:early] = order[:early][::-1]
        super().__init__(matrix, picking(order[codes], len(order)), _SHOCKS * len(order))
        self.follows, self.rate = at.follows, rate
        self.inside = inside = np.isfinite(at.before + at.after)[:, None]
        self.distance = a = np.where(at.segment < 0, at.after, at.before)[order, None]
        self.rest = np.where(inside, at.after[:, None], 0.0)
        self.width = (a + self.rest).clip(1e-300)
        _, left, right = hermite(a / self.width)
        self.tilts = np.where(inside, self.width * np.hstack([left, right]), a * [1, 0])
        self.tilts *= np.sqrt(spacing / 2)
        self.roughness = spacing.min(axis=1, keepdims=True) ** 2 / 6

    def variance(self, theta: Floats) -> Floats:
        reach = np.where(self.inside, self.distance * self.rest / self.width, self.distance)
        total = (reach**3 / 3 + self.roughness * reach)[:, 0] + (self.tilts**2).sum(axis=1)
        return np.asarray(self.reads @ (self.rate(theta) * total))

    def spread(self, theta: Floats, shocks: Floats) -> Floats:
        e, a, follows = shocks.reshape(_SHOCKS, len(self.distance), -1), self.distance, self.follows
        step = a - np.roll(a, 1) * follows[:, None]
        turn = np.sqrt(step) * e[0]
        slope = _recursion(follows, turn)
        value = _recursion(follows, step * (slope - turn / 2 + np.sqrt(step / 12) * e[1]))
        drift = _recursion(follows, np.sqrt(step) * e[2])
        # The last point between two nodes carries each motion on to the second, to be tied down.
        last = np.flatnonzero(np.append(~follows[1:], True))[np.cumsum(~follows) - 1]
        rest, e, share = self.rest[last], e[3:, last], a / self.width
        turn = np.sqrt(rest) * e[0]
        end = value[last] + rest * (slope[last] + turn / 2 + np.sqrt(rest / 12) * e[1])
        of_value, _, of_slope = hermite(share)
        value -= self.inside * (of_value * end + of_slope * self.width * (slope[last] + turn))
        drift -= self.inside * share * (drift[last] + np.sqrt(rest) * e[2])
        tilt = self.tilts[:, :1] * e[3] + self.tilts[:, 1:] * e[4]
        effects: Floats = value + np.sqrt(self.roughness) * drift + tilt
        return np.asarray(np.sqrt(self.rate(theta))[:, None] * effects)


def hermite(u: Floats) -> tuple[Floats, Floats, Floats]:
    """A cubic on (0, 1): the weights of its right value, its left slope and its right slope."""
    return u**2 * (3 - 2 * u), u * (1 - u) ** 2, u**2 * (u - 1)


def _recursion(carried: Any, terms: Floats) -> Floats:
    """`x[k] = carried[k] x[k - 1] + terms[k]`, down each column."""
    from scipy.linalg import solve_banded

    # The empty upper band is for SciPy 1.12, which misreads a system of one row without it.
    bands = np.stack(
        [np.zeros(len(terms)), np.ones(len(terms)), -np.roll(carried, -1).astype(float)]
    )
    return np.asarray(solve_banded((1, 1), bands, terms, check_finite=False), np.float64)
