"""Multiple membership: rows that belong to several levels of one factor."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns, _core
from nestlap._factors import find_levels
from nestlap._frames import to_pandas
from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import canonical, picking
from nestlap.blocks.base import Projection
from nestlap.blocks.builtin import BuiltIn, common_labels, sorted_levels
from nestlap.blocks.unseen import NewLevels
from nestlap.errors import ModelError
from nestlap.priors import Prior


class Members(BuiltIn):
    """Independent effects, of which each row reads a weighted mean."""

    saved_as = "block.members"
    saved_fields = "codes levels shares weights"

    kind = "members"
    arguments = ("groups", "weights")

    def __init__(self, groups: Any, weights: Any, by: Any, name: Any, sd: Prior | None) -> None:
        groups = _as_columns(groups, "groups")
        weights = [1.0] * len(groups) if weights is None else _as_columns(weights, "weights")
        self.weights = (
            list(map(float, weights)) if all(isinstance(w, Real) for w in weights) else None
        )
        """The weights, if they are the same in every row."""
        name = getattr(groups[0], "name", None) if name is None else name
        super().__init__([groups, weights], by, name if isinstance(name, str) else None, {"sd": sd})
        rows = map(_columns.row_labels, (*groups, *weights))
        self.row_labels = common_labels(self.term, self.row_labels, *rows)

    def _read(self, groups: Any, weights: Any) -> tuple["pd.Index[Any]", Floats]:
        """The labels of the memberships that count, column after column, and all rows' shares."""
        groups = [_columns.series(g, f"{self.term}: groups") for g in _as_columns(groups, "groups")]
        weights, n = _as_columns(weights, "weights"), len(groups[0])
        weights = [np.full(n, w) if isinstance(w, Real) else w for w in weights]
        if len(weights) != len(groups) or any(len(column) != n for column in (*groups, *weights)):
            raise ModelError(
                f"{self.term}: give a weight or a column of weights for each of the {len(groups)} "
                "columns of groups, and every column one value a row."
            )
        shares = np.array([_columns.numbers(w, f"{self.term}: weights", True) for w in weights])
        shares[np.array([_columns.gaps(column) for column in groups])] = 0
        if (bad := ~((shares >= 0).all(axis=0) & (shares.sum(axis=0) > 0))).any():
            raise ModelError(
                f"{self.term}: row {_columns.shown(groups[0].index[int(bad.argmax())])} has a "
                "negative or missing weight, or no group with a positive one. For signed weights "
                "use nl.combine."
            )
        present = [g[own > 0] for g, own in zip(groups, shares, strict=True) if own.any()]
        first, *others = map(self._labels, present)
        if len({each.dtype.kind in "iuf" for each in (first, *others)}) > 1:
            raise ModelError(f"{self.term}: some groups are numbers and some not. Use one type.")
        return first.append(others), shares / shares.sum(axis=0)

    def _place(self, *columns: Any) -> None:
        labels, self.shares = self._read(*columns)
        self.codes, self.levels = sorted_levels(labels)

    def _placed(self) -> tuple[Any, ...]:
        codes = np.zeros(self.shares.shape, np.intp)
        codes[self.shares > 0] = self.codes
        return [self.levels[own] for own in codes], list(self.shares)

    def _shape(self) -> Any:
        return len(self.shares)

    @property
    def n_rows(self) -> int:
        return int(self.shares.shape[1])

    @property
    def n_arguments(self) -> int:
        return 1

    def _field(self) -> _core.Block:
        return _core.iid(len(self.levels), *self._specs())

    def _rows(self) -> sparse.csr_array:
        return _means(self.codes, self.shares, len(self.levels))

    def readout(self) -> sparse.csr_array:
        return picking(np.arange(len(self.levels)), len(self.levels))

    def project(self, *index: Any, by: Any = None, **named: Any) -> Projection:
        if len(index) < 2 and self.weights is not None:
            named.setdefault("weights", self.weights)
        return super().project(*index, by=by, **named)

    def _project(self, *columns: Any) -> Projection:
        labels, shares = self._read(*columns)
        codes = find_levels(self.levels, labels, self.term)
        matrix, new = _means(codes, shares, len(self.levels)), codes < 0
        if not new.any():
            return Projection(matrix)
        codes[~new], (codes[new], unseen) = -1, labels[new].factorize()
        reads = _means(codes, shares, len(unseen))
        return NewLevels(matrix, reads, lambda theta: np.array([[self._natural(theta)["sd"]]]))


def _means(codes: Ints, shares: Floats, n: int) -> sparse.csr_array:
    """Rows by levels, from the level of each positive share. A code of -1 reads nothing."""
    rows, read = np.nonzero(shares)[1], codes >= 0
    entries = shares[shares > 0][read], (rows[read], codes[read])
    return canonical(sparse.coo_array(entries, shape=(shares.shape[1], n)))


def _as_columns(given: Any, what: str) -> list[Any]:
    """A list of columns, from one or from a table."""
    given = to_pandas(given)
    if isinstance(given, pd.DataFrame):
        given = [column for _, column in given.items()]
    elif isinstance(given, np.ndarray) and (given.ndim == 2 or what == "weights"):
        given = list(given.T)
    if not (isinstance(given, list | tuple) and given):
        raise ModelError(
            f"members: {what} must be a list of columns or a table, not {given!r:.60}."
        )
    return list(given)


def members(
    groups: Any,
    sd_prior: Prior | None = None,
    *,
    weights: Any = None,
    by: Any = None,
    name: str | None = None,
) -> Members:
    """A weighted mean of the independent effects of the groups to which each row belongs.

    Args:
        groups: A list of columns, or a table, with the labels of one factor. A missing label is no
            membership.
        sd_prior: By default half-t, with the predictor's spread as its scale.
        weights: A number or a column for each column of `groups`, by default equal. Each row's
            weights are divided by their sum.
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of the first column.
    """
    return Members(groups, weights, by, name, sd_prior)
