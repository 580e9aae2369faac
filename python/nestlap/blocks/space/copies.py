"""Independent copies of a Matern field, each of which holds its own sites alone."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from nestlap.blocks.base import Projection
from nestlap.blocks.builtin import common_labels
from nestlap.blocks.groups import Iid
from nestlap.blocks.space import resolution
from nestlap.blocks.space.coordinates import distinct
from nestlap.blocks.space.field import Matern
from nestlap.blocks.space.supports import Located
from nestlap.blocks.unseen import Unseen

_RAGGED = 0.5
"""If the rows fill more than this share of the pairs of a site and a copy, all pairs are held."""


class MaternCopies(Matern):
    """A level for each pair of a site and a copy that has a row, as when a survey moves yearly."""

    saved_as = "block.matern_copies"
    saved_fields = "groups"

    arguments = ("coords", "index")
    groups: Iid

    @classmethod
    def of(cls, block: object, groups: object) -> Self | None:
        """The copies, if that is the cheapest way to hold `block` at each level of `groups`."""
        if not (type(block) is Matern and block.ours and block.barrier is None):
            return None
        if not isinstance(groups, Iid) or block.n_rows != groups.n_rows:
            return None
        pairs = Located(block.points, groups.codes).distinct()[0]
        large = block.meshable and not resolution.sites_first(max(pairs.for_core()[1]), 1)
        if large or len(pairs) > _RAGGED * len(block.layout.sites) * len(groups.levels):
            return None
        copies = object.__new__(cls)
        vars(copies).update(vars(block._changed(groups=groups)))
        copies.row_labels = common_labels(block.term, block.row_labels, groups.row_labels)
        copies._hold(0.0)
        return copies

    def _located(self) -> Located:
        return Located(self.coordinates.embedded(self.points), self.groups.codes)

    def _first_edge(self) -> float:
        return 0.0

    def _hold(self, edge: float) -> None:
        super()._hold(edge)
        nodes = self.support.nodes
        labels: Any = [distinct(nodes.points)[1], self.groups.levels[nodes.copies]]
        self.levels = pd.MultiIndex.from_arrays(labels, names=["site", self.groups.name])

    def joined(self, others: Sequence[Self]) -> Self:
        groups = [each.groups for each in others if isinstance(each, MaternCopies)]
        return Matern.joined(self._changed(groups=self.groups.joined(groups)), others)

    def _project(self, *columns: Any) -> Projection:
        found = self.groups.project(columns[1])
        copies = np.empty(found.matrix.shape[0], np.intp)
        copies[np.diff(found.matrix.indptr) > 0] = found.matrix.indices
        if isinstance(found, Unseen):
            copies[np.diff(found.reads.indptr) > 0] = len(self.groups.levels) + found.reads.indices
        return self._onto(columns[0], copies)
