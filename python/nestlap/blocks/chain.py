"""What the fields along a line or a cycle share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap._types import Bools, Floats, Ints
from nestlap.blocks._matrices import picking
from nestlap.blocks.builtin import Indexed, check_options
from nestlap.blocks.index_checks import check_date_codes, check_whole_cycle
from nestlap.blocks.timeline import Timeline, ordered_categories, read_times, timeline_of
from nestlap.blocks.unseen import Unseen
from nestlap.errors import ModelError
from nestlap.priors import Prior


@dataclass(frozen=True)
class Brackets:
    """For some points, the nodes on either side and the distances to them.

    A point on a node has that node on its left. Past an end, the distance is infinite.
    """

    nodes: Ints
    before: Floats
    after: Floats
    segment: Ints

    @property
    def follows(self) -> Bools:
        """Whether each point lies between the same nodes as the one before it."""
        follows: Bools = np.diff(self.segment, prepend=-2) == 0
        return follows


class Chain(Indexed):
    """A field with nodes at rising positions, whose levels are the distinct times of the data."""

    saved_fields = "levels timeline categories cyclic period places nodes stated_period=length"

    def __init__(
        self,
        index: Any,
        cyclic: Any,
        period: Any,
        by: Any,
        name: Any,
        given: Mapping[str, Prior | None],
    ) -> None:
        check_options(self.kind, cyclic)
        if not isinstance(cyclic, bool | np.bool_):
            raise ModelError(
                f"{self.kind}: cyclic must be True or False, not {cyclic!r}. Give a cycle's "
                "length as period=, and priors by keyword."
            )
        self.cyclic, self.length = bool(cyclic) or period is not None, plain_length(period)
        self.categories = ordered_categories(index, f"{self.kind}: the index")
        super().__init__([index], by, name, given)

    def _place(self, *columns: Any) -> None:
        self.codes, self.levels = read_times(self._labels(columns[0]), self.term, self.categories)
        check_date_codes(self.levels, self.term)
        self.timeline, self.period = self._timeline(), 0.0
        places = self._positions(self.levels)
        if self.length is not None:
            self.period = self.timeline.steps(self.length, self.term, "period")
        elif self.cyclic and self.categories:
            self.period = float(len(self.categories.origin))
        elif self.cyclic:
            self.period = float(places[-1] + self._last_gap(places))
            check_whole_cycle(self.levels, self.period * self.timeline.step, self.term)
        self.period = float(self._snapped(self.period))
        if self.cyclic and not self.period:
            raise ModelError(f"{self.term}: period must be a positive length of one step or more.")
        self.places = self._wrapped(places)
        self.nodes = self._nodes(np.unique(self.places) if self.cyclic else self.places)

    def _timeline(self) -> Timeline:
        return self.categories or timeline_of(self.levels, not isinstance(self.length, str))

    def _positions(self, times: Any) -> Floats:
        return self._snapped(self.timeline.positions(times, self.term))

    def _snapped(self, steps: Any) -> Floats:
        """Numbers of steps without their rounding error, where that matters."""
        return np.asarray(steps)

    def _wrapped(self, places: Floats) -> Floats:
        return self._snapped(places % self.period) % self.period if self.cyclic else places

    def _last_gap(self, places: Floats) -> float:
        """The gap that closes a cycle whose period was not given."""
        return 1.0

    def _nodes(self, places: Floats) -> Floats:
        return places

    def _shape(self) -> Any:
        return self.cyclic, self.length, self.timeline.unit == "number"

    @property
    def gaps(self) -> Floats:
        """The distance from each node to the next, round the cycle if there is one."""
        return np.diff(self.nodes, append=[self.nodes[0] + self.period] if self.cyclic else [])

    def _new_points(self, index: Any) -> tuple[Ints, Floats]:
        """Each row's place among the distinct positions, and those in order along the nodes."""
        codes, times = read_times(self._labels(index), self.term, self.timeline)
        points, places = np.unique(self._lifted(self._positions(times)), return_inverse=True)
        return places[codes], points

    def _lifted(self, points: Floats) -> Floats:
        """Points on a cycle, moved into the turn that starts at the first node."""
        points = self._wrapped(points)
        return points + self.period * (points < self.nodes[0]) if self.cyclic else points

    def _brackets(self, points: Floats) -> Brackets:
        n, points = len(self.nodes), self._lifted(points)
        left = np.searchsorted(self.nodes, points, side="right") - 1
        end = self.nodes[0] + self.period if self.cyclic else np.inf
        ends = np.concatenate([[-np.inf], self.nodes, [end]])
        nodes = np.column_stack([left, left + 1])
        nodes = nodes % n if self.cyclic else nodes.clip(0, n - 1)
        return Brackets(nodes, points - ends[left + 1], ends[left + 2] - points, left)


def plain_length(length: Any) -> Any:
    """A duration as text, which can be saved, and anything else as it is."""
    if isinstance(length, timedelta | np.timedelta64):
        return str(pd.Timedelta(length))
    return length


Weights = Callable[[Floats, Floats, Floats], tuple[Floats, Floats, Floats]]
"""From theta and the distances to two known values, the weight of each and the variance left."""


class Bridge(Unseen):
    """New points of a first-order Markov process, which depend on the nodes beside them alone."""

    def __init__(
        self, matrix: sparse.csr_array, codes: Ints, at: Brackets, weights: Weights, varies: bool
    ) -> None:
        super().__init__(matrix, picking(codes, len(at.before)), len(at.before))
        self.codes, self.at, self.weights, self.varies = codes, at, weights, varies

    def design(self, theta: Floats) -> sparse.csr_array:
        if not self.varies:
            return self.matrix
        weights = np.column_stack(self.weights(theta, self.at.before, self.at.after)[:2])
        return picking(self.at.nodes[self.codes], self.matrix.shape[1], weights[self.codes])

    def variance(self, theta: Floats) -> Floats:
        return self.weights(theta, self.at.before, self.at.after)[2][self.codes]

    def spread(self, theta: Floats, shocks: Floats) -> Floats:
        # Each point is bridged between the one before it and the node after it.
        at, back = self.at, self.at.before.copy()
        later = np.flatnonzero(at.follows)
        forward = np.where(np.isinf(at.before), -at.after, at.before)
        back[later] = forward[later] - forward[later - 1]
        carried, _, variance = self.weights(theta, back, at.after)
        return recursion(carried * at.follows, np.sqrt(variance)[:, None] * shocks)


def recursion(carried: Any, terms: Floats) -> Floats:
    """`x[k] = carried[k] x[k - 1] + terms[k]`, down each column."""
    from scipy.linalg import solve_banded

    bands = np.stack([np.ones(len(terms)), -np.roll(carried, -1).astype(float)])
    return np.asarray(solve_banded((1, 0), bands, terms, check_finite=False), np.float64)
