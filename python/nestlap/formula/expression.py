"""Python expressions over a table's columns, which remember what the fitted rows taught."""

import ast
import copy
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from nestlap import _columns
from nestlap._factors import numerals
from nestlap._records import Saved
from nestlap.errors import ModelError
from nestlap.formula import arithmetic, trust
from nestlap.formula.functions import categorical, check_call
from nestlap.formula.scope import Scope, evaluate
from nestlap.formula.table import Table
from nestlap.formula.trees import Flatten, Freeze, free_names, syntax

_HANDLES_MISSING = re.compile(r"\b(fillna|isna|isnan|isnull|nan_to_num|notna|notnull)\b")


@dataclass(frozen=True, eq=False)
class Expression(Saved):
    """An expression with a value for each row."""

    saved_as = "formula.expression"

    source: str
    state: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The state of each of formulaic's stateful transforms, such as a spline's knots."""
    constants: "dict[str, pd.Index[Any]]" = field(default_factory=dict)
    """Each call that gave one value for all the fitted rows, such as `x.mean()`."""
    tied: list[list[str]] = field(default_factory=list)
    """An entry if a row's value depends on which other rows there are, as a rank does. It names
    the arrays from the context, which may be the cause and which new rows may bring as columns."""

    def read(self, scope: Scope, allow_missing: bool = False) -> Any:
        """The values at the scope's rows. With `allow_missing`, a gap in a column gives NaN."""
        for arrays in () if scope.learning else self.tied:
            if not (arrays and set(arrays) <= set(scope.table.names)):
                raise ModelError(
                    f"{self.source} cannot be computed at new rows, because its value in a row "
                    "depends on the other rows of the data. Make it a column of both the data and "
                    "the new rows, and refit."
                )
        value = self._values(scope, allow_missing)
        if scope.learning and self.source not in scope.table.names:
            self._probe(scope, value)
        return value

    def columns(self, table: Table) -> list[str]:
        """The names of the table's columns that it reads."""
        tree = self._tree(table)
        return [name for name in free_names(tree, functions=False) if name in table.names]

    @property
    def handles_gaps(self) -> bool:
        """Whether it says itself what a missing value becomes."""
        return bool(_HANDLES_MISSING.search(self.source))

    def _tree(self, table: Table) -> ast.expr:
        """The syntax tree, in which a dot is part of a column's name or else an attribute's."""
        tree = syntax(self.source)
        if isinstance(tree, ast.Name) and tree.id not in table.names:
            owner, _, attribute = tree.id.rpartition(".")  # formulaic takes geometry.x for a name.
            if attribute in trust.SAFE_ATTRIBUTES and owner.partition(".")[0] in table.names:
                tree = syntax(tree.id)
        return cast(ast.expr, Flatten(table.names).visit(tree))

    def _probe(self, scope: Scope, value: Any) -> None:
        """Tries an expression that is not known to work row by row on a few of the rows."""
        table = scope.table
        tree = self._tree(table)
        others = [n for n in free_names(tree) if n not in table.names and n in scope.context.values]
        if not others and trust.is_safe(tree):
            return
        n, whole = len(table.index), _cells(value)
        for rows in ([0], [n // 2], [n - 1], list(range(n - 1, -1, -max(2, n // 100)))):
            try:
                part = self._values(Scope(table.take(rows), scope.context), allow_missing=True)
                same = _alike(_cells(part), whole[rows])
            except ModelError:
                same = False
            if not same:
                self.tied[:] = [[k for k in others if hasattr(scope.context.values[k], "__len__")]]
                return

    def _values(self, scope: Scope, allow_missing: bool) -> Any:
        table = scope.table
        tree = self._tree(table)
        if isinstance(tree, ast.Name) and tree.id in table.names:
            return scope.column(tree.id)
        names: dict[str, Any] = {}
        tree = Freeze(self.constants, names).visit(tree)
        if scope.context.supplied is not None:
            trust.check(tree, self.source, scope.context.supplied)
            tree = Flatten(scope.context.supplied).visit(tree)
        gaps = np.zeros(len(table.index), bool)
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        for call, key in zip(calls, [ast.unparse(call) for call in calls], strict=True):
            if isinstance(call.func, ast.Name):  # A column does not hide a function of its name.
                names[f"{call.func.id}()"] = scope.function(call.func.id)
                call.func = ast.Name(f"{call.func.id}()", ast.Load())
            call.args[:0] = [ast.Constant(key), call.func]
            call.func = ast.Name("call()", ast.Load())
        names["call()"] = partial(self._call, scope)
        if scope.context.wide:
            tree = arithmetic.Widen(names).visit(tree)
        for name in free_names(tree):
            if name in names:
                continue
            if name not in table.names:
                names[name] = scope.variable(name)
                continue
            column = names[name] = self._column(scope, name)
            if (missing := column.isna().to_numpy()).any() and not self.handles_gaps:
                if not allow_missing:
                    _columns.labels(column, name)
                gaps |= missing
        value = self.per_row(evaluate(tree, names, self.source), table)
        if not allow_missing and isinstance(value, pd.Series) and value.hasnans:
            raise ModelError(
                f"{self.source} is undefined in row {_columns.shown(value.isna().idxmax())}, as "
                "the log of a negative number or the first row's lag is. Change it or drop the row."
            )
        return value.mask(gaps) if gaps.any() else value

    def _column(self, scope: Scope, name: str) -> "pd.Series[Any]":
        """A copy of a column to compute with. Text of numbers is parsed, unless used as text."""
        column = scope.column(name).copy()
        if column.dtype == object and pd.api.types.infer_dtype(column) == "boolean":
            column = column.astype("boolean")
        if re.search(r"""^(C|factor|hashed)\(|["']|\.str\b""", self.source) or not numerals(column):
            return arithmetic.widened(column, "iu") if scope.context.wide else column
        return pd.Series(_columns.numbers(column, name, allow_missing=True), column.index)

    def _call(self, scope: Scope, key: str, f: Callable[..., Any], /, *args: Any, **kw: Any) -> Any:
        learning = scope.learning
        check_call(key, f, args, kw)
        if f is categorical and args and not isinstance(args[0], pd.Series):
            args = (self.per_row(args[0], scope.table), *args[1:])
        if getattr(f, "__is_stateful_transform__", False):
            state = self.state.setdefault(key, {}) if learning else copy.deepcopy(self.state[key])
            return f(*map(arithmetic.widened, args), _state=state, **kw)
        value = arithmetic.call(f, *args, **kw) if scope.context.wide else f(*args, **kw)
        if learning and isinstance(value, int | float | np.number | pd.Timestamp | pd.Timedelta):
            self.constants[key] = pd.Index([value])
        return value

    def per_row(self, value: Any, table: Table) -> Any:
        """Checks the number of rows, and gives one column the table's index."""
        index = table.index
        first = next(iter(value.values()), ()) if isinstance(value, dict) else value
        if np.isscalar(value):
            return pd.Series(value, index)
        if not hasattr(first, "__len__") or len(first) != len(index):
            found = f"{len(first)} values" if hasattr(first, "__len__") else f"{first!r:.60}"
            raise ModelError(
                f"{self.source} gives {found}, but {table.what} has {len(index)} rows. A term "
                f"needs one value a row: make it from the columns of {table.what}."
            )
        if isinstance(value, pd.Series | pd.DataFrame) and not value.index.equals(index):
            raise ModelError(
                f"The pandas indexes of {self.source} and {table.what} disagree. Make it a column, "
                "or use .to_numpy() if the rows are already in the same order."
            )
        if hasattr(value, "__formulaic_metadata__") or isinstance(value, dict):
            return value
        if len(getattr(value, "shape", ())) > 1:
            return value
        return _columns.series(value, self.source).set_axis(index)


def _cells(value: Any) -> Any:
    """An expression's value as an array with a row for each row."""
    if isinstance(value, dict):
        return np.column_stack([np.asarray(column) for column in value.values()])
    return value.toarray() if hasattr(value, "toarray") else np.asarray(value)


def _alike(first: Any, second: Any) -> bool:
    if first.shape != second.shape:
        return False
    present = ~pd.isna(first)
    if (present == pd.isna(second)).any():
        return False
    first, second = first[present], second[present]
    if first.dtype.kind == second.dtype.kind == "f":
        return np.allclose(first, second, rtol=1e-6, atol=1e-12 * np.abs(second).max(initial=0))
    return bool((first == second).all())
