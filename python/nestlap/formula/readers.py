"""Where a block's per-row arguments come from, so that they can be read from any rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns
from nestlap._factors import check_rounding, find_levels
from nestlap._records import Saved
from nestlap.formula.design import Design
from nestlap.formula.expression import Expression
from nestlap.formula.scope import Scope

Arguments = tuple[list[Any], dict[str, Any]]
"""The per-row arguments of `Block.project`."""


@dataclass(frozen=True, eq=False)
class Groups(Saved):
    """The combinations of some columns, labelled `a:b`."""

    saved_as = "formula.groups"

    factors: list[Expression]
    levels: "dict[str, pd.Index[Any]]" = field(default_factory=dict)
    """The fitted levels of each column, whose spelling new rows take."""

    def read(self, scope: Scope) -> Any:
        """One label a row."""
        columns = [factor.read(scope) for factor in self.factors]
        if len(columns) == 1:
            return columns[0]
        codes, labels = np.zeros(len(scope.table.index), np.intp), np.array([""], object)
        for factor, column in zip(self.factors, columns, strict=True):
            own, levels = _columns.labels(column, factor.source).factorize()
            words = self._words(factor.source, pd.Index(levels), scope.learning)
            codes, pairs = pd.factorize(codes * len(words) + own)
            labels = labels[pairs // len(words)] + words[pairs % len(words)]
            labels = labels if factor is self.factors[-1] else labels + ":"
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels)), scope.table.index)

    def _words(self, name: str, labels: "pd.Index[Any]", learning: bool) -> Any:
        if learning:
            check_rounding(labels, name)
            self.levels[name] = labels
        places, fitted = find_levels(self.levels[name], labels, name), self.levels[name].tolist()
        pairs = zip(places.tolist(), labels.tolist(), strict=True)
        return np.array([_word(label if k < 0 else fitted[k]) for k, label in pairs], object)


@dataclass(frozen=True, eq=False)
class Columns(Saved):
    """Some expressions side by side, such as the coordinates of points."""

    saved_as = "formula.columns"

    factors: list[Expression]

    def read(self, scope: Scope) -> Any:
        """One row of numbers a row."""
        if len(self.factors) == 1:
            return self.factors[0].read(scope)
        return pd.DataFrame({factor.source: factor.read(scope) for factor in self.factors})


@dataclass(frozen=True, eq=False)
class ColumnList(Saved):
    """Some expressions as a list of columns, such as the groups of which each row is a member."""

    saved_as = "formula.column_list"

    factors: list[Expression]

    def read(self, scope: Scope) -> Any:
        """A column for each expression."""
        return [factor.read(scope) for factor in self.factors]


Source = Expression | Groups | Columns | ColumnList | Design


@dataclass(frozen=True, eq=False)
class Reader(Saved):
    """Where a block's per-row arguments come from."""

    saved_as = "formula.reader"

    index: list[Source]
    covariates: dict[str, Source] = field(default_factory=dict)

    def read(self, scope: Scope) -> Arguments:
        """The arguments at the scope's rows."""
        index = [column.read(scope) for column in self.index]
        return index, {name: column.read(scope) for name, column in self.covariates.items()}


def _word(level: Any) -> str:
    """A level as part of a combination's label, which no other level shares."""
    text = str(int(level) if isinstance(level, float) and level.is_integer() else level)
    return repr(text) if ":" in text else text
