"""What a prediction is asked about: some rows, a scale, and the groups to average them in."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns, _frames
from nestlap._types import Floats, Ints
from nestlap.errors import ModelError
from nestlap.formula import Table
from nestlap.model import Model
from nestlap.model.arm import Arm
from nestlap.model.rows import Rows

_PIECE = 250_000
"""The most new rows whose design is held at a time, when only their groups are wanted."""


@dataclass(frozen=True, eq=False)
class Grouping:
    """Weighted sums of rows. Each row counts towards one group."""

    codes: Ints
    weights: Floats
    labels: "pd.Index[Any]"

    def matrix(self, rows: Ints | slice) -> sparse.csr_array:
        """Groups by some of the rows."""
        codes = self.codes[rows]
        parts = self.weights[rows], codes, np.arange(len(codes) + 1)
        return sparse.csc_array(parts, (len(self.labels), len(codes))).tocsr()


Piece = tuple[Rows, sparse.csr_array]
"""Some of the rows, and the groups' weights on them."""


@dataclass(frozen=True, eq=False)
class Question:
    """The predictions at some rows, or their weighted sums."""

    arm: Arm
    read: Callable[[Ints | slice | None], Rows]
    """Gives some of the rows, or all."""
    scale: str = "response"
    part: str | None = None
    grouping: Grouping | None = None
    divisible: bool = False
    """Whether reading some of the rows takes less memory than reading all."""

    def __post_init__(self) -> None:
        parts = self.arm.family.parts
        if self.scale not in ("response", "link"):
            raise ModelError(f"scale must be 'response' or 'link', not {self.scale!r}.")
        if self.part is not None and (self.part not in parts or self.scale != "link"):
            raise ModelError(f"part must be one of {parts}, with scale='link'.")

    @classmethod
    def about(cls, rows: Rows, *settings: Any) -> "Question":
        """A question about rows that have been read."""
        return cls(rows.arm, lambda some: rows if some is None else rows.take(some), *settings)

    @cached_property
    def rows(self) -> Rows:
        """All the rows."""
        return self.read(None)

    @property
    def predictor(self) -> int:
        """The position among the family's parts of the one that is asked for."""
        return self.arm.family.parts.index(self.part) if self.part else 0

    @property
    def link(self) -> str | None:
        """The link whose inverse on that predictor gives a row's answer, if there is one."""
        return "identity" if self.scale == "link" else self.arm.family.mean_link

    @property
    def categories(self) -> tuple[Any, ...] | None:
        """The categories, if each row has a probability of each."""
        return self.arm.family.categories if self.scale == "response" else None

    @property
    def labels(self) -> "pd.Index[Any]":
        """The index of the answer."""
        labels = self.rows.labels if self.grouping is None else self.grouping.labels
        return with_categories(labels, self.categories)

    @cached_property
    def first_piece(self) -> Rows:
        """All the rows, unless they are so many that they are read in pieces."""
        many = self.divisible and self.grouping is not None and len(self.grouping.codes) > _PIECE
        return self.read(slice(_PIECE)) if many else self.rows

    def pieces(self, joint: bool) -> Iterator[Piece]:
        """The rows of a grouped question, a bounded number at a time.

        What the fit has not seen, such as a new level, is drawn anew for each piece. Where there is
        any, a piece therefore holds whole groups or, if the groups must be `joint`, all of them.
        """
        grouping = self.grouping
        assert grouping is not None
        n = len(grouping.codes)
        if len(self.first_piece) == n or (joint and self._has_unseen):
            yield self.rows, grouping.matrix(slice(None))
            return
        cuts: list[Any] = [slice(first, first + _PIECE) for first in range(0, n, _PIECE)]
        if self._has_unseen:
            ends = np.cumsum(np.bincount(grouping.codes))
            edges = ends[np.flatnonzero(np.diff(ends // _PIECE))]
            cuts = np.split(np.argsort(grouping.codes, kind="stable"), edges)
        yield from ((self.read(own), grouping.matrix(own)) for own in cuts)

    @cached_property
    def _has_unseen(self) -> bool:
        assert self.grouping is not None
        firsts = range(_PIECE, len(self.grouping.codes), _PIECE)
        rest = (self.read(slice(first, first + _PIECE)) for first in firsts)
        return bool(self.first_piece.unseen) or any(rows.unseen for rows in rest)


def with_categories(labels: "pd.Index[Any]", categories: tuple[Any, ...] | None) -> "pd.Index[Any]":
    """Each label with each category, if there are any."""
    if categories is None:
        return labels
    own = labels.repeat(len(categories))
    levels = [own.get_level_values(k) for k in range(own.nlevels)]
    each = pd.Index(categories, name="category").take(np.tile(range(len(categories)), len(labels)))
    return pd.MultiIndex.from_arrays([*levels, each])


def ask(
    model: Model,
    newdata: Any = None,
    scale: str = "response",
    *,
    offset: bool = True,
    arm: str | None = None,
    part: str | None = None,
    exclude: Any = (),
    marginal: Any = (),
    by: Any = None,
    weights: Any = None,
    total: bool = False,
) -> Question:
    """The question that the arguments of `predict` put."""
    own = model.arm(arm)

    def read(data: Any) -> Rows:
        return model.rows(data, own.name, offset=offset, exclude=exclude, marginal=marginal)

    if by is None and weights is None and total is False:
        return Question.about(read(newdata), scale, part)
    if newdata is None or not own.parts[0].formula:
        rows = read(newdata)
        groups = grouping(columns_at(own, newdata), rows.labels, by, weights, total)
        return Question.about(rows, scale, part, groups)
    table = Table(newdata, "newdata")
    groups = grouping(table, table.index, by, weights, total)

    def read_some(some: Ints | slice | None) -> Rows:
        return read(table if some is None else table.take(some))

    return Question(own, read_some, scale, part, groups, divisible=True)


def columns_at(arm: Arm, newdata: Any) -> Table | None:
    """The columns that `by=` and `weights=` can name, for the fitted rows or an array model's."""
    if newdata is None:
        what = "The fit keeps only the columns of its formula, so pass the data as newdata: it"
        return None if arm.data is None else Table(arm.data, what)
    X = newdata.get("X") if isinstance(newdata, Mapping) else None
    return Table(X, "the new X") if _frames.is_frame(X) else None


def grouping(
    table: Table | None, labels: "pd.Index[Any]", by: Any, weights: Any, total: bool
) -> Grouping:
    """The groups of the rows with these labels, and each row's weight in its mean or total."""
    if total not in (True, False):
        raise ModelError(f"total must be True or False, not {total!r:.60}.")
    if not len(labels):
        raise ModelError("There are no rows to average or to add. Check the filter that made them.")
    codes, groups = _groups(table, labels, by, "total" if total else "mean")
    sizes = np.ones(len(labels))
    if weights is not None:
        sizes = _columns.numbers(_column(table, labels, weights, "weights"), "weights")
    if total:
        return Grouping(codes, sizes, groups)
    if (sizes < 0).any():
        row = _columns.shown(labels[int(sizes.argmin())])
        raise ModelError(f"weights is negative in row {row}. Use total=True for a signed sum.")
    sums = np.bincount(codes, sizes)
    if not sums.all():
        empty = _columns.listed(groups[sums == 0])
        raise ModelError(f"Every weight in {empty} is 0, so there is no mean. Drop those rows.")
    return Grouping(codes, sizes / sums[codes], groups)


def _groups(
    table: Table | None, labels: "pd.Index[Any]", by: Any, alone: str
) -> tuple[Ints, "pd.Index[Any]"]:
    """Each row's group, and the groups that occur, in order."""
    listing = isinstance(by, list | tuple) and all(
        np.ndim(each) or (isinstance(each, str) and table is not None and each in table.names)
        for each in by[:20]
    )
    mistyped = (
        isinstance(by, list | tuple)
        and len(by) != len(labels)
        and isinstance(by[0:1] and by[0], str)
    )
    keys = [] if by is None else list(by) if listing or mistyped else [by]
    if not keys:
        return np.zeros(len(labels), np.intp), pd.Index([alone])
    columns = [_column(table, labels, key, "by") for key in keys]
    for column in columns:
        if (gaps := _columns.gaps(column)).any():
            row = _columns.shown(labels[int(gaps.argmax())])
            raise ModelError(
                f"by: {column.name or 'the group'} is missing in row {row}. Fill it in."
            )
    grouped = columns[0].groupby(columns, observed=True)
    return np.asarray(grouped.ngroup(), np.intp), grouped.size().index


def _column(
    table: Table | None, labels: "pd.Index[Any]", given: Any, what: str
) -> "pd.Series[Any]":
    """A column by its name, or a value for each row, or one for all."""
    if isinstance(given, str):
        if table is None:
            raise ModelError(
                f"{what}={given!r} names a column, but this fit holds none. Pass the data as "
                "newdata, or give a value for each row."
            )
        return table[given].set_axis(pd.RangeIndex(len(labels))).rename(given)
    column = _columns.series(np.full(len(labels), given) if np.isscalar(given) else given, what)
    if len(column) != len(labels):
        raise ModelError(f"{what} has {len(column)} values for {len(labels)} rows. Give one a row.")
    index = _columns.row_labels(given)
    if index is not None and not index.equals(labels):
        raise ModelError(
            f"The pandas indexes of {what} and the rows disagree. Take it from the same frame, or "
            "use .to_numpy() if the rows are already in the same order."
        )
    return column.set_axis(pd.RangeIndex(len(labels)))
