"""The columns that formulaic's terms stand for, coded alike at the fitted rows and at new ones."""

import ast
import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns
from nestlap._columns import listed, shown
from nestlap._factors import check_rounding, find_levels, is_factor
from nestlap._indicators import MANY_COLUMNS, compact, dense
from nestlap._records import Saved
from nestlap._types import Matrix
from nestlap.errors import ModelError
from nestlap.formula.expression import Expression
from nestlap.formula.operators import Terms, expand
from nestlap.formula.scope import Scope
from nestlap.formula.trees import syntax

MAX_LEVELS = 5000
"""The most levels that a fixed factor may have."""
MAX_COLUMNS = 10_000
"""The most coefficients of a predictor."""
MAX_CELLS = 500_000_000
"""The most numbers, other than the zeros of indicators, in the fixed terms."""


@dataclass(frozen=True, eq=False)
class Design(Saved):
    """Terms whose factors are evaluated here, and then coded and multiplied by formulaic."""

    saved_as = "formula.design"

    terms: Terms
    factors: dict[str, Expression]
    levels: "dict[str, pd.Index[Any]]"
    """The levels of each categorical factor."""

    @classmethod
    def parse(cls, text: str, columns: tuple[str, ...] = ()) -> "Design":
        """The terms of `text`, in which a dot stands for `columns`."""
        terms = expand(text, columns)
        factors = {
            name: Expression(f"Q({name!r})" if kind == "lookup" else name)
            for term in terms
            for name, kind in term
            if kind != "literal"
        }
        return cls(terms, factors, {})

    def with_factor(self, factor: Expression) -> "Design":
        """These terms and one more."""
        name = ast.unparse(syntax(factor.source))
        terms = [*self.terms, [(name, "python")]]
        return replace(self, terms=terms, factors={**self.factors, name: Expression(factor.source)})

    def columns(self, scope: Scope) -> tuple[Matrix, list[str]]:
        """The matrix at the scope's rows, and its columns' names."""
        n = len(scope.table.index)
        read = {name: factor.read(scope) for name, factor in self.factors.items()}
        if scope.learning:
            self._learn_levels(read)
        values = {name: self._factor(name, value) for name, value in read.items()}
        thin = self._check_size(values, n)
        plain = all(type(value) is np.ndarray and value.ndim == 1 for value in values.values())
        if plain and all(f in values or f == "1" for term in self.terms for f, _ in term):
            used = [[name for name, kind in term if kind != "literal"] for term in self.terms]
            names = [":".join(term) or "Intercept" for term in used]
            X: Matrix = np.ones((n, len(used)))
            for j, term in enumerate(used):
                if term:
                    X[:, j] = reduce(np.multiply, [values[name] for name in term])
        else:
            X, names = self._coded(values, n, thin)
        if len(set(names)) < len(names):
            raise ModelError(
                "A column is named 'Intercept'. Rename it, or remove the 1 with '0 +'."
            )
        if not np.isfinite(X if isinstance(X, np.ndarray) else X.data).all():
            _columns.matrix(pd.DataFrame(dense(X), scope.table.index, names), "the formula")
        return X, names

    def read(self, scope: Scope) -> pd.DataFrame:
        """The columns as a frame."""
        X, names = self.columns(scope)
        return pd.DataFrame(dense(X), scope.table.index, names)

    def _learn_levels(self, values: dict[str, Any]) -> None:
        """Decides which factors are categorical, and keeps their levels."""
        columns = {name: value for name, value in values.items() if isinstance(value, pd.Series)}
        for name, column in columns.items():
            if is_factor(name, column):
                self.levels[name] = _levels(name, getattr(column, "__wrapped__", column))
        for name, column in columns.items():
            boolean = name not in self.levels and pd.api.types.infer_dtype(column) == "boolean"
            if boolean and self._lacks_margin(name):
                self.levels[name] = pd.Index([False, True])

    def _lacks_margin(self, name: str) -> bool:
        """Whether a term holds the factor, and the model lacks the same term without it.

        R then gives False a column too. Otherwise its coding of a boolean is ours, 0 and 1.
        """
        terms = [{each for each, kind in term if kind != "literal"} for term in self.terms]
        if any(len(term) == 1 and term <= self.levels.keys() - {name} for term in terms):
            terms.append(set())  # A factor's columns add up to an intercept.
        return any(name in term and term - {name} not in terms for term in terms)

    def _factor(self, name: str, value: Any) -> Any:
        """A factor as checked numbers, categories with the fitted levels, or several columns."""
        from formulaic.materializers.types import FactorValues

        if (metadata := getattr(value, "__formulaic_metadata__", None)) is not None:
            if name not in self.levels:
                return value
            return FactorValues(self._categories(name, value.__wrapped__), metadata)  # type: ignore[operator, unused-ignore]
        if not isinstance(value, pd.Series):
            return value
        if name in self.levels:
            return self._categories(name, value)
        return _columns.numbers(value, name)

    def _categories(self, name: str, column: "pd.Series[Any]") -> "pd.Series[Any]":
        labels = _columns.labels(column, name)
        levels = self.levels[name]
        if levels.dtype.kind == "b" and labels.dtype.kind in "iuf" and labels.isin([0, 1]).all():
            labels = labels.astype(bool)
        codes = find_levels(levels, labels, name)
        if (codes < 0).any():
            row = int(codes.argmin())
            raise ModelError(
                f"{name} is {shown(labels[row])} in row {shown(column.index[row])}, a level that "
                f"the fit has not seen. It knows {listed(levels, 12)}. Only a group effect, such "
                "as (1 | group), can predict a new level."
            )
        return pd.Series(pd.Categorical.from_codes(codes, levels))

    def _check_size(self, values: dict[str, Any], n: int) -> bool:
        """Refuses terms past the limits. Says whether they are many columns of mostly zeros."""
        amounts = {name: _width(value) for name, value in values.items() if name not in self.levels}
        own = amounts | {name: len(levels) for name, levels in self.levels.items()}
        widths = [math.prod(own.get(name, 1) for name, _ in term) for term in self.terms] or [0]
        # A factor under contrasts of the user's choosing may fill every column.
        amounts |= {name: own[name] for name in self.levels if "contr" in name}
        filled = sum(math.prod(amounts.get(name, 1) for name, _ in term) for term in self.terms)
        if max(widths) > MAX_LEVELS or sum(widths) > MAX_COLUMNS or n * filled > MAX_CELLS:
            widest = ":".join(name for name, _ in self.terms[widths.index(max(widths))])
            raise ModelError(
                f"The fixed terms need about {sum(widths)} columns of {n} rows, which is too "
                f"many. Make {widest} a group effect, as in (1 | a:b), or take fewer terms or rows."
            )
        return sum(widths) >= max(MANY_COLUMNS, 4 * filled)

    def _coded(self, values: dict[str, Any], n: int, thin: bool) -> tuple[Matrix, list[str]]:
        from formulaic import ModelSpec, SimpleFormula
        from formulaic.parser.types import Factor, Term

        terms = []
        for term in self.terms:
            kinds = [(name, "lookup" if name in values else "literal") for name, _ in term]
            terms.append(Term([Factor(name, eval_method=kind) for name, kind in kinds]))
        formula = SimpleFormula(terms, _ordering="none")
        output = "sparse" if thin else "numpy"
        spec = ModelSpec(formula, na_action="ignore", output=output, materializer="pandas")
        try:
            coded = spec.get_model_matrix(pd.DataFrame(index=range(n)), context=values)
        except Exception as error:
            raise ModelError(f"The terms {listed(values, 12)} cannot be coded: {error}") from error
        names = list(coded.model_spec.column_names)
        if thin:
            return compact(sparse.csr_array(coded.__wrapped__, dtype=np.float64)), names
        return np.array(coded, np.float64, order="C"), names


def _levels(name: str, column: "pd.Series[Any]") -> "pd.Index[Any]":
    """The levels that occur, in the order of the categories or else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.remove_unused_categories().cat.categories
    else:
        levels = pd.Categorical(_columns.labels(column, name).unique()).categories
    if len(levels) > MAX_LEVELS:
        raise ModelError(
            f"{name} has {len(levels)} levels, and a fixed factor may have {MAX_LEVELS}. Make it a "
            f"group effect, (1 | {name}), or convert it to numbers."
        )
    if len(levels) == 1 and "levels=" not in name and not column.hasnans:
        raise ModelError(
            f"{name} has only the level {listed(levels)}, so there is nothing to compare. Check "
            "the filter that made the data, or leave the term out."
        )
    check_rounding(levels, name)
    return levels


def _width(value: Any) -> int:
    return len(value) if isinstance(value, dict) else math.prod(getattr(value, "shape", ())[1:])
