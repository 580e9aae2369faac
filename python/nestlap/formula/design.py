"""The columns that formulaic's terms stand for, coded alike at the fitted rows and at new ones."""

import math
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns
from nestlap._columns import listed, shown
from nestlap._factors import find_levels, is_factor
from nestlap._records import Saved
from nestlap._types import Floats
from nestlap.errors import ModelError
from nestlap.formula.expression import Expression, Scope

MAX_LEVELS = 5000
"""The most levels that a fixed factor may have, since its columns are dense."""
MAX_CELLS = 500_000_000
"""The most rows times columns of the fixed terms, which is all that the core would take."""

Terms = list[list[tuple[str, str]]]
"""Each term's factors, as formulaic's text and kind: "lookup", "python" or "literal"."""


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
        terms = parse_terms(text, columns)
        factors = {
            name: Expression(f"Q({name!r})" if kind == "lookup" else name)
            for term in terms
            for name, kind in term
            if kind != "literal"
        }
        return cls(terms, factors, {})

    def columns(self, scope: Scope) -> tuple[Floats, list[str]]:
        """The matrix at the scope's rows, and its columns' names."""
        n = len(scope.table.index)
        values = {name: self._factor(name, scope) for name in self.factors}
        plain = all(type(value) is np.ndarray and value.ndim == 1 for value in values.values())
        if plain and all(f in values or f == "1" for term in self.terms for f, _ in term):
            used = [[name for name, kind in term if kind != "literal"] for term in self.terms]
            names = [":".join(term) or "Intercept" for term in used]
            X = np.ones((n, len(used)))
            for j, term in enumerate(used):
                if term:
                    X[:, j] = reduce(np.multiply, [values[name] for name in term])
        else:
            X, names = self._coded(values, n)
        if len(set(names)) < len(names):
            raise ModelError(
                "A column is named 'Intercept'. Rename it, or remove the 1 with '0 +'."
            )
        if not np.isfinite(X).all():
            _columns.matrix(pd.DataFrame(X, scope.table.index, names), "the formula")
        return X, names

    def read(self, scope: Scope) -> pd.DataFrame:
        """The columns as a frame."""
        X, names = self.columns(scope)
        return pd.DataFrame(X, scope.table.index, names)

    def _factor(self, name: str, scope: Scope) -> Any:
        """A factor as checked numbers, categories with the fitted levels, or several columns."""
        from formulaic.materializers.types import FactorValues

        value = self.factors[name].read(scope)
        if (metadata := getattr(value, "__formulaic_metadata__", None)) is not None:
            if metadata.kind.value != "categorical" or not isinstance(value, pd.Series):
                return value
            return FactorValues(self._categories(name, value.__wrapped__, scope), metadata)  # type: ignore[operator, unused-ignore]
        if not isinstance(value, pd.Series):
            return value
        if name in self.levels or (scope.learning and is_factor(name, value)):
            return self._categories(name, value, scope)
        return _columns.numbers(value, name)

    def _categories(self, name: str, column: "pd.Series[Any]", scope: Scope) -> "pd.Series[Any]":
        labels = _columns.labels(column, name)
        if scope.learning:
            if isinstance(column.dtype, pd.CategoricalDtype):
                self.levels[name] = column.cat.remove_unused_categories().cat.categories
            else:
                self.levels[name] = pd.Categorical(labels.unique()).categories
            if len(self.levels[name]) > MAX_LEVELS:
                raise ModelError(
                    f"{name} has {len(self.levels[name])} levels, and a fixed factor may have "
                    f"{MAX_LEVELS}. Make it a group effect, (1 | {name}), or convert it to numbers."
                )
        levels = self.levels[name]
        codes = find_levels(levels, labels, name)
        if (codes < 0).any():
            row = int(codes.argmin())
            raise ModelError(
                f"{name} is {shown(labels[row])} in row {shown(column.index[row])}, a level that "
                f"the fit has not seen. It knows {listed(levels, 12)}. Only a group effect, such "
                "as (1 | group), can predict a new level."
            )
        return pd.Series(pd.Categorical.from_codes(codes, levels))

    def _coded(self, values: dict[str, Any], n: int) -> tuple[Floats, list[str]]:
        from formulaic import ModelSpec, SimpleFormula
        from formulaic.parser.types import Factor, Term

        terms = []
        widths = [math.prod(len(self.levels.get(name, "1")) for name, _ in t) for t in self.terms]
        if max(widths) > MAX_LEVELS or n * sum(widths) > MAX_CELLS:
            widest = ":".join(name for name, _ in self.terms[widths.index(max(widths))])
            raise ModelError(
                f"The fixed terms need about {sum(widths)} dense columns of {n} rows, which is too "
                f"many. Make {widest} a group effect, as in (1 | a:b), or take fewer rows."
            )
        for term in self.terms:
            kinds = [(name, "lookup" if name in values else "literal") for name, _ in term]
            terms.append(Term([Factor(name, eval_method=kind) for name, kind in kinds]))
        formula = SimpleFormula(terms, _ordering="none")
        spec = ModelSpec(formula, na_action="ignore", output="numpy", materializer="pandas")
        try:
            coded = spec.get_model_matrix(pd.DataFrame(index=range(n)), context=values)
            return np.array(coded, np.float64, order="C"), list(coded.model_spec.column_names)
        except Exception as error:
            raise ModelError(f"The terms {listed(values, 12)} cannot be coded: {error}") from error


@lru_cache(maxsize=256)
def parse_terms(text: str, columns: tuple[str, ...] = ()) -> Terms:
    """Expands formulaic's operators."""
    from formulaic import SimpleFormula

    try:
        context = {"__formulaic_variables_available__": columns}
        formula = SimpleFormula.from_spec(text, context=context)
        return [[(f.expr, f.eval_method.value) for f in term.factors] for term in formula]
    except Exception as error:
        reason = str(error).partition("\n")[0]
        if "`|`" in reason:
            reason = "A bar term must be a term of its own, joined with +."
        raise ModelError(
            f"The terms {text.removeprefix('1 + ')!r} cannot be read: {reason} Put a name with "
            "spaces or signs in backticks, and arithmetic in I(...)."
        ) from None
