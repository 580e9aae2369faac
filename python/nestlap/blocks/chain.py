"""What the fields along a line or a cycle share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _core
from nestlap._columns import shown
from nestlap._types import Bools, Floats, Ints
from nestlap.blocks._matrices import picking, selecting
from nestlap.blocks.base import Projection
from nestlap.blocks.builtin import BuiltIn, check_options
from nestlap.blocks.index_checks import check_date_codes, check_whole_cycle
from nestlap.blocks.timeline import in_steps, ordered_categories, read_times, timeline_of
from nestlap.blocks.unseen import Extended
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

    @property
    def nearest(self) -> Ints:
        """The nearer of each point's two nodes."""
        return np.where(self.before <= self.after, self.nodes[:, 0], self.nodes[:, 1])


class Chain(BuiltIn):
    """A field with nodes at rising positions, whose levels are the distinct times of the data."""

    saved_fields = (
        "codes levels timeline categories cyclic period places nodes stated_period=length "
        "stated_step=step tolerance=slack"
    )

    stepped: ClassVar[bool] = False
    """Whether time goes in whole steps, and is not continuous."""
    step: Any = None
    """The length of a step, if it was stated."""
    slack = 0.0
    """How far from a whole step a time may lie and still count as on it."""

    def __init__(
        self,
        index: Any,
        by: Any,
        name: Any,
        given: Mapping[str, Prior | None],
        cyclic: Any = False,
        period: Any = None,
        step: Any = None,
    ) -> None:
        check_options(self.kind, cyclic)
        if not isinstance(cyclic, bool | np.bool_):
            raise ModelError(
                f"{self.kind}: cyclic must be True or False, not {cyclic!r}. Give a cycle's "
                "length as period=, and priors by keyword."
            )
        self.cyclic = bool(cyclic) or period is not None
        self.length, self.step = plain_length(period), plain_length(step)
        self.categories = ordered_categories(index, f"{self.kind}: the index")
        super().__init__([index], by, name, given)

    def _place(self, *columns: Any) -> None:
        self.codes, self.levels = read_times(self._labels(columns[0]), self.term, self.categories)
        check_date_codes(self.levels, self.term)
        durations = isinstance(self.step, str) or isinstance(self.length, str)
        self.timeline = self.categories or timeline_of(self.levels, not durations)
        if self.stepped:
            self.timeline, self.slack = in_steps(self.timeline, self.levels, self.step, self.term)
        places = self._positions(self.levels)
        self.period = float(self._snapped(self._period(places))) if self.cyclic else 0.0
        if self.cyclic and not self.period:
            raise ModelError(f"{self.term}: period must be a positive length of one step or more.")
        self.places = self._wrapped(places) if self.cyclic else self._laid_out(places)
        self.nodes = self._nodes(self.distinct)

    def _period(self, places: Floats) -> float:
        """The stated length of the cycle, or else that which closes it after a typical gap."""
        if self.length is not None:
            return self.timeline.steps(self.length, self.term, "period")
        if self.categories:
            return float(len(self.categories.origin))
        gaps = np.sort(np.diff(places))
        last = 1.0 if self.stepped or not len(gaps) else gaps[(len(gaps) - 1) // 2]
        check_whole_cycle(self.levels, (places[-1] + last) * self.timeline.step, self.term)
        return float(places[-1] + last)

    def _positions(self, times: Any) -> Floats:
        return self._snapped(self.timeline.positions(times, self.term))

    def _snapped(self, steps: Any) -> Floats:
        """Numbers of steps without their rounding error, where that matters."""
        if not self.stepped:
            return np.asarray(steps)
        whole = np.round(steps)
        near = np.abs(steps - whole) <= self.slack
        return np.asarray(np.where(near, whole, np.round(np.where(near, 0, steps), 7)))

    def _wrapped(self, places: Floats) -> Floats:
        return self._snapped(places % self.period) % self.period if self.cyclic else places

    def _laid_out(self, places: Floats) -> Floats:
        """Where the fitted times lie along the field, given their rising positions."""
        return places

    def _whole(self, places: Floats) -> Ints:
        """Places as counts of steps, for a field that has no value between them."""
        if (between := places % 1 != 0).any():
            raise ModelError(
                f"{self.term}: a time lies {shown(places[between][0])} steps after the first, "
                f"{shown(self.levels[0])}, and the field has values at whole steps only. Round the "
                "times, or give step=."
            )
        return places.astype(np.intp)

    def _nodes(self, places: Floats) -> Floats:
        """The nodes for these rising places."""
        return places

    def _shape(self) -> Any:
        return self.cyclic, self.length, self.step, self.timeline.unit == "number"

    @property
    def distinct(self) -> Floats:
        """The places in rising order. Times can share one on a cycle, or by rounding."""
        return self.places if (np.diff(self.places) > 0).all() else np.unique(self.places)

    @property
    def gaps(self) -> Floats:
        """The distance from each node to the next, round the cycle if there is one."""
        return self._gaps(self.nodes)

    def _gaps(self, nodes: Floats) -> Floats:
        return np.diff(nodes, append=[nodes[0] + self.period] if self.cyclic else [])

    def _reading(self, points: Floats) -> sparse.csr_array:
        """Points that the fitted field determines, by latent coordinates."""
        same = np.array_equal(points, self.nodes)
        nearest = np.arange(len(points)) if same else self._brackets(points).nearest
        return picking(nearest, len(self.nodes))

    def _rows(self) -> sparse.csr_array:
        return self._reading(self.places)[self.codes]

    def readout(self) -> sparse.csr_array:
        return self._reading(self.places)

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

    def _extended(
        self, index: Any, prior: Callable[[Floats], _core.Block], varies: bool, closest: float = 0.0
    ) -> Projection:
        """New times of a first-order field, whose `prior` is of one form over any rising nodes.

        A time within `closest` of a node, or of the new time before it, is the same as that.
        """
        codes, points = self._new_points(index)
        at = self._brackets(points)
        new = np.minimum(at.before, at.after) > closest
        known = selecting(np.where(new, -1, at.nearest)[codes], len(self.nodes))
        if not new.any():
            return Projection(known)
        first = new & ~(np.diff(np.where(new, points, np.nan), prepend=np.nan) <= closest)
        borders = np.unique(at.nodes[new])
        nodes = np.concatenate([self.nodes[borders], points[first]])
        order = np.argsort(nodes)
        fitted = np.append(borders, np.full(first.sum(), -1))[order]
        reads = selecting(np.where(new, np.cumsum(first) - 1, -1)[codes], first.sum())
        return Extended(prior(nodes[order]), fitted, known, reads, varies)


def plain_length(length: Any) -> Any:
    """A duration as text, which can be saved, and anything else as it is."""
    if isinstance(length, timedelta | np.timedelta64):
        return str(pd.Timedelta(length))
    return length
